"""The marks by which a stack's processes are found, even after its supervisor is killed.

A mark is one number: the stack's random token, then a serial that names the command. It is
carried twice. The soft RLIMIT_LOCKS is inherited and not enforced, and survives an emptied or
overwritten environment, but `su` resets it. The variable survives `su`, but not nginx or Redis.
"""

import os
import re
from contextlib import suppress

from revl.host.processes import IS_LINUX, read_proc

VARIABLE = "REVL_MARK"
RLIMIT_LOCKS = 10  # the resource module does not name it
_SERIAL_BITS = 26


def new_token() -> int:
    return int.from_bytes(os.urandom(5)) >> 5 | 1 << 35


def marks_for(token: int) -> range:
    return range(token << _SERIAL_BITS, (token + 1) << _SERIAL_BITS)


def marks_beside(mark: int) -> range:
    """All those of the stack that has this one."""
    return marks_for(mark >> _SERIAL_BITS)


def mark_of(pid: int, among: range) -> int | None:
    """The mark of a process, if it carries one of these."""
    limit = re.search(rb"Max file locks +(\d+)", read_proc(f"{pid}/limits"))
    if limit and int(limit[1]) in among:
        return int(limit[1])
    variable = re.search(rb"(?:^|\0)%b=(\d{1,20})(?:\0|$)" % VARIABLE.encode(), _environment(pid))
    return int(variable[1]) if variable and int(variable[1]) in among else None


def _environment(pid: int) -> bytes:
    if IS_LINUX:
        return read_proc(f"{pid}/environ")
    import psutil

    with suppress(psutil.Error):
        return os.fsencode(f"{VARIABLE}={psutil.Process(pid).environ().get(VARIABLE)}")
    return b""
