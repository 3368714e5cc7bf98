"""The Linux process settings that Python does not wrap."""

import ctypes

from revl.host.processes import IS_LINUX

_SET_PARENT_DEATH_SIGNAL = 1
_SET_NAME = 15
_SET_CHILD_SUBREAPER = 36


def _set(option: int, value: int) -> bool:
    return IS_LINUX and not ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def adopt_orphans() -> bool:
    """Have descendants whose parent ends become children of this process, if the system can."""
    return _set(_SET_CHILD_SUBREAPER, 1)


def signal_when_parent_dies(number: int) -> None:
    _set(_SET_PARENT_DEATH_SIGNAL, number)


def set_process_name(name: bytes) -> None:
    """What `ps -e` and `top` show. A forked process keeps its parent's command line."""
    if IS_LINUX:
        ctypes.CDLL(None).prctl(_SET_NAME, name)
