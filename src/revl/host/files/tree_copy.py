"""Copies a server's data: with its owner, synced to disk, and as a clone where that is offered."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from revl.core.errors import naming
from revl.host.files.file_trees import in_parallel
from revl.host.files.folders import is_inside
from revl.host.platform import files

_CHUNK = 4 * 2**20  # the disk writes one while the next is read


class Progress:
    """Shared between a copy's threads and whoever waits for it."""

    def __init__(self) -> None:
        self.done = self.total = 0
        self.is_cancelled = False

    def check(self) -> None:
        if self.is_cancelled:
            raise OSError(errno.ECANCELED, "it was cancelled")


class _Item(NamedTuple):
    name: str  # to append to the tree's path
    size: int
    seen: os.stat_result


def _items(top: str) -> Iterator[_Item]:
    """Each folder comes before what it holds."""
    names = [""]
    for name in names:
        with suppress(FileNotFoundError):  # its size may be asked while a server is at work
            seen = os.lstat(top + name)
            if stat.S_ISDIR(seen.st_mode):
                names += [f"{name}/{inner}" for inner in os.listdir(top + name)]
            yield _Item(name, seen.st_size if stat.S_ISREG(seen.st_mode) else 0, seen)


def size_of_tree(top: str) -> int:
    return sum(item.size for item in _items(top))


def copy_tree(
    source: str, target: str, progress: Progress, owner: tuple[int, int] | None = None
) -> None:
    """Leaves out sockets and pipes. Raises OSError, and then the caller removes `target`."""
    items = list(_items(source))
    if not items:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), source)
    progress.total += sum(item.size for item in items)
    folders = [item for item in items if stat.S_ISDIR(item.seen.st_mode)]
    for item in folders:
        os.mkdir(target + item.name, 0o700)
    for item in items:
        if stat.S_ISLNK(item.seen.st_mode):
            if not is_inside(os.path.realpath(source + item.name), os.path.realpath(source)):
                raise OSError(errno.EINVAL, "the link leads out of the data", source + item.name)
            os.symlink(os.readlink(source + item.name), target + item.name)
    regular = [item for item in items if stat.S_ISREG(item.seen.st_mode)]
    in_parallel(
        lambda item: _copy_file(source, target, item, owner, progress), regular, waits_for_disk=True
    )
    for item in reversed(folders):
        _give_attributes(target + item.name, item.seen, owner)
    sync_tree(target)


def _copy_file(
    source: str, target: str, item: _Item, owner: tuple[int, int] | None, progress: Progress
) -> None:
    with open(source + item.name, "rb", 0) as reader, open(target + item.name, "xb", 0) as writer:
        progress.check()
        is_cloned = item.size and files.clone(reader.fileno(), writer.fileno())
        progress.done += item.size if is_cloned else 0
        while not is_cloned and (count := _copy_some(reader.fileno(), writer.fileno())):
            progress.done += count
            progress.check()
            files.start_writing(writer.fileno())  # so that the sync has little left to wait for
        _give_attributes(writer.fileno(), item.seen, owner)


def _copy_some(reader: int, writer: int) -> int:
    try:
        return os.copy_file_range(reader, writer, _CHUNK)
    except (AttributeError, OSError):
        # Another system, or two file systems. A full disk fails again.
        data = os.read(reader, 2**20)
        with open(writer, "wb", closefd=False) as stream:
            return stream.write(data)


def _give_attributes(file: int | str, seen: os.stat_result, owner: tuple[int, int] | None) -> None:
    if not os.geteuid():
        os.chown(file, *owner or (seen.st_uid, seen.st_gid))
    os.chmod(file, stat.S_IMODE(seen.st_mode))
    os.utime(file, ns=(seen.st_atime_ns, seen.st_mtime_ns))


def give_tree(top: str, owner: tuple[int, int]) -> None:
    for item in _items(top):
        os.lchown(top + item.name, *owner)


def can_clone(file: str, folder: str) -> bool:
    """Whether a copy of this file in that folder would share its blocks."""
    trial = f"{folder}/.revl-clone"
    try:
        with open(file, "rb", 0) as reader, open(trial, "wb", 0) as writer:
            os.unlink(trial)
            return files.clone(reader.fileno(), writer.fileno())
    except OSError:
        return False


def sync_path(path: str) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        with naming(path):
            os.fsync(fd)
    finally:
        os.close(fd)


def sync_tree(top: str) -> None:
    if files.sync_file_system(top):  # one flush of the disk's cache, and not one for each file
        sync_path(top)
        return
    kinds = (stat.S_IFREG, stat.S_IFDIR)
    items = [item for item in _items(top) if stat.S_IFMT(item.seen.st_mode) in kinds]
    in_parallel(lambda item: sync_path(top + item.name), items, waits_for_disk=True)
