"""Takes components down: stops their processes, and settles what their steps owe."""

import os
from collections.abc import Collection, Mapping

from revl.core.engine import GaveUp, OnFailure, run
from revl.core.engine.flags import TimeLimit
from revl.core.engine.tasks import TaskGroup, current_time
from revl.core.errors import RevlError
from revl.decisions.actions import down_text
from revl.decisions.boot_plan import runs_a_down
from revl.decisions.consent import Down
from revl.decisions.debts import Debt, Fate, debt_of, debts_of, fate_of, why_in_doubt
from revl.decisions.record_updates import drop_need, record_taken_down
from revl.decisions.service_states import ServiceEvent
from revl.decisions.teardown_order import Undo, among_all_in_order, dependants_of, plan_teardown
from revl.host.processes import Process
from revl.manifest.model import NO_VARIABLES
from revl.manifest.variables.environment import Context
from revl.protocol import Failure, Leftover
from revl.state.journal.records import ComponentRecord, Phase, State
from revl.state.locations.user_folders import data_root
from revl.supervisor.operations.needed_services import NeededServices
from revl.supervisor.runtime.change import Change, Failed
from revl.supervisor.runtime.component import LiveComponent
from revl.supervisor.runtime.shared_step import exclusive_turn, sharers_of
from revl.supervisor.runtime.stack import LiveStack
from revl.supervisor.runtime.step import LiveStep

_PATIENCE_WITH_STRAYS = 10.0


def refusal_of(change: Change, downs: list[Down], outcome: str) -> RevlError:
    change.result.unapproved = downs
    if change.consent.is_run:
        return RevlError(
            f"{outcome}, because the stack is up and only a `down` can apply your edits to it. "
            "Run `revl boot` first"
        )
    return RevlError(
        f"{outcome}, because a `down` may delete data. To run it, pass --yes or set REVL_YES=1"
    )


def _remove_throwaway_data(stack: LiveStack, context: Context) -> None:
    """Of servers that left the manifest while the stack was up."""
    location, variables = stack.location, context.caller.variables
    running = f"{data_root(location.state_root, variables)}/{location.id}/running"
    if os.path.isdir(running):
        from revl.host.files.folder_swap import discard
        from revl.servers.data_home import DataHome

        discard(running)
        DataHome.of(location, variables).remove_if_empty()


async def _end_strays(stack: LiveStack, change: Change) -> None:
    """End the processes that cannot be told to belong to any one component."""
    if not any(leftover.kind == "still running" for leftover in change.result.left):
        machine, limit = stack.machine, TimeLimit(_PATIENCE_WITH_STRAYS)
        if survivors := (await machine.stop(machine.marks, limit, change.hurried)).survivors:
            change.result.left.append(still_running("the stack", survivors))
        else:
            await machine.clear_up()


def still_running(name: str, survivors: list[Process]) -> Leftover:
    pids = ", ".join(str(process.pid) for process in survivors)
    return Leftover(name, "still running", f"SIGKILL did not end pid {pids}", [])


class TakeDown:
    """What cannot be finished stays in the journal, and is listed in the change's result.

    Those that are `coming_back` keep their declarations there too.
    """

    def __init__(
        self,
        stack: LiveStack,
        change: Change,
        undo: Undo,
        coming_back: Collection[str] = (),
        reasons: Mapping[str, str] = NO_VARIABLES,
    ) -> None:
        self._stack = stack
        self._change = change
        self._undo = undo
        self._coming_back = coming_back
        self._reasons = reasons
        self._services = NeededServices(stack, change)
        self._dependants = dependants_of(stack.records)
        # A server that only leaves the manifest keeps even throwaway data, until a teardown.
        self._removed = {name for name, reason in reasons.items() if reason == "removed"}
        self._held_by: dict[str, str] = {}  # what stays, and the step above it that is to blame

    async def run_with_consent(self) -> None:
        """Raises RevlError. A rehearsal notes what it lacks, so that the user is asked first."""
        lacking = self._change.consent.lacking(self._stack.records, self._undo, self._reasons)
        if self._stack.transcript:
            self._change.result.unapproved += lacking
        elif lacking:
            raise refusal_of(self._change, lacking, "the change stopped halfway")
        await self.run()

    async def run(self) -> None:
        stack, change, undo = self._stack, self._change, self._undo
        stack.journal.prepare_to_undo()
        records = among_all_in_order(stack.records, undo)
        components = [stack.component(record.name) for record in records]
        for component in reversed(components):
            if self._is_worth_telling(component.record):
                component.tell("leaving")
        context, live = stack.records.facts.context, stack.records.components
        is_parallel = change.policy.parallel or bool(context and context.settings.parallel_teardown)
        # With a need that leads through a component which stays, only a sequence keeps the order.
        is_parallel &= all(positions is None for positions in undo.values())

        async def take(number: int) -> None:
            before = records[number]
            is_left = await self._take(components[number])
            if stack.transcript:
                reason, is_whole = self._reasons.get(before.name, ""), undo[before.name] is None
                stack.transcript.undone(before, reason, is_whole, is_left)

        plan = plan_teardown(records, is_parallel and not stack.transcript)
        outcome = await run(plan, take, TaskGroup, OnFailure.CONTINUE)
        await self._services.release()
        if all(one.state in (State.LEFT, State.PENDING) for one in live.values()):
            await _end_strays(stack, change)
        if context and not (live or stack.transcript):
            _remove_throwaway_data(stack, context)
        for error in outcome.failures.values():
            raise error

    def _is_worth_telling(self, record: ComponentRecord) -> bool:
        """Not for one that never came up and holds nothing, nor for steps that were just added."""
        if record.declaration.only_names_replicas:
            return False
        if self._undo[record.name] is not None:
            return record.name in self._coming_back
        was_up = record.state in (State.UP, State.STOPPING, State.LEFT)
        return was_up or bool(record.service.pid or debts_of(record))

    async def _take(self, component: LiveComponent) -> bool:
        """Tells whether something of it is left."""
        name, began, needs = component.name, current_time(), component.declaration.needs
        positions = self._undo[name]
        is_told = self._is_worth_telling(component.record)
        unfinished = State.LEFT if positions is None else State.FAILED
        try:
            left = await self._settle_all(component, positions)
        except Exception:
            # Whatever went wrong, its processes end and what lies beneath it is safe.
            self._held_by.update(dict.fromkeys(needs, name))
            await component.end(component.marks, self._change.hurried)
            component.set_state(unfinished)
            raise
        self._change.result.left += left
        blame = self._held_by.get(name) or (left[0].name if left else None)
        if blame is not None:
            # What it needs stays recorded too: a retry may need those outputs and services.
            for need in needs:
                self._held_by.setdefault(need, blame)
            note = f"has no `down` to run; it is listed until {blame} is undone"
            note = f"{left[0].kind}: {left[0].cause}" if left else note
            component.set_state(unfinished, note)
            component.tell("left", note)
            return True
        if positions is None and name in self._coming_back and not component.record.is_emitted:
            record_taken_down(self._stack.journal, name)
        elif positions is None:
            if component.record.instance and not self._stack.transcript:
                from revl.supervisor.runtime.server_data import release_server

                await release_server(self._stack, self._change, name, name in self._removed)
            self._stack.remove(name)
            drop_need(self._stack.journal, name, self._dependants.get(name, ()))
        if is_told:
            self._change.result.undone.append(name)
            component.tell("down", "", current_time() - began)
        return False

    async def _settle_all(
        self, component: LiveComponent, positions: Collection[int] | None
    ) -> list[Leftover]:
        name, record, hurry = component.name, component.record, self._change.hurried
        is_whole = positions is None
        order = sorted(record.steps if positions is None else positions, reverse=True)
        steps = [self._stack.step(name, position, self._change) for position in order]
        # A service does not rest on a step that the change under way has only just inserted.
        is_redone = not is_whole and name in self._coming_back and runs_a_down(record, order)
        stops_service = bool(record.declaration.run) and (is_whole or is_redone)
        if is_whole:
            component.set_state(State.STOPPING)
        elif record.state is not State.FAILED:
            component.set_state(State.FAILED, "a change undid some of its steps, and then failed")
        has_work = stops_service or runs_a_down(record, order)
        if has_work and self._is_worth_telling(record):
            component.tell("stopping")
        survivors = list(await self._stop_service(component)) if stops_service else []
        for step in steps:
            survivors += await step.end_cut_off_attempt()
        left = [still_running(name, survivors)] if survivors else []
        for step in steps:
            holder = self._held_by.get(name) or (left[0].name if left else None)
            if leftover := await self._settle(name, step, holder):
                left.append(leftover)
        marks = component.marks if is_whole else component.marks_of(step.record for step in steps)
        if not survivors and (survivors := await component.end(marks, hurry)):
            left.append(still_running(name, survivors))
        return left

    async def _stop_service(self, component: LiveComponent) -> list[Process]:
        """Returns the processes that cannot be ended."""
        name, hurry = component.name, self._change.hurried
        server, instance = component.declaration.server, component.record.instance
        service = self._stack.service(name)
        is_own_stop = server and instance and service.is_running and not server.has_own_commands
        is_final = name not in self._coming_back and name not in self._removed
        is_lasting = instance and instance.is_lasting
        component.is_discarded = bool(is_own_stop and is_final and not is_lasting)
        reply = await service.ask(ServiceEvent.TAKE_DOWN, hurry)
        # A rehearsal stops nothing, and data that was deleted cannot be saved.
        has_data = instance and os.path.isdir(instance.data)
        must_save = is_own_stop and is_lasting and has_data and not self._stack.transcript
        if must_save and not (reply.has_stopped_cleanly or hurry):
            cause = "it did not stop cleanly, so it may not have saved its latest changes"
            self._change.fail(Failure(name, cause, []))
        if reply.was_killed:
            self._change.result.killed.append(name)
        return reply.survivors

    async def _settle(self, name: str, step: LiveStep, holder: str | None) -> Leftover | None:
        policy = self._change.policy
        fate = fate_of(step.declaration, step.record, bool(holder), policy)
        if self._stack.transcript and fate not in (Fate.NOTHING, Fate.DOWN):
            text = down_text(step.component.declaration, step.position)
            self._stack.transcript.add(name, fate, text)
        if fate is Fate.IN_DOUBT:
            return Leftover(step.label, "in doubt", why_in_doubt(step.declaration, step.record), [])
        if fate is Fate.HELD_BACK:
            return Leftover(step.label, "held back", f"{holder} must be undone first", [])
        if fate is Fate.DOWN:
            try:
                async with exclusive_turn(
                    step.component, step.position, step.record, self._change.abandoned
                ):
                    if await self._leave_to_another_stack(step):
                        return None
                    await self._run_down(name, step)
            except GaveUp:
                return Leftover(step.label, "failed", "another stack is undoing the same", [])
            except Failed as error:
                is_owed = debt_of(step.declaration, step.record) is Debt.OWED
                return Leftover(step.label, "failed" if is_owed else "in doubt", *error.failure[1:])
            if self._undo[name] is not None and name not in self._coming_back:
                self._change.result.undone.append(step.label)
        elif fate is Fate.FORGET:
            self._change.result.forgotten.append(step.label)
            step.set_phase(Phase.UNDONE)
        elif policy.force or not holder:
            step.set_phase(Phase.UNDONE)
        return None

    async def _leave_to_another_stack(self, step: LiveStep) -> bool:
        """A private stack works in the developer's folder, and must not undo what they have up."""
        if not (sharers := await sharers_of(step.component, step.position)):
            return False
        stack, text = self._stack, down_text(step.component.declaration, step.position)
        line = (
            f"the `down` of {step.label} (`{text}`) was left to {sharers[0][0].title}, which has "
            "the same step up. If it undoes something else in each stack, add the variable that "
            "tells them apart to `input_env`"
        )
        self._change.result.spared.append(line)
        stack.notice(line)
        if stack.transcript:
            stack.transcript.add(step.component.name, "shared", text)
        step.set_phase(Phase.UNDONE)
        stack.journal.try_commit()  # before its turn ends, so that the last stack does run it
        return True

    async def _run_down(self, name: str, step: LiveStep) -> None:
        try:
            await self._services.start_for(name)
        except Failed as error:
            if not self._change.policy.force:
                step.fail_to_undo()
                service, cause, log = error.failure
                why = f"`down` needs {service}, which could not be started again: {cause}"
                raise Failed(name, why, log) from None
        async with self._change.slots:
            await step.down()
