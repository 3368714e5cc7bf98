"""A stack whose commands are noted instead of run, so that the real operations can be rehearsed.

Every command succeeds, and gives the outputs that it gave before. Nothing is written: the journal
has no file, the state folder cannot exist, and the machine can start no process.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TypeVar, cast

from revl.core.engine.flags import Flag
from revl.core.engine.tasks import TaskGroup
from revl.decisions.actions import Transcript, down_text, run_text, up_text
from revl.decisions.debts import phase_after
from revl.host.machine import Machine
from revl.host.output.capture import Sink
from revl.host.process.ledger import attempts_in
from revl.host.process.marks import marks_for
from revl.host.process.stopper import Stopped
from revl.host.processes import Process, is_alive
from revl.manifest.model import NO_VARIABLES, Settings, Variables
from revl.state.cache.step_stamps import LastRun
from revl.state.journal.journal import Journal
from revl.state.journal.records import Phase, Records
from revl.state.locations.location import Location
from revl.state.locations.neighbours import Neighbours
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.component import LiveComponent
from revl.supervisor.runtime.reuse import UNKNOWN, Reuse, Source, Verdict
from revl.supervisor.runtime.service import Service
from revl.supervisor.runtime.service_process import ServiceProcess
from revl.supervisor.runtime.stack import LiveStack
from revl.supervisor.runtime.step import LiveStep
from revl.supervisor.runtime.step_result import StepResult, UnreadableInput

T = TypeVar("T")


class _Component(LiveComponent):
    def update_log_file(self) -> None: ...


class RehearsedStack(LiveStack):
    transcript: Transcript
    component_class = _Component

    def __init__(
        self, location: Location, records: Records, host: str, is_orphaned: bool, tasks: TaskGroup
    ) -> None:
        nowhere = location._replace(state_root=os.devnull)
        super().__init__(nowhere, Journal(records.copy()), cast(Machine, _Machine(host)), tasks)
        self.transcript = Transcript()
        self.is_orphaned = self.was_orphaned = is_orphaned
        self.real_location = location
        self.neighbours = _Neighbours(location)
        self.has_run_a_step = False
        self.outputs_made_anew: list[str] = []  # by edited steps
        self.are_outputs_new = False  # whether those get other values than before

    def step(self, name: str, position: int, change: Change) -> LiveStep:
        return _Step(self, name, position, change)

    def result(self, name: str, position: int, serial: int, change: Change) -> StepResult:
        return _Result(self, _Step(self, name, position, change), serial)

    def _new_service(self, name: str) -> Service:
        return Service(self.component(name), _Process(self, name))

    def allocate_ports(
        self, settings: Settings, required: Mapping[str, str] = NO_VARIABLES
    ) -> None:
        ports = dict.fromkeys(settings.ports, 0) | dict(self.records.facts.ports)
        self._record_ports(ports | self._newly_preferred(settings))

    def _start_afresh(self) -> None:
        """The logs of the last boot stay."""


class _Machine:
    """The part of a `Machine` that the operations use themselves."""

    open_files = 1024
    marks = marks_for(0)

    def __init__(self, identity: str) -> None:
        self.identity = identity

    def use_token(self, token: int) -> None: ...

    def drop_spent_ledgers(self) -> None: ...

    async def inherit(self, *_: object) -> None: ...

    async def clear_up(self) -> None: ...

    def has_processes(self) -> bool:
        return False

    async def stop(self, *_: object) -> Stopped:
        return Stopped([])

    async def in_thread(self, work: Callable[[], T]) -> T:
        return work()


class _Neighbours(Neighbours):
    def introduce(self, cache_root: str) -> None:
        """Then it takes no turns either."""


class _Process(ServiceProcess):
    def __init__(self, stack: RehearsedStack, name: str) -> None:
        super().__init__(stack.component(name))
        self._transcript = stack.transcript
        service = self._component.record.service
        self._pid = service.pid
        if stack.was_orphaned and service.identity:
            is_there = is_alive(service.identity) and not stack.has_host_restarted
            self._pid = service.pid if is_there else None
        self._is_running = bool(self._pid)

    @property
    def has_ended(self) -> bool:
        return not self._is_running

    def adopt(self) -> None: ...

    async def watch(self, interrupted: Flag) -> None: ...

    async def spawn(self) -> None:
        component = self._component
        self._transcript.add(component.name, "run", run_text(component.declaration))
        environment, self._is_running = component.environment(), True
        component.journal.update_service(component.name, environment=environment, is_due=False)

    async def await_ready(self, interrupted: Flag) -> bool:
        return True

    async def end(self, hurry: Flag) -> list[Process]:
        if self._pid:
            self._transcript.add(self._component.name, "stop", f"pid {self._pid}")
        self._pid, self._is_running = None, False
        return []


class _Step(LiveStep):
    def __init__(self, stack: RehearsedStack, name: str, position: int, change: Change) -> None:
        super().__init__(stack.component(name), position, change)
        self._stack = stack

    def note(self, verb: str) -> None:
        text = up_text(self.component.declaration, self.position)
        self._stack.transcript.add(self.component.name, verb, text)

    async def up(self, serial: int, sink: Sink, basis: Variables = NO_VARIABLES) -> None:
        self.note("up")
        self._stack.has_run_a_step = True
        earlier = self.component.record.steps.get(self.position)
        outputs = dict.fromkeys(self.declaration.outputs, UNKNOWN)
        outputs.update(earlier.outputs if earlier else {})
        if earlier and earlier.replaced_outputs:
            self._stack.outputs_made_anew += earlier.replaced_outputs
            if self._stack.are_outputs_new:
                outputs = {name: f"{value}?" for name, value in outputs.items()}
        record = self._record_for_up(earlier, serial, basis)
        environment = self._environment(record.environment.context, outputs)
        record = record._replace(phase=Phase.UP_DONE, outputs=outputs, environment=environment)
        self.component.journal.set_step(self.component.name, self.position, record)

    async def down(self) -> None:
        text = down_text(self.component.declaration, self.position)
        self._stack.transcript.add(self.component.name, "down", text)
        self.set_phase(Phase.UNDONE)

    async def adopt(self) -> None:
        stack, record = self._stack, self.record
        attempts = {} if stack.has_host_restarted else attempts_in(stack.real_location.scratch)
        attempt = attempts.get(record.attempt)
        if attempt and attempt.has_not_started:
            self._take_back(record)
        elif attempt and attempt.running_process():
            self.set_phase(phase_after(record.phase, 0))
        else:
            self.set_phase(phase_after(record.phase, attempt.status if attempt else None))


class _Result(StepResult):
    step: _Step

    def __init__(self, stack: RehearsedStack, step: _Step, serial: int) -> None:
        super().__init__(step, serial)
        self._stack = stack

    async def obtain(self, sink: Sink, reason: str = "") -> None:
        try:
            await super().obtain(sink, reason)
        except UnreadableInput:
            if not self._stack.has_run_a_step:  # which may be the one that makes the missing input
                raise
            self.note(Source.RUN, "its inputs do not all exist yet")
            self._component.begin()
            await self.step.up(self._serial, sink)

    async def adopt(self) -> None:
        await self.step.adopt()

    def note(self, source: Source, reason: str) -> None:
        causes, name = self._stack.transcript.causes, self._component.name
        if reason and reason.startswith(causes.get(name, "")):  # the first cause stays
            causes[name] = reason
        if source is not Source.RUN:
            self.step.note("skip" if source is Source.SKIPPED else "restore")

    async def restore(
        self, reuse: Reuse, key: str, paths: Sequence[str], user: str, record: Callable[[], None]
    ) -> bool:
        if is_stored := reuse.cache.has(key):
            self._stack.has_run_a_step = True
            record()
        return is_stored

    async def _save_edits(self, reuse: Reuse, last: LastRun) -> None: ...

    async def _rival(self, reuse: Reuse, verdict: Verdict) -> None:
        await super()._rival(reuse, verdict)  # a boot would only wait for one that it returns

    async def _rebuild(self, reuse: Reuse, verdict: Verdict, sink: Sink) -> None:
        if await self._restore_or_run(reuse, verdict, sink) is Source.RUN:
            self._update(flaw=reuse.precedent.flaw)

    def _locked(self, reuse: Reuse) -> AbstractAsyncContextManager[None]:  # type: ignore[override]
        return nullcontext()
