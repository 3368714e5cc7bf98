"""Folders and file systems."""

import fcntl
import os
import re
import struct
from functools import cache

from revl.host.platform.linux.libc import libc

_CURRENT_FOLDER = -100  # AT_FDCWD
_BIRTH_TIME = 0x800  # STATX_BTIME
_FIRST_PID_NAMESPACE = 0xEFFFFFFC
_FILE_CHANGED = 0xC06  # IN_MODIFY, IN_ATTRIB (as for an unlink), IN_DELETE_SELF and IN_MOVE_SELF
_ENTRY_MADE = 0x180  # IN_MOVED_TO and IN_CREATE
_ONCE = 0x80000000  # IN_ONESHOT
_FICLONE = 0x40049409
_SYNCED_AS_A_WHOLE = ("ext4", "xfs", "btrfs")  # FUSE and the like may not pass the request on
_FIRST_TO_REPORT_ERRORS = [5, 8]  # of the kernels, in syncfs
_MOST_UNWRITTEN_KB = 256 * 1024


def birth_time(path: str) -> str:
    """Empty where the file system does not keep it."""
    import ctypes

    statx, answer = getattr(libc(), "statx", None), ctypes.create_string_buffer(256)
    if statx is None or statx(_CURRENT_FOLDER, os.fsencode(path), 0, _BIRTH_TIME, answer):
        return ""
    [known], born = struct.unpack_from("I", answer), struct.unpack_from("qI", answer, 80)
    return "{}.{}".format(*born) if known & _BIRTH_TIME else ""


def clone(source: int, target: int) -> bool:
    """Has the target share the source's blocks. False where the file system cannot."""
    try:
        fcntl.ioctl(target, _FICLONE, source)
    except OSError:
        return False
    return True


def start_writing(fd: int) -> None:
    """Of what is dirty, without waiting. What is written then leaves the page cache."""
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)


def sync_file_system(path: str) -> bool:
    """False if it failed, cannot be trusted, or would wait for much that others have written."""

    kernel = [int(number) for number in re.findall(r"\d+", os.uname().release)]
    try:
        if kernel < _FIRST_TO_REPORT_ERRORS or file_system_of(path) not in _SYNCED_AS_A_WHOLE:
            return False
        with open("/proc/meminfo") as lines:
            unwritten = sum(int(line.split()[1]) for line in lines if line.startswith("Dirty:"))
        fd = os.open(path, os.O_RDONLY)
    except OSError:
        return False
    try:
        return unwritten <= _MOST_UNWRITTEN_KB and not libc().syncfs(fd)
    finally:
        os.close(fd)


def file_system_of(path: str) -> str:
    """Its type, such as ext4. Raises OSError."""
    # By the id of its mount, since a subvolume of btrfs has a device number of its own.
    fd = os.open(path, os.O_PATH)
    try:
        with open(f"/proc/self/fdinfo/{fd}", "rb") as lines:
            ids = [line.split()[1] for line in lines if line.startswith(b"mnt_id:")]
    finally:
        os.close(fd)
    with open("/proc/self/mountinfo", "rb") as mounts:
        rows = (line.split() for line in mounts)
        return next((row[row.index(b"-") + 1].decode() for row in rows if row[0] in ids), "")


@cache
def is_in_container() -> bool:
    return os.stat("/proc/self/ns/pid").st_ino != _FIRST_PID_NAMESPACE


def open_watcher() -> int | None:
    """A descriptor that can be read once something that it watches has changed."""

    watcher: int = libc().inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK)
    return watcher if watcher >= 0 else None


def watch_once(watcher: int, path: str) -> bool:
    """For a file to be written, replaced or made. Only the last needs its folder, which is busy."""
    import ctypes

    def add(target: str, events: int) -> bool:
        add_watch = libc().inotify_add_watch
        return bool(add_watch(watcher, os.fsencode(target), ctypes.c_uint32(events | _ONCE)) >= 0)

    if add(path, _FILE_CHANGED):
        return True
    is_watched = add(os.path.dirname(path), _ENTRY_MADE)
    return add(path, _FILE_CHANGED) or is_watched  # it may have been made just now
