"""Runs one `up` or one `down`, recorded before it starts and after it ends."""

import os
from collections.abc import Callable
from contextlib import ExitStack

from revl.core.engine import GaveUp
from revl.core.engine.flags import Flag, delay, first
from revl.core.engine.tasks import current_time
from revl.core.errors import RevlError
from revl.decisions.backoff import delay_after_failures
from revl.decisions.debts import DOWN_PHASES, Debt, debt_of, phase_after
from revl.host.files.folders import folder_identity, was_replaced
from revl.host.output.capture import Sink
from revl.host.process.children import Child
from revl.host.process.spawner import Launch
from revl.host.processes import Process
from revl.manifest.model import NO_VARIABLES, Command, Variables
from revl.manifest.templates import names_in
from revl.manifest.variables.environment import Context, Environment
from revl.manifest.variables.naming import declared_by, named_in, templates_of, withheld_from
from revl.protocol import Failure
from revl.state.journal.records import Flaw, Phase, StepRecord
from revl.state.timings import Span
from revl.supervisor.runtime.change import Change, Failed, NotStarted
from revl.supervisor.runtime.component import LiveComponent, launch_of, real_folder
from revl.supervisor.runtime.output_file import OutputFile
from revl.supervisor.runtime.shared_step import exclusive_turn

_PAUSE = 0.02


class _TryFailed(Failed):
    """An `up` that started. One that cannot start would do no better on another try."""


class LiveStep:
    def __init__(self, component: LiveComponent, position: int, change: Change) -> None:
        self.declaration = component.declaration.steps[position]
        self.component = component
        self.position = position
        self.change = change

    @property
    def record(self) -> StepRecord:
        return self.component.record.steps[self.position]

    @property
    def label(self) -> str:
        return self.component.declaration.step_label(self.position)

    def remark(self, text: str) -> str:
        """For a line about its component, which tells the step only if there are several."""
        return f"{self.label.removeprefix(self.component.name)} {text}".strip()

    def _mark_of(self, record: StepRecord) -> int:
        """That of its latest command. A `down` has the one after that of its `up`."""
        return self.component.mark(record.serial + (record.phase in DOWN_PHASES))

    def set_phase(self, phase: Phase) -> None:
        ended = {"phase": phase, "attempt": "", "phase_before": None, "is_due": False}
        self.component.journal.update_step(self.component.name, self.position, **ended)

    async def up(self, serial: int, sink: Sink, basis: Variables = NO_VARIABLES) -> None:
        """Raises Failed, or GaveUp if cancelled. A step that still stands keeps its old serial."""
        component, step = self.component, self.declaration
        earlier = component.record.steps.get(self.position)
        was_up = bool(earlier and earlier.phase is Phase.UP_DONE)
        for tries in range(1, step.retries + 2):
            try:
                await self._try_up(serial, sink, basis)
                break
            except _TryFailed as error:
                await self._prepare_retry(error.failure, tries, was_up)
        if tries > 1:
            component.notes.append(self.remark(f"succeeded on try {tries}"))

    async def _prepare_retry(self, failure: Failure, tries: int, was_up: bool) -> None:
        """Raises Failed or GaveUp unless another try is due. No `down` runs between two tries."""
        component, step, change = self.component, self.declaration, self.change
        cause = failure.cause + (f"; gave up after {tries} tries" if tries > 1 else "")
        is_clear = debt_of(step, self.record) is Debt.NONE
        if tries > step.retries or change.halted:
            raise Failed(self.label, cause, failure.log)
        if not (is_clear or step.idempotent):  # one `down` could not undo two runs
            why = "it is not tried again, as it may have taken effect and is not idempotent"
            raise Failed(self.label, f"{failure.cause}; {why}", failure.log)
        wait = delay_after_failures(tries)
        detail = self.remark(f"{failure.cause}; try {tries + 1} of {step.retries + 1} in {wait:g}s")
        component.log.note(detail)
        component.tell("starting", detail)
        # What it left may hold a port or a lock, but a `down` or an earlier success may need that.
        mark = component.mark(self.record.serial)
        if is_clear and not was_up and await component.end((mark,), change.hurried):
            raise Failed(self.label, f"{failure.cause}; what it left cannot be ended", failure.log)
        if await delay(wait, change.halted):
            raise GaveUp if change.cancelled else Failed(self.label, cause, failure.log)

    async def _try_up(self, serial: int, sink: Sink, basis: Variables) -> None:
        component, step, began = self.component, self.declaration, self.change.elapsed()
        earlier = component.record.steps.get(self.position)
        if earlier and await self.end_cut_off_attempt():
            raise Failed(self.label, "an earlier attempt is still running, and cannot be ended")
        record = self._record_for_up(earlier, serial, basis)
        outputs = OutputFile(component, step, record.serial)

        def prepare() -> Launch:
            launch = launch_of(record.environment, record.folder, REVL_OUTPUT=outputs.path)
            launch = self._as_client(launch) if step.role else launch
            launch = self._without_addresses(launch, record.environment) if step.creates else launch
            outputs.prepare(launch.account)
            return launch

        try:
            async with exclusive_turn(component, self.position, record, self.change.cancelled):
                child = self._start(record, step.up, prepare, sink)
        except RevlError as error:
            outputs.remove()
            raise NotStarted(self.label, f"`{step.role or 'up'}` did not start: {error}") from None
        try:
            await self._finish_up(child, outputs, self.change.cancelled)
        finally:
            label = self.label.removeprefix(component.name) or "up"
            component.spans.append(Span(label, began, self.change.elapsed()))

    def count_as_done(self, serial: int, basis: Variables, is_skipped: bool = False) -> None:
        """For a result that was restored, or was there already. A debt from before stays."""
        component = self.component
        earlier = component.record.steps.get(self.position)
        is_restored = not is_skipped
        is_skipped &= debt_of(self.declaration, earlier) is Debt.NONE
        record = self._record_for_up(earlier, serial, basis)
        record = record._replace(
            phase=Phase.UP_DONE, is_skipped=is_skipped, is_restored=is_restored
        )
        component.journal.set_step(component.name, self.position, record)

    def environment(self) -> Environment:
        """What its `up` gets if it starts now."""
        environment = self._environment(self.component.record.context, NO_VARIABLES)
        earlier = self.component.record.steps.get(self.position)
        is_owed = self.declaration.down and not (earlier and earlier.is_skipped)
        if earlier and earlier.phase is Phase.UP_DONE and is_owed:
            # One `down` will undo both runs, so another caller's variables must not come between.
            as_before = self._environment(earlier.environment.context, NO_VARIABLES)
            if not as_before.error and not self._is_undone_alike(as_before, environment):
                return as_before
        return environment

    def _is_undone_alike(self, one: Environment, other: Environment) -> bool:
        """The `down` of a step with `creates` removes those paths, whoever had them made."""
        step = self.declaration
        names = declared_by(self.component.declaration, step)
        is_same = all(one.variables.get(name) == other.variables.get(name) for name in names)
        return bool(step.creates and step.idempotent and is_same)

    async def down(self) -> None:
        """Raises Failed. The journal then tells whether it is still owed, or in doubt."""
        component, command, record = self.component, self.declaration.down, self.record
        assert command
        with ExitStack() as cleanup:
            try:
                launch, sink = self._launch_for_down(cleanup), component.log.write
                await self._erase_stamp(cleanup)
                running = record._replace(phase=Phase.DOWN_RUNNING)
                child = self._start(running, command, lambda: launch, sink)
            except RevlError as error:
                self.fail_to_undo()
                raise Failed(self.label, f"`down` did not start: {error}") from None
            await self._finish_down(child)

    async def adopt(self) -> None:
        """See to its end the command that a killed supervisor started. Raises Failed or GaveUp."""
        component, record, change = self.component, self.record, self.change
        is_up = record.phase is Phase.UP_RUNNING
        child = component.machine.inherited_child(record.attempt, self._mark_of(record), None)
        if child is None:
            self._take_back(record)
            return
        if child.pid and not child.exited:
            component.tell("starting" if is_up else "stopping", "its command is still running")
        if is_up:
            outputs = OutputFile(component, self.declaration, record.serial)
            is_unwanted = Flag(is_set=True) if change.is_teardown else change.cancelled
            await self._finish_up(child, outputs, is_unwanted)
        else:
            await self._finish_down(child)

    def fail_to_undo(self) -> None:
        """For a `down` that could not start. A doubt is not settled by that."""
        if debt_of(self.declaration, self.record) is Debt.OWED:
            self.set_phase(Phase.DOWN_FAILED)

    async def end_cut_off_attempt(self) -> list[Process]:
        """Returns the processes that cannot be ended."""
        if self.record.phase not in (Phase.UP_CUT, Phase.DOWN_CUT):
            return []
        return await self.component.end((self._mark_of(self.record),), self.change.hurried)

    def _without_addresses(self, launch: Launch, environment: Environment) -> Launch:
        component, (settings, caller) = self.component.declaration, environment.context
        ports = self.component.stack.records.facts.ports
        withheld = withheld_from(component, self.declaration, settings, ports)
        variables = {k: value for k, value in launch.variables.items() if k not in withheld}
        for name in withheld & caller.variables.keys():
            if any(name in names_in(one) for one in templates_of(name, component, settings)):
                variables[name] = caller.variables[name]  # which the manifest only extended
        unset = sorted((withheld & launch.variables.keys()).difference(settings.server_outputs))
        if unset:
            self.component.log.note(
                f"{self.label} runs without {', '.join(unset)}, so that other stacks can share "
                "its result. If it needs one, list that in `input_env`"
            )
        return launch._replace(variables=variables)

    def _as_client(self, launch: Launch) -> Launch:
        from revl.servers.variables import client_variables

        record, ports = self.component.record, self.component.stack.records.facts.ports
        server, instance = record.declaration.server, record.instance
        assert server and instance
        return launch._replace(
            variables=client_variables(server, instance, ports, launch.variables)
        )

    async def _erase_stamp(self, cleanup: ExitStack) -> None:
        if self.declaration.creates:
            from revl.state.cache.step_stamps import StepStamp, real_paths

            root = self.component.record.context.caller.cache_root
            stamp = StepStamp(root, real_paths(self.record.folder, self.declaration.creates))
            cleanup.callback(stamp.unlock)
            limit = current_time() + self.declaration.down_timeout
            while not stamp.try_lock():
                if await first(self.change.abandoned, timeout=_PAUSE) or current_time() > limit:
                    raise RevlError("another step is still working on what it creates")
            stamp.erase()

    def _record_for_up(
        self, earlier: StepRecord | None, serial: int, basis: Variables
    ) -> StepRecord:
        environment = self.environment()
        if earlier is None:
            earlier = StepRecord(serial, Phase.UP_RUNNING, environment, "")
        if self.declaration.down and debt_of(self.declaration, earlier) is Debt.NONE:
            earlier = earlier._replace(outputs=NO_VARIABLES)  # its `down` must not get old ones
        if earlier.phase is Phase.UNDONE and not self.declaration.volatile:
            earlier = earlier._replace(serial=serial)
        # What needs it keeps the earlier outputs until this run has given its own.
        folder = real_folder(environment)
        return earlier._replace(
            phase=Phase.UP_RUNNING,
            environment=environment,
            folder=folder,
            folder_identity=folder_identity(folder) if self.declaration.down else "",
            is_due=False,
            basis=basis,
            is_skipped=False,
            is_restored=False,
            is_outdated=False,
            is_lost=False,
            stale_by="",
            flaw=Flaw.NONE,
        )

    def _environment(self, context: Context, own: Variables) -> Environment:
        record, stack = self.component.record, self.component.stack
        outputs = record.outputs(self.position) if self.position else {}
        inherited = stack.records.inherited_by(record.declaration, outputs | dict(own))
        return stack.resolver.for_step(record.declaration, self.declaration, context, inherited)

    def _start(
        self, record: StepRecord, command: Command, prepare: Callable[[], Launch], sink: Sink
    ) -> Child:
        """Write ahead, and take the record back if the command then does not start."""
        component, journal = self.component, self.component.journal
        mark, before = self._mark_of(record), component.record.steps.get(self.position)
        attempt = component.machine.new_attempt(mark)
        started = record._replace(attempt=attempt, phase_before=before and before.phase)
        journal.set_step(component.name, self.position, started)
        try:
            journal.commit(sync=self.declaration.down is not None)
            return component.machine.spawn_step(
                command, prepare(), mark, attempt, component.name, sink
            )
        except RevlError:
            journal.set_step(component.name, self.position, before)
            raise

    def _take_back(self, record: StepRecord) -> None:
        """The supervisor died after the record, and before the spawn."""
        phase, is_up = record.phase_before, record.phase is Phase.UP_RUNNING
        before = phase and record._replace(phase=phase, is_due=is_up or record.is_due)
        self.component.journal.set_step(self.component.name, self.position, before or None)

    async def _finish_up(self, child: Child, outputs: OutputFile, is_unwanted: Flag) -> None:
        step, component = self.declaration, self.component
        deadline = None if step.timeout is None else current_time() + step.timeout
        await first(child.exited, is_unwanted, timeout=step.timeout)
        if not child.exited and is_unwanted and step.down:
            await self._let_finish(child, outputs, deadline)
        status, is_cancelled = await self._status_or_cut_off(child), bool(is_unwanted)
        given, problem = outputs.read(is_cut_off=status is None)
        for path in step.creates:
            if not os.path.lexists(os.path.join(self.record.folder, path)):
                problem = f"`up` did not create {path}, which `creates` lists"
        phase, is_due = phase_after(Phase.UP_RUNNING, status), bool(problem and not status)
        record = self.record._replace(phase=phase, attempt="", phase_before=None, is_due=is_due)
        if given and (status == 0 or step.down):
            record = record._replace(outputs={**record.outputs, **given})
        if record.outputs:
            environment = self._environment(record.environment.context, record.outputs)
            if environment.error:  # its `down` must still be able to start
                problem, variables = environment.error, record.environment.variables
                environment = record.environment._replace(variables={**variables, **record.outputs})
            record = record._replace(environment=environment, is_due=bool(problem and not status))
        component.journal.set_step(component.name, self.position, record)
        outputs.discard()
        if status is None and (is_cancelled or step.timeout is None):
            raise GaveUp
        key = f"`{step.role or 'up'}`"
        if status is None:
            problem = f"{key} was stopped at its time limit of {step.timeout:g}s"
        elif status:
            problem = f"{key} {child.ending}"
        if problem:
            raise _TryFailed(self.label, problem, child.last_lines())

    async def _let_finish(self, child: Child, outputs: OutputFile, deadline: float | None) -> None:
        """A cancelled step that would end in doubt gets time to end by itself."""
        step, hurried = self.declaration, self.change.hurried
        if step.idempotent and not step.outputs:
            return
        patience = self.component.declaration.stop_timeout
        if deadline is not None:
            patience = min(patience, deadline - current_time())
        if step.idempotent:  # it is in doubt only for as long as an output is missing
            give_up = current_time() + patience
            while outputs.read(is_cut_off=True)[1] and current_time() < give_up:
                if await first(child.exited, hurried, timeout=_PAUSE):
                    return
            return
        notice = f"has up to {patience:.3g}s to finish, or its `down` is in doubt"
        self.component.tell("starting", notice)
        await first(child.exited, hurried, timeout=patience)

    async def _finish_down(self, child: Child) -> None:
        component, abandoned = self.component, self.change.abandoned
        limit = self.declaration.down_timeout
        await first(child.exited, abandoned, timeout=limit)
        status = await self._status_or_cut_off(child)
        component.log.end_line()
        self.set_phase(phase_after(Phase.DOWN_RUNNING, status))
        if status != 0:
            why = "on request" if abandoned else f"at its time limit of {limit:g}s"
            ending = f"was stopped {why}" if status is None else child.ending
            raise Failed(self.label, f"`down` {ending}", child.last_lines())

    async def _status_or_cut_off(self, child: Child) -> int | None:
        component, status = self.component, child.status
        if status is None:
            # Recorded first, or after a kill the signal would pass for the command's own failure.
            if self.record.phase is Phase.DOWN_RUNNING:
                self.set_phase(Phase.DOWN_CUT)
            else:
                component.journal.update_step(component.name, self.position, attempt="")
            component.journal.try_commit()
            await component.end(
                (self._mark_of(self.record),), self.change.hurried, child.pid or None
            )
        child.drain()
        return status

    def _launch_for_down(self, cleanup: ExitStack) -> Launch:
        record, step = self.record, self.declaration
        launch = launch_of(record.environment, record.folder)
        # It may name an output of a later step, which did not exist when its `up` ran.
        if later := named_in(step.down) - named_in(step.up) - launch.variables.keys():
            outputs = {k: v for k, v in self.component.record.outputs().items() if k in later}
            launch = launch._replace(variables={**launch.variables, **outputs})
        is_replaced = was_replaced(launch.cwd, record.folder_identity)
        if os.path.isdir(launch.cwd) and not is_replaced:
            return launch
        if not self.change.policy.force:  # a relative path would mean something else elsewhere
            gone = "was deleted, and the one there now is another" if is_replaced else "is gone"
            raise RevlError(f"its folder {launch.cwd} {gone}; --force runs it in an empty one")
        try:
            import tempfile

            empty = tempfile.TemporaryDirectory(prefix="revl-empty.", ignore_cleanup_errors=True)
            folder = cleanup.enter_context(empty)
            if launch.account:
                os.chown(folder, launch.account.uid, launch.account.gid)
        except OSError as error:
            raise RevlError(f"no empty folder can be made for it: {error.strerror}") from None
        return launch._replace(cwd=folder, variables={**launch.variables, "PWD": folder})
