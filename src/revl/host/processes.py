"""Looks at processes, waits for them, and signals one only while its pid is still its own."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from revl.host.platform import system
from revl.host.platform.shared import HIDDEN
from revl.host.platform.shared import Identity as Identity
from revl.host.platform.shared import Process as Process

_PAUSE = 0.0005

children_of = system.children_of
describe = system.describe
host_identity = system.host_identity


def process_with(identity: Identity) -> Process | None:
    """None once it has been reaped, even if another has its pid."""
    process = describe(identity[0])
    if process and process.identity != identity:
        # It may have become hidden since. A stranger that took its pid would have no mark.
        is_same = process.started == HIDDEN and system.limit_mark_of(process.pid)
        return process._replace(started=identity[1]) if is_same else None
    return process


def is_alive(identity: Identity) -> bool:
    process = process_with(identity)
    return bool(process and not process.is_zombie)


def own_identity() -> Identity:
    process = describe(os.getpid())
    assert process
    return process.identity


def send(process: Process, *signals: int) -> None:
    """Open a handle, check, then signal: the pid cannot change hands in between."""
    handle = system.open_handle(process.pid)
    with suppress(ProcessLookupError, PermissionError):
        if is_alive(process.identity):
            for number in signals:
                if handle is None:
                    os.kill(process.pid, number)
                else:
                    system.signal_handle(handle, number)
    if handle is not None:
        os.close(handle)


def with_descendants(roots: Iterable[Process]) -> list[Process]:
    found = {root.pid: root for root in roots}
    pids = list(found)
    for pid in pids:
        for child in map(describe, children_of(pid)):
            if child and child.pid not in found:
                found[child.pid] = child
                pids.append(child.pid)
    return list(found.values())


def reap_children(note: Callable[[int, int], None]) -> bool:
    """Reap the children that have ended, and tell whether any is left.

    `note` gets each pid and status before the child is reaped, so that no kill can lose them.
    """
    try:
        if hasattr(os, "waitid"):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                status = ended.si_status
                note(ended.si_pid, status if ended.si_code == os.CLD_EXITED else -status)
                with suppress(ChildProcessError):  # the watcher's thread reaps the git it runs
                    os.waitpid(ended.si_pid, 0)
        else:  # macOS before Python 3.13
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                note(reaped[0], os.waitstatus_to_exitcode(reaped[1]))
    except ChildProcessError:
        return False
    return True


def wait_until(condition: Callable[[], bool], seconds: float = 2.0) -> None:
    """Give another process a moment to act. This also returns if it never does."""
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(_PAUSE)
