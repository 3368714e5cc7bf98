"""Folders and file systems."""

import fcntl
import os
import struct

_CURRENT_FOLDER = -100  # AT_FDCWD
_BIRTH_TIME = 0x800  # STATX_BTIME
_FIRST_PID_NAMESPACE = 0xEFFFFFFC
_FILE_CHANGED = 0xC06  # IN_MODIFY, IN_ATTRIB (as for an unlink), IN_DELETE_SELF and IN_MOVE_SELF
_ENTRY_MADE = 0x180  # IN_MOVED_TO and IN_CREATE
_ONCE = 0x80000000  # IN_ONESHOT
_FICLONE = 0x40049409


def birth_time(path: str) -> str:
    """Empty where the file system does not keep it."""
    import ctypes

    statx, answer = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(256)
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


def file_system_of(path: str) -> str:
    """Its type, such as ext4. Raises OSError."""
    device = os.stat(path).st_dev
    number = f"{os.major(device)}:{os.minor(device)}".encode()
    with open("/proc/self/mountinfo", "rb") as mounts:
        rows = (line.split() for line in mounts)
        return next((row[row.index(b"-") + 1].decode() for row in rows if row[2] == number), "")


def is_in_container() -> bool:
    return os.stat("/proc/self/ns/pid").st_ino != _FIRST_PID_NAMESPACE


def open_watcher() -> int | None:
    """A descriptor that can be read once something that it watches has changed."""
    import ctypes

    watcher: int = ctypes.CDLL(None).inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK)
    return watcher if watcher >= 0 else None


def watch_once(watcher: int, path: str) -> bool:
    """For a file to be written, replaced or made. Only the last needs its folder, which is busy."""
    import ctypes

    def add(target: str, events: int) -> bool:
        add_watch = ctypes.CDLL(None).inotify_add_watch
        return bool(add_watch(watcher, os.fsencode(target), ctypes.c_uint32(events | _ONCE)) >= 0)

    if add(path, _FILE_CHANGED):
        return True
    is_watched = add(os.path.dirname(path), _ENTRY_MADE)
    return add(path, _FILE_CHANGED) or is_watched  # it may have been made just now
