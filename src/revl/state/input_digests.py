"""A digest of each of a step's `inputs`. A file is read again only if it may have changed."""

import hashlib
import marshal
import os
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from revl.errors import RevlError
from revl.host.input_files import list_input
from revl.state.small_files import read_checked, write_checked

# A write within one tick of a file system's clock leaves a file's times as they were.
_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000


def digest_inputs(
    cache_root: str, folder: str, patterns: Sequence[str], created: Sequence[str] = ()
) -> dict[str, str]:
    """Of names, modes and contents. Raises RevlError for one that is missing or unreadable."""
    left_out = frozenset(os.path.relpath(os.path.join(folder, path), folder) for path in created)
    digests = {}
    for pattern in patterns:
        try:
            digests[pattern] = _digest(cache_root, folder, pattern, left_out)
        except OSError as error:
            cause = "does not exist" if error.filename == pattern else f"cannot be read: {error}"
            raise RevlError(f"its input {pattern} {cause}") from None
    return digests


def _digest(cache_root: str, folder: str, pattern: str, left_out: frozenset[str]) -> str:
    began = time.time_ns()
    listing = list_input(folder, pattern, left_out)
    key = hashlib.sha256(os.fsencode(f"{folder}\0{pattern}")).hexdigest()[:32]
    memo = _Memo(f"{cache_root}/digests/{key}")
    # Version 2 writes equal values alike, whichever of them are one object.
    summary = hashlib.sha256(marshal.dumps(listing, 2)).digest()
    if summary == memo.summary:
        return memo.digest
    known, total, settled = memo.files(), hashlib.sha256(), {}
    for name, seen in sorted(listing.items()):
        contents = known.get((name, seen)) or _contents(os.path.join(folder, name), seen[0])
        # Only the owner's bits count, as checkouts differ in the others by their umask.
        total.update(b"%b\0%o\0%b" % (os.fsencode(name), seen[0] & ~0o077, contents))
        if _is_settled(seen[4], began):
            settled[name, seen] = contents
    memo.save(summary if len(settled) == len(listing) else b"", total.hexdigest(), settled)
    return total.hexdigest()


def _is_settled(changed: int, now: int) -> bool:
    return changed < now - (_TICK_NS if changed % 1_000_000 else _COARSE_TICK_NS)


def _contents(path: str, mode: int) -> bytes:
    if not stat.S_ISREG(mode):
        return b"-"
    with open(path, "rb", buffering=0) as stream:
        return hashlib.file_digest(stream, "sha256").digest()


class _Memo:
    """What was found last time. A file that is missing or damaged knows nothing."""

    def __init__(self, path: str) -> None:
        self.summary, self.digest = b"", ""
        self._path = path
        with suppress(OSError, ValueError, EOFError, TypeError):
            self.summary, self.digest = marshal.loads(read_checked(path))

    def files(self) -> dict[object, bytes]:
        with suppress(OSError, ValueError, EOFError, TypeError):
            return dict(marshal.loads(read_checked(f"{self._path}.files")))
        return {}

    def save(self, summary: bytes, digest: str, files: dict[Any, bytes]) -> None:
        with suppress(OSError):
            os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
            write_checked(f"{self._path}.files", marshal.dumps(files))
            write_checked(self._path, marshal.dumps((summary, digest)))
