"""Finds a stack's supervisor without any file in its state folder, which may have been deleted.

Each supervisor holds a shared lock on one byte of /bin/sh, far past its end. That leaves nothing on
disk and holds nobody up, and the kernel names the holder. The byte's place tells the stack.
"""

import fcntl
import os
import signal
from collections.abc import Iterator
from contextlib import suppress
from zlib import crc32

from revl.host.files.lock import find_lock

# Ignored by default, so it is harmless if the lock turns out to be a stranger's.
REPAIR_SIGNAL = signal.SIGURG
_FILE = "/bin/sh"
_DIGITS = 8  # of a stack's id


def _places(root: str) -> range:
    start = (crc32(os.fsencode(f"{os.geteuid()} {root}")) >> 2 | 1) << 4 * _DIGITS
    return range(start, start + 16**_DIGITS)


def announce_supervisor(root: str, stack_id: str) -> None:
    """Take the lock, which lasts as long as this process."""
    with suppress(OSError):
        place = _places(root)[int(stack_id[:_DIGITS], 16)]
        fcntl.lockf(os.open(_FILE, os.O_RDONLY), fcntl.LOCK_SH | fcntl.LOCK_NB, 1, place)


def locate_supervisor(root: str, stack_id: str) -> int | None:
    with suppress(OSError):
        if found := find_lock(_FILE, _places(root)[int(stack_id[:_DIGITS], 16)], 1):
            return found[0] or None
    return None


def supervisors_under(root: str) -> Iterator[tuple[int, str]]:
    """The pid of each supervisor with this state folder, and how its stack's id starts."""
    every = _places(root)
    unsearched = [every]
    with suppress(OSError):
        for places in unsearched:
            found = find_lock(_FILE, places.start, len(places)) if places else None
            if found and found[1] in places:
                pid, place = found
                unsearched += [range(places.start, place), range(place + 1, places.stop)]
                if pid > 0:
                    yield pid, f"{place - every.start:0{_DIGITS}x}"


def ask_to_repair(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, REPAIR_SIGNAL)
