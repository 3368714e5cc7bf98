"""One component's turn: record what changed, then run its steps, its `run` and its probe."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from revl.core.engine import GaveUp
from revl.core.engine.tasks import current_time
from revl.core.errors import RevlError
from revl.decisions.component_diff import (
    ComponentDiff,
    Goal,
    diff_of,
    has_new_outputs,
    has_steps_to_run,
)
from revl.decisions.record_updates import accept_new_outputs, record_diff
from revl.decisions.service_states import ServiceEvent
from revl.host.output.capture import Sink
from revl.state.journal.records import Actual, ComponentRecord, Owner, State, Wanted
from revl.state.timings import Span
from revl.supervisor.runtime.change import Change, Failed
from revl.supervisor.runtime.stack import LiveStack
from revl.supervisor.runtime.step_list import run_steps

if TYPE_CHECKING:
    from revl.supervisor.runtime.probe import Readiness


class MustUndoFirst(GaveUp):
    """Something has to go down before this component can go on."""


class Activation:
    def __init__(self, stack: LiveStack, change: Change, goal: Goal) -> None:
        self.inserted: frozenset[int] = frozenset()  # steps that a live component has gained
        self.is_edited = False
        self.component = stack.component(goal.declaration.name)
        self.component.began, self.component.spans, self.component.notes = None, [], []
        self._name = goal.declaration.name
        self._stack = stack
        self._change = change
        self._goal = goal
        self._first_diff: ComponentDiff | None = None
        self._was_serving = False

    def create(self, owner: Owner, is_emitted: bool = False) -> None:
        [serial] = self._stack.journal.new_serials(1)
        self.component.unrecorded = ComponentRecord(serial, *self._goal, owner, is_emitted)

    async def run(self, event: ServiceEvent | None = None, echo: Sink | None = None) -> None:
        """Raises GaveUp unless it is up. A failure is first given to the change.

        `event` is what the user asked of its service by name.
        """
        component = self.component
        before = None if component.unrecorded else component.record
        state = before.state if before else None
        self._was_serving = bool(before and before.instance and before.service.wanted is Wanted.UP)
        try:
            await self._stages(state, event, echo)
        except Failed as error:
            self._change.fail(error.failure)
            self._leave_unfinished(error.failure.cause)
            component.tell("failed", error.failure.cause)
            raise GaveUp from None
        except GaveUp:
            self._leave_unfinished("the change ended before it was up")
            raise
        if self._stack.transcript and not before:
            self._stack.transcript.added(self._goal.declaration)
        elif self._stack.transcript and before and self._first_diff:
            self._stack.transcript.updated(before, self._goal.declaration, self._first_diff)
        if component.record.state is not State.UP:
            completed = component.record.completed
            if state is not State.UP or self.inserted:
                completed = self._stack.journal.next_completion()
            component.set_state(State.UP, completed=completed)
        if component.began is not None:
            component.tell("up", "; ".join(component.notes), current_time() - component.began)

    def _leave_unfinished(self, note: str) -> None:
        component = self.component
        if component.unrecorded:
            component.unrecorded = None
            return
        record = component.record
        is_behind = record.state is State.UP and has_steps_to_run(record)
        if record.state is State.STARTING or is_behind:
            component.set_state(State.FAILED, note)

    async def _stages(
        self, state: State | None, event: ServiceEvent | None, echo: Sink | None
    ) -> None:
        component, declaration = self.component, self._goal.declaration
        diff = None if state is None else await self._record()
        reason = diff.reason if diff and state is State.UP else ""
        readiness = self._probe_from_before_steps() if state in (None, State.PENDING) else None
        if declaration.server:
            from revl.supervisor.runtime.server_start import ServerStart

            start = partial(self._start_service, event, reason)
            await ServerStart(self._stack, self._name, self._change, reason, start).run()
            return
        has_inputs = any(step.inputs or step.creates for step in declaration.steps)
        if declaration.steps and (diff is None or diff.to_run or has_inputs):
            outputs = component.record.outputs()
            await run_steps(self._stack, self._name, self._change, reason, echo)
            if diff:
                await self._follow_outputs(component.record.outputs() != outputs)
        is_probed = declaration.ready and not declaration.run
        if is_probed and (state is not State.UP or component.began is not None):
            await self._await_outside(readiness)
        elif declaration.run:
            await self._start_service(event, reason)
        if state is not State.UP:
            component.begin()

    async def _record(self) -> ComponentDiff:
        stack, component = self._stack, self.component
        diff = diff_of(component.record, self._goal, stack.records, stack.resolver)
        if diff.undo and not diff.can_skip_undo:
            raise MustUndoFirst
        self._first_diff = self._first_diff or diff
        self.inserted |= diff.inserted
        if diff.is_recorded:
            if any(step.creates for step in component.declaration.steps):
                # Their fingerprints cover some of the caller's variables, and its programs.
                stack.journal.update(self._name, context=self._goal.context)
            return diff
        if diff.dropped:  # what they left running
            await component.end(component.marks_of(diff.dropped), self._change.hurried)
        had_service = component.declaration.run
        if had_service and not self._goal.declaration.run:
            await stack.service(self._name).ask(ServiceEvent.TAKE_DOWN, self._change.hurried)
            stack.notice(f"{self._name} has no `run` any more, so its service was stopped")
        self.is_edited |= component.declaration != self._goal.declaration
        record_diff(stack.journal, self._goal, diff, self._change.dependants)
        component.update_log_file()
        if had_service and self._goal.declaration.run and self.is_edited:
            stack.service(self._name).post(ServiceEvent.RESUME)
        return diff

    async def _follow_outputs(self, have_changed: bool) -> None:
        """What used the old outputs of an edited step goes down. Its own later steps run again."""
        live = self._stack.records.components
        users = (live.get(name) for name in self._change.dependants.get(self._name, ()))
        if has_new_outputs(self.component.record) and any(
            user and user.state is not State.PENDING for user in users
        ):
            raise MustUndoFirst
        accept_new_outputs(self._stack.journal, [self._name])
        if have_changed and (await self._record()).to_run:
            await run_steps(self._stack, self._name, self._change)

    async def _start_service(self, asked: ServiceEvent | None, reason: str) -> None:
        component, change = self.component, self._change
        record, service = component.record.service, self._stack.service(self._name)
        if record.wanted is Wanted.STOPPED and not asked:
            if record.actual is not Actual.IDLE:  # a killed supervisor left it running
                await service.ask(ServiceEvent.RELEASE, change.hurried)
            return
        if service.is_running and not record.is_due and asked is not ServiceEvent.RESTART:
            if record.wanted is not Wanted.UP:
                await service.ask(ServiceEvent.START, change.hurried)
            return
        if change.halted and component.began is None:
            raise GaveUp
        # A server may have been stopped just now, so that its data could be copied.
        was_up = record.wanted in (Wanted.UP, Wanted.STOPPED) or self._was_serving
        if change.halted and not was_up:
            raise GaveUp
        is_live = record.actual in (Actual.STARTING, Actual.RUNNING)
        component.begin(reason or ("restarting its process" if was_up and is_live else ""), was_up)
        began = change.elapsed()
        event = ServiceEvent.RESTART if record.is_due else asked or ServiceEvent.START
        # A rollback never stops what was up before, so its restart is seen through.
        give_up = change.cancelled if was_up else change.waits_ended
        reply = await service.ask(event, change.hurried, give_up)
        component.spans.append(Span("until ready", began, change.elapsed()))
        if reply.was_killed:
            change.result.killed.append(self._name)
        if reply.failure:
            raise Failed(*reply.failure)
        if not reply.has_come:
            raise GaveUp

    def _probe_from_before_steps(self) -> "Readiness | None":
        """So that a file from before the steps does not count."""
        declaration = self._goal.declaration
        if declaration.ready and declaration.steps and not (declaration.run or declaration.outputs):
            with suppress(RevlError):  # it is reported once the probe is due
                readiness = self._readiness()
                readiness.check.ignore_old_file()
                return readiness
        return None

    def _readiness(self) -> "Readiness":
        from revl.supervisor.runtime.probe import Readiness

        assert self._goal.declaration.ready
        return Readiness(self.component, self._goal.declaration.ready)

    async def _await_outside(self, readiness: "Readiness | None") -> None:
        component, change = self.component, self._change
        if change.halted:
            raise GaveUp
        component.begin()
        if self._stack.transcript:  # a rehearsal takes every probe to pass
            return
        began = change.elapsed()
        try:
            self._stack.journal.commit()  # a probe's command is a process of the stack too
            readiness = readiness or self._readiness()
        except RevlError as error:
            raise Failed(self._name, str(error)) from None
        component.tell_awaited(str(readiness.check))
        is_ready = await readiness.wait(change.waits_ended)
        component.spans.append(Span("until ready", began, change.elapsed()))
        if not is_ready and change.waits_ended:
            raise GaveUp
        if not is_ready:
            raise Failed(self._name, readiness.timed_out(), readiness.check.last_output)
