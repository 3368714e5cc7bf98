"""Runs a plan of components, checks that they are really up, and rolls back if they are not."""

import time
from collections.abc import Callable, Collection, Mapping

from revl.core.engine import run
from revl.core.engine.flags import first
from revl.core.engine.tasks import TaskGroup
from revl.core.planner import CycleError, Plan
from revl.decisions.component_diff import Goal
from revl.decisions.precedents import Precedents
from revl.decisions.record_updates import holds_nothing, record_taken_down
from revl.decisions.service_states import ServiceEvent
from revl.decisions.teardown_order import among_all_in_order, dependants_of, free_to_go
from revl.manifest.model import Manifest
from revl.protocol import Event, Failure
from revl.state.journal.records import Actual, Owner, Phase, Records, State, Wanted
from revl.state.timings import Timing, Timings
from revl.supervisor.operations.activation import Activation, MustUndoFirst
from revl.supervisor.operations.teardown import TakeDown
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.stack import LiveStack


def recorded_manifest(records: Records, name: str) -> Manifest:
    """The live components as the journal has them, with the settings of this one."""
    live = among_all_in_order(records, records.components)
    settings = records.components[name].context.settings
    manifest = Manifest(settings, {one.name: one.declaration for one in live})
    try:
        manifest.plan(())
    except CycleError:  # the records are from different edits of the file
        return Manifest(settings, {one.name: one.declaration._replace(after=()) for one in live})
    return manifest


class BringUp:
    """Made before the change undoes anything, so that it knows what was up before."""

    def __init__(
        self, stack: LiveStack, change: Change, owner: Owner, asked: Mapping[str, ServiceEvent]
    ) -> None:
        """`asked` has what the user asked of some services by name."""
        self._stack = stack
        self._change = change
        self._owner = owner
        self._asked = asked
        self._before = {
            name: one.state
            for name, one in stack.records.components.items()
            if not one.declaration.is_on_demand  # whose every run is a first one
        }
        self._names: dict[str, None] = {}
        self._finished: set[str] = set()
        self._edited: set[str] = set()
        self._unshown: set[str] = set()
        self._inserted: dict[str, frozenset[int]] = {}
        self._timings: dict[str, Timing] = {}
        self._errors: list[Exception] = []

    async def run(
        self,
        goals: Mapping[str, Goal],
        plan: Plan,
        only: Collection[str] = (),
        has_work: Callable[[str], bool] | None = None,
    ) -> bool:
        """False means that something must be undone first, and the rest then run again.

        With `only`, the other components of the plan just pass its order on. So does one that
        `has_work` denies when its turn comes.
        """
        stack, change, ordered = self._stack, self._change, list(goals.values())
        live = stack.records.components
        change.dependants = dependants_of(stack.records)
        self._names = dict.fromkeys(name for name in goals if name in (only or goals))
        is_complete = True
        stack.tell_plan(list(goals), plan)
        for name in self._names:
            if goals[name].declaration.only_names_replicas:
                self._unshown.add(name)
            elif name not in self._timings and not (name in live and live[name].is_up):
                stack.tell(Event(name, "waiting"))

        async def act(number: int) -> None:
            nonlocal is_complete
            name = ordered[number].declaration.name
            if name not in self._names or (has_work and not has_work(name)):
                return
            try:
                await self._activate(Activation(stack, change, ordered[number]))
            except MustUndoFirst:
                is_complete = False
                raise

        stack.on_service_failed.append(self._on_service_failed)
        try:
            limit = 1 if stack.transcript else None  # so that a dry run lists them in order
            outcome = await run(plan, act, TaskGroup, limit=limit, stopped=change.halted.__bool__)
            self._errors += outcome.failures.values()
            await self._check_services()
        finally:
            stack.on_service_failed.remove(self._on_service_failed)
        return is_complete or bool(change.halted or self._errors)

    async def run_recorded(
        self,
        recorded: Manifest,
        names: Collection[str],
        has_work: Callable[[str], bool] | None = None,
        edited: Mapping[str, Goal] | None = None,
    ) -> bool:
        """Runs these as the journal has them, unless they are `edited`, and concludes."""
        live, needed = self._stack.records.components, recorded.select(names)
        goals = {one.name: Goal(one, live[one.name].context) for one in needed}
        goals |= {name: goal for name, goal in (edited or {}).items() if name in goals}
        self._change.precedents = Precedents(recorded)
        is_complete = await self.run(goals, recorded.plan(needed), names, has_work)
        await self.conclude()
        return is_complete

    async def conclude(self) -> None:
        """Roll back after a failure, and say what became of each component."""
        change, result, live = self._change, self._change.result, self._stack.records.components
        ran = [name for name, timing in self._timings.items() if timing.outcome == "up"]
        # A server can fail before it has begun, as when its program is missing.
        passed = {*self._timings, *self._unshown, *self._failed}
        idle = [name for name in self._names if name not in passed]
        result.started = [name for name in ran if name not in self._unshown]
        result.skipped = [
            n for n in idle if n not in self._finished and not (n in live and live[n].is_up)
        ]
        result.stopped = [name for name in self._names if name in live and live[name].is_stopped]
        result.recorded = [name for name in idle if name in self._edited]
        others = {*result.skipped, *result.stopped, *result.recorded}
        result.unchanged = [name for name in idle if name not in others]
        result.outputs = self._stack.records.outputs()  # before a rollback erases them
        if (self._errors or change.halted) and change.rollback:
            await self._roll_back()
        for error in self._errors:
            raise error

    def timings(self, plan: Plan) -> Timings | None:
        """None if nothing was run."""
        outcomes = dict.fromkeys(self._change.result.skipped, "skipped")
        outcomes |= dict.fromkeys(self._failed, "failed")
        components = [
            self._timings.get(name) or Timing(name, outcomes.get(name, "unchanged"), 0.0, 0.0, ())
            for name in self._names
        ]
        began = time.time() - self._change.elapsed()
        return Timings(began, components, plan.waits) if self._timings else None

    @property
    def _failed(self) -> set[str]:
        return {failure.name for failure in self._change.result.failures} - self._finished

    async def _activate(self, activation: Activation) -> None:
        change, component, outcome = self._change, activation.component, ""
        name = component.name
        if name not in self._stack.records.components:
            activation.create(self._owner)
        try:
            await activation.run(None if name in self._finished else self._asked.get(name))
            self._finished.add(name)
            outcome = "up"
        finally:
            if activation.is_edited:
                self._edited.add(name)
            if activation.inserted:
                self._inserted[name] = activation.inserted
            if component.began is not None:
                failed = (one.name for one in change.result.failures)
                is_blamed = any(one == name or one.startswith(f"{name}[") for one in failed)
                outcome = outcome or ("failed" if is_blamed else "cancelled")
                start, end = component.began - change.began, change.elapsed()
                notes = "; ".join(component.notes)
                self._timings[name] = Timing(name, outcome, start, end, component.spans, notes)

    def _on_service_failed(self, failure: Failure) -> None:
        if failure.name in self._finished:
            self._change.fail(failure)

    async def _check_services(self) -> None:
        """Fail the change unless each service that should be running still is."""
        stack, change = self._stack, self._change
        records = (stack.records.components[name] for name in self._names if name in self._finished)
        services = {
            one.name: stack.service(one.name)
            for one in records
            if one.declaration.run and not one.is_stopped
        }
        if wait := max((service.unproven_for for service in services.values()), default=0.0):
            await first(change.halted, timeout=wait)
        if change.halted:
            return
        for name, service in services.items():
            if not service.is_running:
                if service.record.actual is Actual.RUNNING:  # its exit is about to be noticed
                    await service.ask(ServiceEvent.RESUME, change.hurried, change.cancelled)
                change.fail(service.failure or Failure(name, "it is not running", []))

    async def _roll_back(self) -> None:
        """Only what this change first brought up, and that nothing from before now relies on."""
        stack, change, live = self._stack, self._change, self._stack.records.components
        were_down = (None, State.LEFT, State.PENDING)
        new = {n for n in self._timings if n in live and self._before.get(n) in were_down}
        undo: dict[str, Collection[int] | None] = dict.fromkeys(free_to_go(stack.records, new))
        unfinished = [n for n in self._timings if n in live and n not in {*undo, *self._finished}]
        for name in unfinished:
            record = live[name]
            was_never_up = record.service.wanted in (Wanted.DOWN, Wanted.FIRST_START)
            if record.declaration.run and was_never_up:
                await stack.service(name).ask(ServiceEvent.TAKE_DOWN, change.hurried)
            inserted = self._inserted.get(name, frozenset()) & record.steps.keys()
            if inserted:
                undo[name] = {n for n in inserted if record.steps[n].phase is not Phase.UNDONE}
        if undo:
            pending = [name for name in undo if self._before.get(name) is State.PENDING]
            coming_back = [name for name in pending if undo[name] is None]
            await TakeDown(stack, change, undo, coming_back).run()
        for name in unfinished:
            is_redone = name in change.result.undone and name not in undo
            is_failed = is_redone and live[name].state is State.FAILED
            if is_failed and holds_nothing(live[name]):
                component = stack.component(name)
                if not await component.end(component.marks, change.hurried):
                    record_taken_down(stack.journal, name)
