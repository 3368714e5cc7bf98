"""Small files that a kill, a full disk or a second writer must not turn into a wrong answer."""

import hashlib
import json
import os
from contextlib import suppress
from functools import partial

from revl.core.errors import naming

Signature = tuple[int, int, int] | None  # inode, size and time of the last write


def signature_of(path: str) -> Signature:
    """It differs after a write or a replacement, but not a chmod. None if there is no file."""
    try:
        seen = os.stat(path)
    except (OSError, ValueError):
        return None
    return seen.st_ino, seen.st_size, seen.st_mtime_ns


def hashed_name(text: str, length: int) -> str:
    """A file's name that stands for this text."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:length]


_open_for_owner = partial(os.open, mode=0o600)


def write_json(path: str, value: object) -> None:
    write_whole(path, json.dumps(value).encode())


def write_whole(path: str, data: bytes, is_synced: bool = False) -> None:
    """Whole or not at all, and for the owner alone. Raises OSError."""
    draft = f"{path}.{os.urandom(4).hex()}"
    try:
        with naming(path), open(draft, "xb", opener=_open_for_owner) as stream:
            stream.write(data)
            if is_synced:
                stream.flush()
                os.fsync(stream.fileno())
        os.replace(draft, path)
    except OSError:
        with suppress(OSError):
            os.unlink(draft)
        raise


def write_checked(path: str, data: bytes) -> None:
    """In place, so that a kill leaves no draft: the checksum tells a file that is not whole."""
    with naming(path), open(path, "wb", opener=_open_for_owner) as stream:
        stream.write(hashlib.sha256(data).digest() + data)


def read_checked(path: str) -> bytes:
    """Raises OSError, or ValueError if it is damaged."""
    with open(path, "rb") as stream:
        checksum, data = stream.read(32), stream.read()
    if hashlib.sha256(data).digest() != checksum:
        raise ValueError(f"{path} is damaged")
    return data
