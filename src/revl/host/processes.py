"""Looks at processes, and signals one only while it is still the one that was seen."""

import os
import signal
import sys
import time
from contextlib import suppress
from typing import NamedTuple

IS_LINUX = sys.platform == "linux"
START_TIMES_A_SECOND = os.sysconf("SC_CLK_TCK") if IS_LINUX else 1000
_HAS_CHILD_LISTS = os.path.exists("/proc/thread-self/children")

Identity = tuple[int, int]  # a pid and its start time: a recycled pid has a later one


class Process(NamedTuple):
    pid: int
    started: int
    parent: int
    group: int
    session: int
    is_zombie: bool

    @property
    def identity(self) -> Identity:
        return self.pid, self.started


def read_proc(path: str) -> bytes:
    """A file under /proc, or nothing if its process is gone or is not ours to see."""
    try:
        with open(f"/proc/{path}", "rb", buffering=0) as stream:
            return stream.readall()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""


def _describe_from_proc(pid: int) -> Process | None:
    # psutil's start times move with the wall clock, and these go into the journal.
    fields = read_proc(f"{pid}/stat").rpartition(b")")[2].split()
    if not fields:
        return None
    # A process whose first thread has ended shows as a zombie while the others still run.
    is_zombie = fields[0] in (b"Z", b"X") and int(fields[17]) <= 1
    return Process(pid, int(fields[19]), int(fields[1]), int(fields[2]), int(fields[3]), is_zombie)


def describe_portably(pid: int) -> Process | None:
    import psutil

    try:
        process = psutil.Process(pid)
        is_zombie = process.status() == psutil.STATUS_ZOMBIE
        started = int(process.create_time() * START_TIMES_A_SECOND)
        return Process(pid, started, process.ppid(), os.getpgid(pid), os.getsid(pid), is_zombie)
    except (psutil.Error, OSError):
        return None


describe = _describe_from_proc if IS_LINUX else describe_portably


def is_alive(identity: Identity) -> bool:
    process = describe(identity[0])
    return bool(process and process.identity == identity and not process.is_zombie)


def own_identity() -> Identity:
    process = describe(os.getpid())
    assert process
    return process.identity


def start_time_now() -> int:
    """The start time that a process would have if it started now."""
    if IS_LINUX:
        return time.clock_gettime_ns(time.CLOCK_BOOTTIME) * START_TIMES_A_SECOND // 10**9
    return int(time.time() * START_TIMES_A_SECOND)


def all_pids() -> list[int]:
    if IS_LINUX:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    import psutil

    return psutil.pids()


def children_of(pid: int) -> list[int]:
    if IS_LINUX and not _HAS_CHILD_LISTS:
        return [one.pid for one in map(describe, all_pids()) if one and one.parent == pid]
    if not IS_LINUX:
        import psutil

        with suppress(psutil.Error):
            return [child.pid for child in psutil.Process(pid).children()]
        return []
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return []
    return [
        int(n) for thread in threads for n in read_proc(f"{pid}/task/{thread}/children").split()
    ]


def send(process: Process, *signals: int) -> None:
    """Open a pidfd, check, then signal: the pid cannot change hands in between."""
    try:
        handle = os.pidfd_open(process.pid)
    except ProcessLookupError:
        return
    except (AttributeError, OSError):  # not Linux, or a sandbox that forbids the call
        handle = None
    with suppress(ProcessLookupError, PermissionError):
        for number in signals if is_alive(process.identity) else ():
            if handle is None:
                os.kill(process.pid, number)
            else:
                signal.pidfd_send_signal(handle, number)
    if handle is not None:
        os.close(handle)


def host_identity() -> str:
    """Differs after a restart of the host or of the container."""
    if not IS_LINUX:
        import psutil

        return str(round(psutil.boot_time(), -1))
    # Successive pid namespaces can share an inode and a boot id, but not PID 1's start time.
    init = describe(1)
    boot = read_proc("sys/kernel/random/boot_id").decode().strip()
    return f"{boot} {os.stat('/proc/self/ns/pid').st_ino} {init.started if init else 0}"
