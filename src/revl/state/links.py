"""Remembers which manifests a link led to, so that a stack is still found once the link changes."""

import hashlib
import json
import os
from contextlib import suppress

from revl.state.small_files import write_json


def _path(root: str, link: str) -> str:
    return f"{root}/links/{hashlib.sha256(os.fsencode(link)).hexdigest()[:24]}"


def earlier_targets(root: str, link: str) -> list[str]:
    """The latest first."""
    with suppress(OSError, ValueError), open(_path(root, link)) as stream:
        return [str(target) for target in json.load(stream)]
    return []


def remember_target(root: str, link: str, manifest: str) -> None:
    known = earlier_targets(root, link)
    if known[:1] != [manifest]:
        os.makedirs(f"{root}/links", 0o700, exist_ok=True)
        write_json(_path(root, link), [manifest, *(one for one in known if one != manifest)])
