"""A digest of each of a step's `inputs`. A file is read again only if it may have changed."""

import hashlib
import marshal
import os
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from revl.core.errors import RevlError
from revl.host.files.input_files import Input, Listing
from revl.host.files.small_files import hashed_name, read_checked, write_checked
from revl.manifest.syntax.path_patterns import escape, with_exclusions
from revl.state.cache.step_stamps import real_paths

# A write within one tick of a file system's clock leaves a file's times as they were.
_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000
_SECONDS_KEPT = 30 * 24 * 3600
_NO_FILES = (stat.S_IFDIR, stat.S_IFLNK)


class Reading(NamedTuple):
    digest: str  # of names, modes and contents
    stamp: bytes  # differs after any write too, even one that was taken back
    has_files: bool  # folders and broken links do not count


def digest_inputs(
    cache_root: str, folder: str, patterns: Sequence[str], created: Sequence[str] = ()
) -> dict[str, str]:
    readings = read_inputs(cache_root, folder, patterns, created)
    return {pattern: reading.digest for pattern, reading in readings.items()}


def read_inputs(
    cache_root: str, folder: str, patterns: Sequence[str], created: Sequence[str] = ()
) -> dict[str, Reading]:
    """One for each pattern that includes. Raises RevlError if it is missing or unreadable."""
    left_out, readings = real_paths(folder, created), {}
    cached = _cache_as_exclusions(cache_root, folder)
    for pattern, excluded in with_exclusions(patterns).items():
        try:
            began = time.time_ns()
            listing = Input(folder, pattern, left_out, (*excluded, *cached)).list()
            key = hashed_name("\0".join([folder, pattern, *excluded]), 32)
            memo = _Memo(f"{cache_root}/digests/{key}")
            readings[pattern] = _read(folder, listing, memo, began)
        except OSError as error:
            is_missing = isinstance(error, FileNotFoundError) and error.filename == pattern
            cause = f"cannot be read: {error.filename}: {error.strerror}"
            cause = "does not exist" if is_missing else cause
            raise RevlError(f"its input {pattern} {cause}") from None
    return readings


def _cache_as_exclusions(cache_root: str, folder: str) -> set[str]:
    """None for a folder in the cache, such as that of a program which revl has fetched."""
    real = os.path.realpath(cache_root)
    if os.path.commonpath([real, os.path.realpath(folder)]) == real:
        return set()
    return {escape(real), escape(os.path.abspath(cache_root))}


def _read(folder: str, listing: Listing, memo: "_Memo", began: int) -> Reading:
    # Version 2 writes equal values alike, whichever of them are one object.
    summary = hashlib.sha256(marshal.dumps(listing, 2)).digest()
    has_files = any(stat.S_IFMT(seen[0]) not in _NO_FILES for seen in listing.values())
    if summary == memo.summary:
        return Reading(memo.digest, summary, has_files)
    known, total, settled = memo.files(), hashlib.sha256(), {}
    for name, seen in sorted(listing.items()):
        contents = known.get((name, seen)) or _contents(os.path.join(folder, name), seen[0])
        total.update(b"%b\0%o\0%b" % (os.fsencode(name), seen[0], contents))
        if _is_settled(seen[4], began):
            settled[name, seen] = contents
    memo.save(summary if len(settled) == len(listing) else b"", total.hexdigest(), settled)
    return Reading(total.hexdigest(), summary, has_files)


def _is_settled(changed: int, now: int) -> bool:
    return changed < now - (_TICK_NS if changed % 1_000_000 else _COARSE_TICK_NS)


def _contents(path: str, mode: int) -> bytes:
    if not stat.S_ISREG(mode):
        return b"-"
    total = hashlib.sha256()
    try:
        with open(path, "rb", buffering=0) as stream:
            while data := stream.read(1 << 16):
                total.update(data)
    except FileNotFoundError:  # it was removed since it was listed
        return b"gone"
    return total.digest()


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
            if not self.digest:
                _remove_old_memos(os.path.dirname(self._path))
            write_checked(f"{self._path}.files", marshal.dumps(files))
            write_checked(self._path, marshal.dumps((summary, digest)))


@cache
def _remove_old_memos(folder: str) -> None:
    """Most belong to folders that are gone. Once in a process, as it looks at every memo."""
    with os.scandir(folder) as memos:
        for memo in memos:
            with suppress(OSError):
                if memo.stat().st_mtime < time.time() - _SECONDS_KEPT:
                    os.unlink(memo)
