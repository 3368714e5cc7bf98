"""Runs a plan of components, checks that it is really up, and rolls it back if it is not."""

import time
from collections.abc import Callable, Collection, Sequence

from revl.control.messages import Event, Failure
from revl.control.timings import Timing, Timings
from revl.engine import GaveUp, run
from revl.host.waiting import first, now
from revl.journal.records import ACTIVATED, State
from revl.lifecycle.activation import activate, restart_in_place
from revl.lifecycle.change import Change, Failed
from revl.lifecycle.ordering import going_down
from revl.lifecycle.service import TIME_TO_DIE
from revl.lifecycle.stack import Stack
from revl.lifecycle.teardown import take_down
from revl.lifecycle.unit import Unit
from revl.manifest.model import Component
from revl.planner import Plan


def is_up(stack: Stack, name: str) -> bool:
    unit, watcher = stack.units.get(name), stack.watchers.get(name)
    is_running = watcher is None or watcher.service.is_running
    return bool(unit and unit.entry.state is State.UP and is_running)


async def check_services(stack: Stack, change: Change, names: Collection[str]) -> None:
    """Fail the change unless each of these that is a service still lives."""
    watchers = [watcher for name, watcher in stack.watchers.items() if name in names]
    unprobed = [w.service.spawned for w in watchers if not w.unit.component.ready]
    if unprobed and max(unprobed) + TIME_TO_DIE > now():
        await first(change.halted, timeout=max(unprobed) + TIME_TO_DIE - now())
    for watcher in watchers if not change.halted else ():
        unit, service = watcher.unit, watcher.service
        if unit.entry.state is not State.UP and watcher.failure:
            change.fail(watcher.failure)
        elif service.child and not service.is_running:
            change.fail(Failure(unit.name, service.ending, service.last_lines()))


class Startup:
    def __init__(
        self,
        stack: Stack,
        change: Change,
        components: Sequence[Component],
        context_of: Callable[[str], int],
        kept: Collection[str],
    ) -> None:
        self._stack = stack
        self._change = change
        self._components = components
        self._context_of = context_of
        self._kept = kept
        self._due = {c.name: None for c in components if not is_up(stack, c.name)}
        self._new: list[Unit] = []
        self._timings: dict[str, Timing] = {}

    async def run(self, plan: Plan) -> Timings:
        stack, change, report = self._stack, self._change, self._change.report
        names = {component.name: None for component in self._components}
        for name in self._due:
            stack.runtime.tell(Event(name, "waiting"))

        def on_service_failed(failure: Failure) -> None:
            if failure.name in names:
                change.fail(failure)

        stack.runtime.on_service_failed.append(on_service_failed)
        outcome = await run(plan, self._bring_up, stopped=change.halted.__bool__)
        await check_services(stack, change, names)
        stack.runtime.on_service_failed.remove(on_service_failed)
        report.unchanged = [name for name in names if name not in self._due]
        report.skipped = [name for name in self._due if name not in self._timings]
        errors = list(outcome.failures.values())
        if (errors or change.halted) and change.request.rollback:
            report.outputs = stack.records.outputs()  # which the rollback erases
            mine = [unit.name for unit in self._new if unit.name in stack.records.entries]
            if mine:
                await take_down(stack, change, going_down(stack.records, mine))
        for error in errors:
            raise error
        began = time.time() - change.elapsed()
        return Timings(began, [self._timing_of(name) for name in names], plan.waits)

    async def _bring_up(self, number: int) -> None:
        stack, change, component = self._stack, self._change, self._components[number]
        if component.name not in self._due:
            return
        unit, outcome = stack.units.get(component.name), ""
        try:
            if unit and unit.entry.state in ACTIVATED:
                await restart_in_place(stack.watchers[unit.name], change)
            else:
                unit = stack.new_unit(component, self._context_of(component.name))
                unit.entry.is_kept = component.name in self._kept
                self._new.append(unit)
                await activate(stack, unit, change)
            change.report.started.append(unit.name)
            outcome = "up"
        except Failed as error:
            change.fail(error.failure)
            raise GaveUp from None
        finally:
            if unit and unit.began is not None:
                is_blamed = any(f.cause == unit.entry.note for f in change.report.failures)
                outcome = outcome or ("failed" if is_blamed else "cancelled")
                start = unit.began - change.began
                timing = Timing(unit.name, outcome, start, change.elapsed(), unit.spans)
                self._timings[unit.name] = timing

    def _timing_of(self, name: str) -> Timing:
        idle = "skipped" if name in self._due else "unchanged"
        return self._timings.get(name) or Timing(name, idle, 0.0, 0.0, ())
