"""The kernel lock by which one supervisor owns a stack.

It is a POSIX lock: unlike a `flock`, a forked child does not keep it, and it names its holder.
"""

import fcntl
import os
import struct

from revl.host.processes import IS_LINUX, describe, send

# struct flock
_LAYOUT = struct.Struct("hhqqi4x" if IS_LINUX else "qqihh8x")


def try_lock(path: str) -> bool:
    """Take the lock for as long as this process lives."""
    fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(fd)
        return False
    return True


def lock_holder(path: str) -> int | None:
    """The holder's pid, which is 0 if it lives in another pid namespace."""
    asked = (fcntl.F_WRLCK, 0, 0, 0, 0) if IS_LINUX else (0, 0, 0, fcntl.F_WRLCK, 0)
    try:
        with open(path, "rb") as stream:
            answer = _LAYOUT.unpack(fcntl.fcntl(stream, fcntl.F_GETLK, _LAYOUT.pack(*asked)))
    except (FileNotFoundError, NotADirectoryError):
        return None
    kind, pid = (answer[0], answer[4]) if IS_LINUX else (answer[3], answer[2])
    return None if kind == fcntl.F_UNLCK else int(pid)


def signal_holder(path: str, number: int) -> None:
    pid = lock_holder(path)
    # The second look shows that the pid had not changed hands when it was described.
    if pid and (process := describe(pid)) and lock_holder(path) == pid:
        send(process, number)
