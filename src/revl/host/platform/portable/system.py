"""Processes, locks and the identity of the machine. The Linux side says what each name does."""

import ctypes
import os
import struct
import time
from contextlib import suppress

import psutil

from revl.host.platform.shared import Process, read_machine_id

START_TIMES_A_SECOND = 1000
FLOCK = struct.Struct("qqihh8x")
FLOCK_FIELDS = ("start", "length", "pid", "type", "whence")
CAN_FORK_AFTER_SQLITE = False  # macOS's own build starts threads, which a fork then lacks
POLL_REPORTS_END_OF_FIFO = False


def describe(pid: int) -> Process | None:
    if pid <= 0:  # the kernel, which is its own parent, and to `getsid` means the caller
        return None
    try:
        process = psutil.Process(pid)
        is_zombie = process.status() == psutil.STATUS_ZOMBIE
        started = _start_time(process)
        return Process(pid, started, process.ppid(), os.getpgid(pid), os.getsid(pid), is_zombie)
    except (psutil.Error, OSError):
        return None


def handles_signal(pid: int, number: int) -> bool:
    """Handlers cannot be seen, so only a shell whose command line sets none counts as without."""
    with suppress(psutil.Error, OSError):
        words = psutil.Process(pid).cmdline()
        return words[1:2] != ["-c"] or not words[0].endswith("sh") or "trap" in " ".join(words)
    return False


def is_signal_pending(pid: int, number: int) -> bool:
    """That cannot be seen."""
    return False


def is_unpaused(pid: int) -> bool:
    with suppress(psutil.Error, OSError):
        return psutil.Process(pid).status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
    return False


def _start_time(process: psutil.Process) -> int:
    # macOS notes the time of the fork once. `create_time` shifts that after a clock step, while
    # the pair by which psutil itself tells processes apart has it as noted.
    noted = getattr(process, "_ident", (0, None))[1]
    return int((noted or process.create_time()) * START_TIMES_A_SECOND)


def start_time_now() -> int:
    return int(time.time() * START_TIMES_A_SECOND)


def all_pids() -> list[int]:
    return [pid for pid in psutil.pids() if pid]


def children_of(pid: int) -> list[int]:
    return [one.pid for one in map(describe, all_pids()) if one and one.parent == pid]


def variable_of(pid: int, name: str) -> str:
    """macOS hides the environment of its own programs, such as /bin/sh and /bin/sleep."""
    with suppress(psutil.Error, OSError):
        return psutil.Process(pid).environ().get(name, "")
    return ""


def close_descriptors_from(first: int) -> None:
    # The limit may be 2**63 - 1, and macOS has no call that closes a range.
    for fd in map(int, os.listdir("/dev/fd")):
        if fd >= first:
            with suppress(OSError):
                os.close(fd)


def open_handle(pid: int) -> int | None:
    """There are no pidfds, so a process is signalled and watched by its pid."""
    return None


def signal_handle(handle: int, number: int) -> None:
    raise ProcessLookupError


def set_limit_mark(mark: int | None) -> None:
    """Every limit is enforced, so none can carry a mark."""


def limit_mark_of(pid: int) -> int | None:
    return None


def adopt_orphans() -> bool:
    return False


def set_process_name(name: bytes) -> None:
    """There is no such setting."""


def host_identity() -> str:
    """Not the boot time, which moves whenever the clock is set."""
    if ask := getattr(ctypes.CDLL(None), "sysctlbyname", None):
        uuid, size = ctypes.create_string_buffer(64), ctypes.c_size_t(64)
        if ask(b"kern.bootsessionuuid", uuid, ctypes.byref(size), None, ctypes.c_size_t(0)) == 0:
            return uuid.value.decode()
    init = describe(1)
    return str(init.started if init else 0)


def machine_id() -> str:
    # A Mac's host name changes with the network that it joins.
    if ask := getattr(ctypes.CDLL(None), "gethostuuid", None):
        uuid, patience = ctypes.create_string_buffer(16), (ctypes.c_long * 2)(5, 0)
        if ask(uuid, patience) == 0:
            return uuid.raw.hex()
    return read_machine_id("/etc/hostid", "/etc/machine-id")
