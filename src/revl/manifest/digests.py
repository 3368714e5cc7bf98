"""Tells whether a manifest's files were edited, without loading the parser."""

import hashlib
import os

from revl.manifest.model import Variables


def digest_of(path: str) -> str:
    """Empty for what is not a readable file. A pipe is not read, as that would empty it."""
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return ""


def are_unedited(sources: Variables) -> bool:
    return bool(sources) and all(digest_of(path) == digest for path, digest in sources.items())
