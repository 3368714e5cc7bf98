"""Remembers which manifests a link led to, so that a stack is still found once the link changes."""

import hashlib
import json
import os
from contextlib import suppress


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


def write_json(path: str, value: object) -> None:
    """Whole or not at all, and for the owner alone."""
    draft = f"{path}.{os.getpid()}"
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as stream:
        json.dump(value, stream)
    os.replace(draft, path)
