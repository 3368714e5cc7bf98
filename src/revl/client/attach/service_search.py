"""Finds the process of a service for `revl attach`, and the next one after a restart.

It reads the journal and asks no supervisor, so it works also while that is busy or dead.
"""

import time

from revl.client.attach.service_link import Link, open_link
from revl.client.status import Status, read_status
from revl.client.target import Target
from revl.client.variables import record_of
from revl.core.errors import RevlError, UsageError
from revl.host.processes import is_alive
from revl.host.terminal.service_input import ServiceInput
from revl.state.journal.records import Actual, ComponentRecord, ServiceRecord, State

_PATIENCE_WITH_A_RELAY = 5.0


class NotRunning(RevlError):
    """The service has no process, and none is on its way."""

    def __init__(self, message: str, was_asked_for: bool) -> None:
        super().__init__(message)
        self.was_asked_for = was_asked_for


class ServiceSearch:
    def __init__(self, target: Target, name: str) -> None:
        """Raises RevlError unless the name is that of one service of this user's stack."""
        target.location.check_owner()
        record = record_of(target, read_status(target.location).records, name)
        if len(replicas := record.declaration.replicas) > 1:
            example = target.command("attach", replicas[0])
            raise UsageError(f"{name} has replicas; name one, as in `{example}`")
        if not (replicas or record.declaration.run):
            logs = target.command("logs", name)
            raise UsageError(f"{name} has no `run` to attach to; `{logs}` shows its output")
        self.name = replicas[0] if replicas else name
        self._target = target
        self._unreachable_since: float | None = None
        self.linked: ServiceRecord | None = None  # as it was at the latest link

    @property
    def is_waiting_for_a_start(self) -> bool:
        """When `link` gave None: whether that was for lack of a process, and not of its relay."""
        return self._unreachable_since is None

    def link(self) -> Link | None:
        """None while a process is yet to come. Raises RevlError if none will."""
        target, name = self._target, self.name
        status = read_status(target.location)
        record = status.records.components.get(name)
        process = record.service.identity if record and status.pid_of(record) else None
        if not (record and process and is_alive(process)):
            self._unreachable_since = None
            self._check_is_coming(status, record)
            return None
        if link := open_link(ServiceInput(target.location.scratch, record.serial), process):
            self._unreachable_since, self.linked = None, record.service
            return link
        self._unreachable_since = self._unreachable_since or time.monotonic()
        if time.monotonic() - self._unreachable_since > _PATIENCE_WITH_A_RELAY:
            restart = target.command("restart", name)
            raise RevlError(f"the input of {name} cannot be reached; run `{restart}` first")
        return None

    def next_start(self) -> int | None:
        """The place in the log after which a process writes that has no link yet, if any does."""
        service = self._read_service()
        if service.attempt in ("", self.linked and self.linked.attempt):
            return None
        return service.log_place if service.actual in (Actual.STARTING, Actual.RUNNING) else None

    def start_after_link(self) -> int | None:
        """The same place for any process after the linked one, even if it has ended."""
        if not self.linked:
            return None
        place = self._read_service().log_place
        return None if place == self.linked.log_place else place

    def _read_service(self) -> ServiceRecord:
        record = read_status(self._target.location).records.components.get(self.name)
        return record.service if record else ServiceRecord()

    def _check_is_coming(self, status: Status, record: ComponentRecord | None) -> None:
        name, command = self.name, self._target.command
        if status.state == "changing":
            return
        if not record or record.state in (State.PENDING, State.LEFT):
            raise NotRunning(f"{name} is down; `{command('boot', name)}` starts it", True)
        if record.is_stopped or not record.declaration.run:
            raise NotRunning(f"{name} is stopped; `{command('start', name)}` starts it", True)
        if status.state == "orphaned":
            cause = f"{name} is not running, and its supervisor has died"
            raise NotRunning(f"{cause}; `{command('boot')}` recovers the stack", False)
        is_watched = record.declaration.watch and record.follows_files  # a save will start it
        if record.service.actual in (Actual.IDLE, Actual.DEAD) and not is_watched:
            cause = record.service.note or record.note or "it is not running"
            advice = f"`{command('boot', name)}` starts it again"
            raise NotRunning(f"{name} has failed: {cause}. {advice}", False)
