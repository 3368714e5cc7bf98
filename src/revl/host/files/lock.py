"""The kernel lock by which one supervisor owns a stack.

It is a POSIX lock: unlike a `flock`, a forked child does not keep it, and it names its holder.
"""

import fcntl
import os

from revl.core.errors import naming
from revl.host.platform import system
from revl.host.processes import describe, send


def try_lock(path: str) -> bool:
    """Take the lock for as long as this process lives."""
    fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        with naming(path):
            fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(fd)
        return False
    return True


def lock_holder(path: str) -> int | None:
    """The holder's pid, which is 0 if it lives in another pid namespace."""
    found = find_lock(path)
    return found[0] if found else None


def find_lock(path: str, start: int = 0, length: int = 0) -> tuple[int, int] | None:
    """The holder of one lock on these bytes of a file, and where that lock starts."""
    wanted = {"type": fcntl.F_WRLCK, "start": start, "length": length}
    asked = system.FLOCK.pack(*(wanted.get(key, 0) for key in system.FLOCK_FIELDS))
    try:
        with naming(path), open(path, "rb") as stream:
            answer = system.FLOCK.unpack(fcntl.fcntl(stream, fcntl.F_GETLK, asked))
    except (FileNotFoundError, NotADirectoryError):
        return None
    lock = dict(zip(system.FLOCK_FIELDS, answer, strict=True))
    return None if lock["type"] == fcntl.F_UNLCK else (lock["pid"], lock["start"])


def signal_holder(path: str, number: int) -> None:
    pid = lock_holder(path)
    # The second look shows that the pid had not changed hands when it was described.
    if pid and (process := describe(pid)) and lock_holder(path) == pid:
        send(process, number)
