"""Folders and file systems."""

import os
import struct

_CURRENT_FOLDER = -100  # AT_FDCWD
_BIRTH_TIME = 0x800  # STATX_BTIME
_FIRST_PID_NAMESPACE = 0xEFFFFFFC


def birth_time(path: str) -> str:
    """Empty where the file system does not keep it."""
    import ctypes

    statx, answer = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(256)
    if statx is None or statx(_CURRENT_FOLDER, os.fsencode(path), 0, _BIRTH_TIME, answer):
        return ""
    [known], born = struct.unpack_from("I", answer), struct.unpack_from("qI", answer, 80)
    return "{}.{}".format(*born) if known & _BIRTH_TIME else ""


def file_system_of(path: str) -> str:
    """Its type, such as ext4. Raises OSError."""
    device = os.stat(path).st_dev
    number = f"{os.major(device)}:{os.minor(device)}".encode()
    with open("/proc/self/mountinfo", "rb") as mounts:
        rows = (line.split() for line in mounts)
        return next((row[row.index(b"-") + 1].decode() for row in rows if row[2] == number), "")


def is_in_container() -> bool:
    return os.stat("/proc/self/ns/pid").st_ino != _FIRST_PID_NAMESPACE
