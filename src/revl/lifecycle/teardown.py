"""Takes components down: stops their processes, and settles what their steps owe."""

import os
import time
from collections.abc import Collection
from contextlib import suppress

from revl.control.messages import Leftover
from revl.engine import OnFailure, run
from revl.host.processes import Process
from revl.journal.debts import Debt, Phase, why_in_doubt
from revl.journal.records import State
from revl.lifecycle.change import Change, Failed
from revl.lifecycle.ordering import in_completion_order, plan_teardown
from revl.lifecycle.outputs import OutputFile
from revl.lifecycle.revival import Revival
from revl.lifecycle.stack import Stack
from revl.lifecycle.steps import mark_failed_to_undo, run_down
from revl.lifecycle.unit import Unit

_PATIENCE_WITH_STRAYS = 10.0


async def take_down(stack: Stack, change: Change, names: Collection[str]) -> None:
    """What cannot be finished stays in the journal, and is listed in the change's report."""
    stack.journal.may_use_reserve = True
    entries = in_completion_order(stack.records.entries[name] for name in names)
    units = [stack.units[entry.component.name] for entry in entries]
    for unit in reversed(units):
        unit.tell("leaving")
    context = stack.records.contexts.get(stack.records.facts.context)
    is_parallel = change.request.parallel or bool(context and context.settings.parallel_teardown)
    teardown = _Teardown(stack, change)
    outcome = await run(
        plan_teardown(entries, is_parallel), lambda n: teardown.take(units[n]), OnFailure.CONTINUE
    )
    await teardown.revival.stop_spares()
    if all(entry.state is State.LEFT for entry in stack.records.entries.values()):
        await _sweep(stack, change)
    for error in outcome.failures.values():
        raise error


async def _sweep(stack: Stack, change: Change) -> None:
    """End the processes that no component could be told from, and clear their pipes away."""
    runtime = stack.runtime
    marks = runtime.finder.stack_marks
    if not any(leftover.kind == "still running" for leftover in change.report.left):
        survivors = await runtime.stopper.stop(marks, _PATIENCE_WITH_STRAYS, change.hurried)
        change.report.left += [_still_running("the stack", survivors)] if survivors else []
    with suppress(OSError):
        for name in os.listdir(runtime.scratch):
            if name.startswith("output"):
                os.unlink(f"{runtime.scratch}/{name}")


def _still_running(name: str, survivors: list[Process]) -> Leftover:
    pids = ", ".join(str(process.pid) for process in survivors)
    return Leftover(name, "still running", f"SIGKILL did not end pid {pids}", [])


class _Teardown:
    def __init__(self, stack: Stack, change: Change) -> None:
        self.revival = Revival(stack, change)
        self._stack = stack
        self._change = change
        self._held_by: dict[str, str] = {}  # what stays, and the step above it that is to blame

    async def take(self, unit: Unit) -> None:
        began = time.monotonic()
        try:
            left = await self._undo(unit)
        except Exception:
            # Whatever went wrong, its processes end and what lies beneath it is safe.
            self._held_by.update(dict.fromkeys(unit.component.needs, unit.name))
            await unit.stop(unit.marks, self._change.hurried)
            unit.set_state(State.LEFT)
            raise
        self._change.report.left += left
        blame = self._held_by.get(unit.name) or (left[0].name if left else None)
        if blame is None:
            self._stack.remove(unit)
            self._change.report.undone.append(unit.name)
            unit.tell("down", "", time.monotonic() - began)
            return
        # What it needs stays recorded too: a retry may need those outputs and services.
        for need in unit.component.needs:
            self._held_by.setdefault(need, blame)
        note = (
            f"{left[0].kind}: {left[0].cause}"
            if left
            else f"owes nothing; its record is kept for {blame}"
        )
        unit.set_state(State.LEFT, note)
        unit.tell("left", note)

    async def _undo(self, unit: Unit) -> list[Leftover]:
        request, entry, hurry = self._change.request, unit.entry, self._change.hurried
        watcher = self._stack.watchers.get(unit.name)
        if watcher:
            await watcher.dismiss()
        unit.set_state(State.STOPPING)
        if watcher or any(step.down for step in unit.component.steps):
            unit.tell("stopping")
        survivors = await watcher.stop(hurry) if watcher else []
        survivors += await self._end_cut_off_attempts(unit)
        left = [_still_running(unit.name, survivors)] if survivors else []
        for position in sorted(entry.phases, reverse=True):
            holder = self._held_by.get(unit.name) or (left[0].name if left else None)
            if leftover := await self._settle(unit, position, None if request.force else holder):
                left.append(leftover)
        if not survivors and (survivors := await unit.stop(unit.marks, hurry)):
            left.append(_still_running(unit.name, survivors))
        return left

    async def _end_cut_off_attempts(self, unit: Unit) -> list[Process]:
        survivors = []
        for position, phase in list(unit.entry.phases.items()):
            if phase in (Phase.UP_RUNNING, Phase.UP_CUT):
                survivors += await unit.stop(unit.up_mark(position), self._change.hurried)
            elif phase in (Phase.DOWN_RUNNING, Phase.DOWN_CUT):
                survivors += await unit.stop(unit.down_mark(position), self._change.hurried)
            if phase is Phase.UP_RUNNING:  # when a supervisor died
                outputs = OutputFile(unit, position)
                outputs.collect(is_cut_off=True)
                unit.runtime.journal.set_phase(unit.entry, position, Phase.UP_CUT)
                outputs.discard()
            elif unit.component.user:
                OutputFile(unit, position).remove()
        return survivors

    async def _settle(self, unit: Unit, position: int, holder: str | None) -> Leftover | None:
        request, entry, journal = self._change.request, unit.entry, unit.runtime.journal
        step, label = unit.component.steps[position], unit.component.step_label(position)
        debt, phase = entry.debt(position), entry.phases[position]
        if request.forget and entry.has_failed_to_undo(position):
            self._change.report.forgotten.append(label)
            journal.set_phase(entry, position, Phase.UNDONE)
            return None
        if debt is Debt.NONE:
            if not holder and phase is not Phase.UNDONE:
                journal.set_phase(entry, position, Phase.UNDONE)
            return None
        if debt is Debt.IN_DOUBT and not (request.force and entry.has_outputs(position)):
            return Leftover(label, "in doubt", why_in_doubt(step, phase, entry.outputs), [])
        if holder:
            return Leftover(label, "held back", f"its `down` waits for that of {holder}", [])
        try:
            await self._run_down(unit, position)
        except Failed as error:
            is_owed = entry.debt(position) is Debt.OWED
            return Leftover(label, "failed" if is_owed else "in doubt", *error.failure[1:])
        return None

    async def _run_down(self, unit: Unit, position: int) -> None:
        try:
            await self.revival.start_what_is_needed_by(unit)
        except Failed as error:
            if not self._change.request.force:
                mark_failed_to_undo(unit, position)
                name, cause, log = error.failure
                why = f"`down` needs {name}, which could not be started again: {cause}"
                raise Failed(unit.name, why, log) from None
        async with self._change.slots:
            await run_down(unit, position, self._change)
