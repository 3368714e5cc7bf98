"""Looks at processes, and signals one only while it is still the one that was seen."""

import os
from contextlib import suppress

from revl.host.platform import system
from revl.host.platform.shared import HIDDEN
from revl.host.platform.shared import Identity as Identity
from revl.host.platform.shared import Process as Process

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
        for number in signals if is_alive(process.identity) else ():
            if handle is None:
                os.kill(process.pid, number)
            else:
                system.signal_handle(handle, number)
    if handle is not None:
        os.close(handle)
