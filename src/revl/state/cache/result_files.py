"""The files of a step's result: what became of them since, and what an earlier run left there."""

import os
import stat
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from revl.host.files.file_trees import checksum_of
from revl.host.platform import files

# By folder, the names of its files and what each was like: mode, size and time of the last write.
# Not the time of its last change of any kind, which each new hard link moves.
FileList = list[tuple[str, list[str], list[tuple[int, int, int]]]]
Scan = Mapping[str, os.stat_result]  # by path, with each empty folder too

_BYTECODE = "__pycache__"  # Python writes and removes it as it sees fit
_MOST_FILES_READ, _MOST_BYTES_READ = 64, 64 * 2**20


class Damage(NamedTuple):
    """Every file that was edited, and the first of each other kind."""

    removed: str = ""
    edited: Sequence[str] = ()
    cut_short: str = ""  # by a power cut, before it had reached the disk


def scan(tops: Sequence[str]) -> dict[str, os.stat_result]:
    found, waiting = {}, list(tops)
    for path in waiting:
        with suppress(OSError):  # it is missing, or not for this user to look into
            seen = os.lstat(path)
            names = os.listdir(path) if stat.S_ISDIR(seen.st_mode) else []
            waiting += [f"{path}/{name}" for name in names if name != _BYTECODE]
            if not names:
                found[path] = seen
    return found


def as_file_list(found: Scan) -> FileList:
    folders: dict[str, tuple[list[str], list[tuple[int, int, int]]]] = {}
    for path, seen in found.items():
        if stat.S_ISDIR(seen.st_mode):
            folders.setdefault(path, ([], []))
            continue
        folder, _, name = path.rpartition("/")
        names, versions = folders.setdefault(folder or "/", ([], []))
        names.append(name)
        versions.append((seen.st_mode, seen.st_size, seen.st_mtime_ns))
    return [(folder, *entries) for folder, entries in folders.items()]


def paths_in(listed: FileList) -> set[str]:
    folders = {folder for folder, names, _ in listed if not names}
    return folders | {os.path.join(folder, name) for folder, names, _ in listed for name in names}


def checksums_of(found: Scan) -> dict[str, int]:
    """Of a small result, in which a file that git or an editor wrote again may be the same."""
    checksums = {}
    for path in _few_files(found):
        with suppress(OSError):
            checksums[path] = checksum_of(path)
    return checksums


def _few_files(found: Scan) -> list[str]:
    if len(found) > _MOST_FILES_READ:
        return []
    if sum(seen.st_size for seen in found.values()) > _MOST_BYTES_READ:
        return []
    return [path for path, seen in found.items() if stat.S_ISREG(seen.st_mode)]


def damage_to(listed: FileList, checksums: Mapping[str, int], listed_at: int) -> Damage:
    """`listed_at` is the file time at which the list was written."""
    removed, edited, cut_short = "", [], ""
    for folder, names, versions in listed:
        if _versions_in(folder, names) == versions:
            continue
        removed = removed or ("" if names else folder)
        for name, version in zip(names, versions, strict=True):
            path = os.path.join(folder, name)
            try:
                seen = os.lstat(path)
                is_alike = (seen.st_mode, seen.st_size) == version[:2]
                if is_alike and seen.st_mtime_ns == version[2]:
                    continue
                # Every edit moves the time of the last change, and no program can set that back.
                is_untouched = seen.st_mtime_ns == version[2] and seen.st_ctime_ns <= listed_at
                if is_untouched and seen.st_size < version[1]:
                    cut_short = cut_short or path
                elif not (is_alike and path in checksums and checksum_of(path) == checksums[path]):
                    edited.append(path)
            except OSError:
                removed = removed or path
    return Damage(removed, edited, cut_short)


def _versions_in(folder: str, names: Sequence[str]) -> list[tuple[int, int, int]] | None:
    """This is where a boot's time goes. With a descriptor, the kernel looks up one name each."""
    try:
        fd, lstat = os.open(folder, os.O_RDONLY | os.O_DIRECTORY), os.lstat
    except OSError:
        return None
    try:
        return [((x := lstat(name, dir_fd=fd))[0], x[6], x.st_mtime_ns) for name in names]
    except OSError:
        return None
    finally:
        os.close(fd)


class OldFiles:
    """What was at a step's `creates` just before its `up` ran."""

    def __init__(self, paths: Sequence[str], will_be_stored: bool) -> None:
        self._before = scan(paths)
        self._will_be_stored = will_be_stored
        self._marked: dict[str, tuple[int, int]] = {}  # a descriptor and a checksum
        if will_be_stored:
            for path in _few_files(self._before):
                with suppress(OSError):
                    self._mark(path)

    def untouched(self, now: Scan) -> list[str]:
        return [path for path, seen in now.items() if _is_untouched(self._before.get(path), seen)]

    def remnant_in(self, now: Scan, untouched: Collection[str]) -> str:
        """An old file that is still there, or that may have gone into the new result."""
        if untouched or not self._will_be_stored:
            return next(iter(untouched), "")
        return next((path for path in self._before if self._may_live_on(path, now.get(path))), "")

    def close(self) -> None:
        for fd, _ in self._marked.values():
            os.close(fd)

    def _mark(self, path: str) -> None:
        """A time of access of zero shows, even after a deletion, whether the step has read it."""
        times = (0, self._before[path].st_mtime_ns)
        os.utime(path, ns=times)
        checksum = checksum_of(path)
        if os.lstat(path).st_atime_ns or not self._before[path].st_size:  # or no time is kept
            os.utime(path, ns=times)
            self._marked[path] = os.open(path, os.O_RDONLY), checksum
        self._before[path] = os.lstat(path)

    def _may_live_on(self, path: str, now: os.stat_result | None) -> bool:
        """`zip` and `sqlite3` read an old file to update it, and `>>` keeps it unread."""
        old = self._before[path]
        is_in_place = now is not None and now.st_ino == old.st_ino and stat.S_ISREG(now.st_mode)
        if path in self._marked:
            fd, checksum = self._marked[path]
            if os.fstat(fd).st_atime_ns:
                return True
            if not (is_in_place and now and old.st_size):
                return False
            is_rewritten = now.st_mtime_ns != old.st_mtime_ns
            is_longer = now.st_size > old.st_size
            return not is_rewritten or (is_longer and checksum_of(path, old.st_size) == checksum)
        # The number of an inode is used again, so only its birth tells a new file from the old.
        return is_in_place and float(files.birth_time(path).partition(".")[0] or 0) <= old.st_ctime


def _is_untouched(old: os.stat_result | None, now: os.stat_result) -> bool:
    return old is not None and (old.st_ino, old.st_ctime_ns) == (now.st_ino, now.st_ctime_ns)
