"""Replaces the supervisor of an older release. The stack is then adopted, as after a kill."""

import signal

from revl.core.errors import RevlError
from revl.host.files.lock import lock_holder, signal_holder
from revl.host.net.ports import clients_of
from revl.host.processes import wait_until
from revl.protocol import Request
from revl.state.journal.file import JournalFile
from revl.state.locations.location import Location
from revl.supervisor.operations.checks import check_request


class IsChanging(Exception):
    """The client waits, and asks again."""


def replace_supervisor(location: Location, pid: int, request: Request) -> None:
    """Kill it, as TERM would make it tear the stack down. Raises IsChanging or RevlError."""
    if lock_holder(location.lock) != pid:
        return
    if not pid:
        raise RevlError("the stack's supervisor is an older revl, in another pid namespace")
    # It has just refused this client, and may not have closed that connection yet.
    wait_until(lambda: not clients_of(pid, location.socket), seconds=1.0)
    signal_holder(location.lock, signal.SIGSTOP)  # so that nothing begins after the check
    try:
        _check_idle(location, pid, request)
        signal_holder(location.lock, signal.SIGKILL)
    except BaseException:
        signal_holder(location.lock, signal.SIGCONT)
        raise
    wait_until(lambda: lock_holder(location.lock) != pid)


def _check_idle(location: Location, pid: int, request: Request) -> None:
    records = JournalFile(location.journal).read(check_pages=True)
    if records.facts.is_changing:
        raise IsChanging
    check_request(request, records, location)
    if records.facts.is_leased or clients_of(pid, location.socket):
        raise RevlError(
            "the stack's supervisor is from an older revl, and cannot be replaced while a "
            "`revl run` or a foreground boot is using it. End that first"
        )
