"""Processes, locks and the identity of the machine."""

import os
import re
import resource
import select
import signal
import struct
import time
from contextlib import suppress
from functools import cache

from revl.host.platform.linux.libc import libc
from revl.host.platform.shared import HIDDEN, Process, read_machine_id

START_TIMES_A_SECOND = os.sysconf("SC_CLK_TCK")
FLOCK = struct.Struct("hhqqi4x")
FLOCK_FIELDS = ("type", "whence", "start", "length", "pid")
CAN_FORK_AFTER_SQLITE = True
POLL_REPORTS_END_OF_FIFO = True

_HAS_CHILD_LISTS = os.path.exists("/proc/thread-self/children")
_RLIMIT_LOCKS = 10  # the resource module does not name it
_SHELLS = ("sh", "dash", "bash", "zsh", "busybox")
_SET_NAME = 15
_SET_CHILD_SUBREAPER = 36


def read_proc(path: str) -> bytes:
    """A file under /proc, or nothing if its process is gone or is not ours to see."""
    try:
        fd = os.open(f"/proc/{path}", os.O_RDONLY)  # a file object would triple the cost
        try:
            return b"".join(iter(lambda: os.read(fd, 16384), b""))
        finally:
            os.close(fd)
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def describe(pid: int) -> Process | None:
    # psutil's start times move with the wall clock, and these go into the journal.
    fields = read_proc(f"{pid}/stat").rpartition(b")")[2].split()
    if not fields:
        return _describe_hidden(pid) if pid > 0 else None
    # A process whose first thread has ended shows as a zombie while the others still run.
    is_zombie = fields[0] in (b"Z", b"X") and int(fields[17]) <= 1
    return Process(pid, int(fields[19]), int(fields[1]), int(fields[2]), int(fields[3]), is_zombie)


def _is_in_masks(pid: int, number: int, names: bytes) -> bool:
    masks = re.findall(rb"^(?:%b):\s*(\w+)" % names, read_proc(f"{pid}/status"), re.MULTILINE)
    return any(int(mask, 16) >> number - 1 & 1 for mask in masks)


def handles_signal(pid: int, number: int) -> bool:
    """Whether it may outlive that signal. Pause it first: `sigwait` hides what it blocks."""
    with suppress(OSError):
        # A shell blocks every signal while it notes that its child has paused, and waits for none.
        if os.path.basename(os.readlink(f"/proc/{pid}/exe")) in _SHELLS:
            return _is_in_masks(pid, number, b"SigCgt|SigIgn")
    return _is_in_masks(pid, number, b"SigCgt|SigIgn|SigBlk")


def is_signal_pending(pid: int, number: int) -> bool:
    return _is_in_masks(pid, number, b"ShdPnd")


def is_unpaused(pid: int) -> bool:
    """False once SIGSTOP has taken effect, or the process has ended."""
    return read_proc(f"{pid}/stat").rpartition(b")")[2][1:2] not in b"TtZX"


def _describe_hidden(pid: int) -> Process | None:
    """`hidepid` hides even a user's own process if it is not dumpable. System calls still tell."""
    try:
        group, session = os.getpgid(pid), os.getsid(pid)
    except OSError:
        return None
    parent, is_zombie = HIDDEN, False
    with suppress(ChildProcessError):
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        parent = os.getpid()
    if (handle := open_handle(pid)) is not None:
        poller = select.poll()
        poller.register(handle, select.POLLIN)
        is_zombie = bool(poller.poll(0))
        os.close(handle)
    return Process(pid, HIDDEN, parent, group, session, is_zombie)


def start_time_now() -> int:
    """The start time that a process would have if it started now."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) * START_TIMES_A_SECOND // 10**9


def children_of(pid: int) -> list[int]:
    if not _HAS_CHILD_LISTS:
        return [one.pid for one in map(describe, all_pids()) if one and one.parent == pid]
    try:
        # revl starts commands in its main thread, which is also the one that inherits orphans.
        threads = [str(pid)] if pid == os.getpid() else os.listdir(f"/proc/{pid}/task")
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return []
    listed = b"".join([read_proc(f"{pid}/task/{thread}/children") for thread in threads])
    return list(map(int, listed.split()))


def variable_of(pid: int, name: str) -> str:
    """As the process got it when it started."""
    found = re.search(rb"(?:^|\0)%b=([^\0]*)" % name.encode(), read_proc(f"{pid}/environ"))
    return os.fsdecode(found[1]) if found else ""


def close_descriptors_from(first: int) -> None:
    os.closerange(first, os.sysconf("SC_OPEN_MAX"))


def open_handle(pid: int) -> int | None:
    """A descriptor that stays with this process, and can be read once it has ended."""
    try:
        return os.pidfd_open(pid)
    except (AttributeError, OSError):  # it is gone, or an old Python or a sandbox lacks the call
        return None


def signal_handle(handle: int, number: int) -> None:
    signal.pidfd_send_signal(handle, number)


@cache
def _own_lock_limits() -> tuple[int, int] | None:
    """None where they cannot hold a mark: under a finite hard limit, or in gVisor."""
    with suppress(OSError, ValueError):
        limits = resource.getrlimit(_RLIMIT_LOCKS)
        if limits[1] == resource.RLIM_INFINITY:
            resource.setrlimit(_RLIMIT_LOCKS, limits)
            return limits
    return None


def set_limit_mark(mark: int | None) -> None:
    """Pass a mark on to children in a limit that is not enforced. None puts the limit back."""
    if limits := _own_lock_limits():
        resource.setrlimit(_RLIMIT_LOCKS, limits if mark is None else (mark, limits[1]))


def limit_mark_of(pid: int) -> int | None:
    try:
        soft = resource.prlimit(pid, _RLIMIT_LOCKS)[0]
    except PermissionError:  # another user's
        found = re.search(rb"Max file locks +(\d+)", read_proc(f"{pid}/limits"))
        return int(found[1]) if found else None
    except (OSError, ValueError):
        return None
    return None if soft == resource.RLIM_INFINITY else soft


def _prctl(option: int, value: int | bytes) -> bool:
    import ctypes

    first = value if isinstance(value, bytes) else ctypes.c_ulong(value)
    return not libc().prctl(option, first, *map(ctypes.c_ulong, (0, 0, 0)))


def adopt_orphans() -> bool:
    """Have descendants whose parent ends become children of this process, if the system can."""
    return _prctl(_SET_CHILD_SUBREAPER, 1)


def set_process_name(name: bytes) -> None:
    """What `ps -e` and `top` show. A forked process keeps its parent's command line."""
    _prctl(_SET_NAME, name)


def host_identity() -> str:
    """Differs after a restart of the host or of the container."""
    # Successive pid namespaces can share an inode and a boot id, but not PID 1's start time.
    init = describe(1)
    started = init.started if init and init.started != HIDDEN else 0
    boot = read_proc("sys/kernel/random/boot_id").decode().strip()
    return f"{boot} {os.stat('/proc/self/ns/pid').st_ino} {started}"


def machine_id() -> str:
    """A name of this machine that stays the same when it restarts."""
    return read_machine_id("/etc/machine-id", "/var/lib/dbus/machine-id")
