"""Copies trees of files, with their modes, times and links."""

import errno
import os
import shutil
import stat
import sys
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from threading import Thread
from typing import NamedTuple, Protocol, TypeVar
from zlib import crc32

from revl.core.errors import naming


class _Sized(Protocol):
    @property
    def size(self) -> int: ...


S = TypeVar("S", bound=_Sized)
T = TypeVar("T")
_MOST_THREADS = 4
_CHUNK = 1 << 18  # stays in the processor's cache from the read to the write
_COST_OF_A_FILE = 1 << 16  # making one takes as long as copying this many bytes


class TreeEntry(NamedTuple):
    name: str  # to append to the tree's path, so the top's is empty
    mode: int
    size: int
    modified: int
    target: str = ""  # of a link


def list_tree(top: str) -> list[TreeEntry]:
    """Each folder comes before what it holds. Raises OSError, also for a socket or a device."""
    nodes, names = [], [""]
    for name in names:
        seen = os.lstat(top + name)
        target = os.readlink(top + name) if stat.S_ISLNK(seen.st_mode) else ""
        if stat.S_ISDIR(seen.st_mode):
            names += [f"{name}/{inner}" for inner in os.listdir(top + name)]
        elif not (target or stat.S_ISREG(seen.st_mode)):
            raise OSError(errno.EINVAL, "it is not a file, a folder or a link", top + name)
        nodes.append(TreeEntry(name, seen.st_mode, seen.st_size, seen.st_mtime_ns, target))
    return nodes


def files_in(nodes: Sequence[TreeEntry]) -> list[TreeEntry]:
    return [node for node in nodes if stat.S_ISREG(node.mode)]


def make_folders(top: str, nodes: Sequence[TreeEntry]) -> None:
    for node in nodes:
        if stat.S_ISDIR(node.mode):
            with suppress(FileExistsError):
                os.mkdir(top + node.name, 0o700)


def copy_with_checksum(source: str, copy: str, sought: bytes = b"") -> tuple[int, bool]:
    """Also tells whether the file holds the bytes that are sought."""
    checksum, is_found, tail = 0, False, b""
    with naming(copy), open(source, "rb", buffering=0) as reader, open(copy, "xb") as writer:
        while data := reader.read(_CHUNK):
            checksum = crc32(data, checksum)
            writer.write(data)
            if sought and not is_found:
                is_found = sought in data or sought in tail + data[: len(sought)]
                tail = data[-len(sought) :]
    return checksum, is_found


def checksum_of(path: str, size: int = sys.maxsize) -> int:
    """Of its first bytes, if a size is given."""
    checksum = 0
    with naming(path), open(path, "rb", buffering=0) as reader:
        while data := reader.read(min(_CHUNK, size - reader.tell())):
            checksum = crc32(data, checksum)
    return checksum


def copy_as(source: str, copy: str, node: TreeEntry, owner: tuple[int, int] | None) -> None:
    """The kernel copies it, or shares its blocks until one side writes, where it can."""
    writer = os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        if node.size and not _copy_in_kernel(source, writer, node.size):
            shutil.copyfile(source, copy)
        with naming(copy):
            _give_attributes(writer, node, owner)
    finally:
        os.close(writer)


def _copy_in_kernel(source: str, writer: int, size: int) -> bool:
    reader = os.open(source, os.O_RDONLY)
    try:
        return os.copy_file_range(reader, writer, size) == size
    except (AttributeError, OSError):  # another system, or two file systems
        return False
    finally:
        os.close(reader)


def finish_tree(top: str, nodes: Sequence[TreeEntry], owner: tuple[int, int] | None) -> None:
    """Once its files are there. A folder may be read-only, so it is changed after what it holds."""
    for node in reversed(nodes):
        if node.target:
            os.symlink(node.target, top + node.name)
            if owner:
                os.lchown(top + node.name, *owner)
        elif stat.S_ISDIR(node.mode):
            _give_attributes(top + node.name, node, owner)


def _give_attributes(file: int | str, node: TreeEntry, owner: tuple[int, int] | None) -> None:
    if owner:
        os.chown(file, *owner)
    os.chmod(file, stat.S_IMODE(node.mode))
    os.utime(file, ns=(node.modified, node.modified))


def remove_tree(top: str) -> None:
    """As far as it can be, read-only folders too."""
    if os.path.islink(top) or not os.path.isdir(top):
        with suppress(OSError):
            os.unlink(top)
        return
    shutil.rmtree(top, ignore_errors=True)
    for folder, _, _ in os.walk(top):
        with suppress(OSError):
            os.chmod(folder, 0o700)
    shutil.rmtree(top, ignore_errors=True)


def in_parallel(
    work: Callable[[S], T], nodes: Sequence[S], waits_for_disk: bool = False
) -> list[T]:
    """Each thread takes one stretch, since threads that write to one folder wait for each other."""
    useful = _MOST_THREADS if waits_for_disk else os.cpu_count() or 1
    count = min(useful, _MOST_THREADS, len(nodes) // 64 + 1)
    costs = list(accumulate((node.size + _COST_OF_A_FILE for node in nodes), initial=0))
    cuts = [bisect_left(costs, costs[-1] * part // count) for part in range(count + 1)]
    parts: list[list[T] | OSError] = [[] for _ in range(count)]

    def do(part: int) -> None:
        try:
            parts[part] = list(map(work, nodes[cuts[part] : cuts[part + 1]]))
        except OSError as error:
            parts[part] = error

    threads = [Thread(target=do, args=(part,)) for part in range(1, count)]
    for thread in threads:
        thread.start()
    do(0)
    for thread in threads:
        thread.join()
    results = []
    for part in parts:
        if isinstance(part, OSError):
            raise part
        results += part
    return results
