"""A component of a live stack: its record, its environment, its marks and its log."""

import os
import time
from collections.abc import Container, Iterable
from typing import TYPE_CHECKING, Any

from revl.core.engine.flags import Flag, TimeLimit
from revl.core.engine.tasks import current_time
from revl.core.errors import RevlError
from revl.host.output.log_file import LogFile
from revl.host.output.logs import Log
from revl.host.process.accounts import find_account
from revl.host.process.spawner import Launch
from revl.host.processes import Process
from revl.manifest.model import Component
from revl.manifest.templates import expand
from revl.manifest.variables.environment import Environment
from revl.protocol import Event, Stage
from revl.state.journal.records import ComponentRecord, State, StepRecord
from revl.state.timings import Span
from revl.supervisor.runtime.surroundings import Surroundings

if TYPE_CHECKING:
    from revl.state.cache.spares import Loan

# Python holds its output back when that goes to a pipe, so nothing would reach the log.
_DEFAULTS = {"PYTHONUNBUFFERED": "1"}


class LiveComponent:
    def __init__(self, stack: Surroundings, name: str) -> None:
        self.name = name
        self.stack = stack
        self.journal = stack.journal
        self.machine = stack.machine
        self._log = Log(stack.location.logs, name)
        self._log_file: LogFile | None = None
        self.began: float | None = None  # when this change ran its first command
        self.spans: list[Span] = []
        self.notes: list[str] = []  # what this change skipped or restored, or why it did not
        self.is_discarded = False  # it is a server whose data goes once it has stopped
        self.loan: Loan | None = None  # its throwaway data, if that is a copy of a cache entry
        self.unrecorded: ComponentRecord | None = None  # until it begins

    @property
    def record(self) -> ComponentRecord:
        return self.unrecorded or self.journal.records.components[self.name]

    @property
    def _record_if_any(self) -> ComponentRecord | None:
        return self.unrecorded or self.journal.records.components.get(self.name)

    @property
    def declaration(self) -> Component:
        return self.record.declaration

    @property
    def log(self) -> Log:
        """With the `log_file` that it has by now."""
        self.update_log_file()
        return self._log

    def update_log_file(self) -> None:
        """While the new one cannot be resolved, the old one stays."""
        record = self._record_if_any
        if not (record and (record.declaration.log_file or self._log_file)):
            return
        try:
            file = _log_file_of(record.declaration.log_file, self.environment())
        except (RevlError, ValueError):
            return
        if file != self._log_file:
            self._log_file = file
            self._log.copy_to(file, lambda problem: self.stack.notice(f"{self.name}: {problem}"))
            self.machine.ledger.note_log_file(self.name, file)

    def rename(self, name: str) -> None:
        self.name = name
        self._log.rename(name)

    def mark(self, serial: int) -> int:
        return self.machine.marks.start + serial

    @property
    def run_mark(self) -> int:
        return self.mark(self.record.serial)

    @property
    def helper_mark(self) -> int:
        """That of its probes and its `stop`."""
        return self.run_mark + 1

    def marks_of(self, steps: Iterable[StepRecord]) -> set[int]:
        return {self.mark(step.serial + is_down) for step in steps for is_down in (0, 1)}

    @property
    def marks(self) -> set[int]:
        return {self.run_mark, self.helper_mark, *self.marks_of(self.record.steps.values())}

    def begin(self, detail: str = "", stays_up: bool = False, is_told: bool = True) -> None:
        """Enter the journal. That waits for its first command, so one that never ran is absent.

        A component `stays_up` while only its service restarts.
        """
        if record := self.unrecorded:
            self.unrecorded = None
            self.journal.declare(record._replace(since=time.time()), {})
        elif self.record.state is not State.STARTING and not (
            stays_up and self.record.state is State.UP
        ):
            self.set_state(State.STARTING)
        if self.began is None:
            self.began = current_time()
            if is_told:
                self.tell("starting", detail)

    def set_state(self, state: State, note: str = "", **changes: Any) -> None:
        self.journal.update(self.name, state=state, note=note, since=time.time(), **changes)

    def tell(self, stage: Stage, detail: str = "", seconds: float = 0.0) -> None:
        record = self._record_if_any
        if not (record and record.declaration.only_names_replicas):
            self.stack.tell(Event(self.name, stage, detail, seconds))

    def tell_awaited(self, probe: str) -> None:
        if self.record.state is State.STARTING:
            self.tell("starting", f"waiting for {probe}")

    def environment(self) -> Environment:
        """What its service and probes get if they start now."""
        record = self.record
        inherited = self.journal.records.inherited_by(record.declaration, record.outputs())
        return self.stack.resolver.for_service(record.declaration, record.context, inherited)

    async def end(
        self, marks: Container[int], hurry: Flag, group: int | None = None
    ) -> list[Process]:
        """End the processes with these marks, and return any that cannot be ended."""
        limit = TimeLimit(self.declaration.stop_timeout)
        return (await self.machine.stop(marks, limit, hurry, group)).survivors


def launch_of(environment: Environment, folder: str = "", **extra: str) -> Launch:
    """Raises RevlError if its user or a value could not be resolved."""
    if environment.error:
        raise RevlError(environment.error)
    folder, caller = folder or real_folder(environment), environment.context.caller
    variables = {**_DEFAULTS, **environment.variables, "PWD": folder, **extra}
    return Launch(
        variables, folder, find_account(environment.user), caller.umask, caller.open_files
    )


def _log_file_of(template: str, environment: Environment) -> LogFile | None:
    """Raises RevlError or ValueError."""
    if not (path := expand(template, environment.variables.get)):
        return None
    launch = launch_of(environment)
    owner = (launch.account.uid, launch.account.gid) if launch.account else ()
    return LogFile(environment.cwd, path, launch.umask, *owner)


def real_folder(environment: Environment) -> str:
    is_real = environment.cwd == environment.context.settings.folder
    return environment.cwd if is_real else os.path.realpath(environment.cwd)
