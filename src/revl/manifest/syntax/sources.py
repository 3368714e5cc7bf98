"""A manifest's files, without the parser: their names, their owners, and whether one was edited."""

import hashlib
import os

from revl.manifest.model import Variables

MANIFEST = "revl.toml"
LOCAL_SUFFIX = ".local.toml"


def local_file_of(manifest: str) -> str:
    """`ci.toml` has `ci.local.toml`, so two manifests in one folder share no overrides."""
    return manifest.removesuffix(".toml") + LOCAL_SUFFIX


def belongs_to_another(path: str, trusted: int = 0) -> bool:
    """Whether it, or the link to it, is neither the caller's, root's nor that user's."""
    owners = {os.lstat(path).st_uid, os.stat(path).st_uid}
    return hasattr(os, "geteuid") and not owners <= {0, os.geteuid(), trusted}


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
