"""What a boot must undo, and then bring up: the manifest, compared with the journal."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from revl.core.errors import RevlError, UsageError
from revl.decisions.component_diff import Goal, diff_of, has_new_outputs
from revl.decisions.debts import Debt, Fate, Policy, debts_of, fate_of, why_in_doubt
from revl.decisions.edits import match_steps
from revl.decisions.record_updates import steps_lost_with
from revl.decisions.teardown_order import Ties, all_dependants, dependants_of
from revl.manifest.model import Manifest
from revl.manifest.variables.environment import Context, Resolver
from revl.manifest.variables.naming import named_in
from revl.state.journal.journal import Journal
from revl.state.journal.records import ComponentRecord, Owner, Phase, Records, State

TAKEN_ALONG = "it depends on a component that goes down"
NAMED_AGAIN = "it runs each time that it is named"


class BootPlan(NamedTuple):
    undo: dict[str, Collection[int] | None]  # the positions of the steps, or None for all
    reasons: dict[str, str]  # for each of those
    goals: dict[str, Goal]  # of all that this boot concerns, in the manifest's order
    untouched: set[str]  # what a `run` leaves as a boot recorded it
    context: Context  # of the stack as a whole

    @property
    def coming_back(self) -> set[str]:
        """Those that stay on record while they are down."""
        return {name for name, goal in self.goals.items() if not goal.declaration.is_on_demand}


def check_not_emptied(records: Records, manifest: Manifest, owner: Owner) -> None:
    is_up = any(not record.is_emitted for record in records.components.values())
    if is_up and not manifest.components and owner is not Owner.RUN:
        raise UsageError(
            "the manifest has no components, but the stack is up, so nothing was changed. "
            "If you meant to remove them all, run `revl teardown`"
        )


def plan_boot(
    records: Records,
    manifest: Manifest,
    context: Context,
    resolver: Resolver,
    names: Sequence[str],
    owner: Owner,
    repeats: bool = True,
) -> BootPlan:
    """Raises RevlError if a `run` would take down what a boot brought up.

    `repeats` is false when a boot plans again, so that a named task does not run twice.
    """
    live = records.components
    repeated = [n for n in names if repeats and n in live and manifest.components[n].is_on_demand]
    booted = {
        name
        for name, record in live.items()
        if owner is Owner.RUN and record.owner is not Owner.RUN and record.state is not State.LEFT
    }
    goals = {name: Goal(one, context) for name, one in manifest.components.items()}
    untouched = {n for n in booted if n not in goals or live[n].declaration.is_on_demand}
    untouched -= {name for name in repeated if not debts_of(live[name])}
    # A test's own variables must not reach the developer's services.
    updated: dict[int, Context] = {}  # so that equal contexts stay one object

    def with_settings(recorded: Context) -> Context:
        if id(recorded) not in updated:
            present = Context(manifest.settings, recorded.caller)
            updated[id(recorded)] = recorded if present == recorded else present
        return updated[id(recorded)]

    for name in booted & goals.keys():
        if name in untouched:
            goals[name] = Goal(live[name].declaration, live[name].context)
        elif not live[name].declaration.is_on_demand:
            goals[name] = Goal(goals[name].declaration, with_settings(live[name].context))
    if booted and records.facts.context:
        context = with_settings(records.facts.context)
    asked = set(manifest.asked_for(names))
    planner = _Planner(records, goals, resolver, untouched)
    planner.repeat(name for name in repeated if name not in untouched)
    unnamed = [n for n in live if not (names or n in booted or _is_left_alone(live[n], goals))]
    asked.update(n for n in unnamed if n in goals and _is_due_unnamed(live[n], goals[n]))
    while live:
        wanted = {component.name for component in manifest.select(asked)}
        # What goes down comes up again, and what needs a step that runs again is refreshed.
        if not (more := planner.consider([*unnamed, *wanted]) - wanted):
            break
        asked |= more
    chosen = {component.name: goals[component.name] for component in manifest.select(asked)}
    removed = (live[name] for name in live.keys() - goals.keys() - planner.undo.keys())
    _check_no_twin([record for record in removed if not record.is_emitted], chosen, live)
    return BootPlan(planner.undo, planner.reasons, chosen, untouched, context)


def _check_no_twin(
    removed: Sequence[ComponentRecord], goals: Mapping[str, Goal], live: Collection[str]
) -> None:
    """Or the new component's `down` would undo what the old one, which stays up, has made."""
    owed = {one.declaration.steps[n].down: one.name for one in removed for n in debts_of(one)}
    if not owed:
        return
    for name, goal in goals.items():
        for step in goal.declaration.steps:
            if name not in live and step.down in owed:
                raise RevlError(
                    f"{name} has the same `down` as {owed[step.down]}, which is up but has left "
                    "the manifest; run `revl boot` first"
                )


def _is_left_alone(record: ComponentRecord, goals: Mapping[str, Goal]) -> bool:
    """By a boot without names. One whose `autostart` was only just turned off is recorded."""
    if record.name not in goals or record.state is State.LEFT:
        return False
    old, new = record.declaration, goals[record.name].declaration
    return not (old.autostart or new.autostart) and (record.is_up or new.is_on_demand)


def _is_due_unnamed(record: ComponentRecord, goal: Goal) -> bool:
    """Whether a boot without names brings it up to date, whatever its `autostart` says."""
    if goal.declaration.is_on_demand:
        return record.declaration.autostart and record.is_up
    return record.state is not State.LEFT


class _Planner:
    def __init__(
        self, records: Records, goals: dict[str, Goal], resolver: Resolver, untouched: set[str]
    ) -> None:
        self.undo: dict[str, Collection[int] | None] = {}
        self.reasons: dict[str, str] = {}
        self._records = records
        self._goals = goals
        self._resolver = resolver
        self._untouched = untouched
        self._seen = set(untouched)
        self._disturbing: set[str] = set()  # what needs one of these is refreshed
        self._restarting: set[str] = set()  # services
        self._toppling: set[str] = set()  # what is tied to one of these goes down

    def repeat(self, names: Iterable[str]) -> None:
        """Each of these tasks goes down, and then comes up from nothing."""
        for name in names:
            self._seen.add(name)
            self._plan_undo(name, None, NAMED_AGAIN, bool(debts_of(self._records.components[name])))

    def consider(self, names: Collection[str]) -> set[str]:
        """Returns the components that must be part of the boot because of these."""
        live = self._records.components
        for name in names:
            if name in live and name not in self._seen:
                self._seen.add(name)
                self._consider(live[name])
        if self._toppling:
            for name in Ties(self._records, self._needs_that_tie()).above(self._toppling):
                if name in self._untouched and not live[name].is_emitted:
                    raise RevlError(
                        f"{name} would have to go down, and `revl run` undoes nothing that a boot "
                        "brought up; run `revl boot` first"
                    )
                self.undo[name] = None
                self.reasons.setdefault(name, TAKEN_ALONG)
        dependants = dependants_of(self._records) if self._disturbing or self._restarting else {}
        reseeded = steps_lost_with(self._records, self._restarting, dependants)
        affected = [*self._disturbing, *reseeded]
        affected += all_dependants(dependants, affected)
        affected += [name for name in self.undo if live[name].state is not State.LEFT]
        return {
            name
            for name in affected
            if name in self._goals and name not in self._untouched
            if not self._goals[name].declaration.is_on_demand
        }

    def _consider(self, record: ComponentRecord) -> None:
        name = record.name
        if record.state is State.LEFT:
            self._plan_undo(name, None, "unfinished", is_toppling=True)
        elif record.is_emitted:
            return
        elif name not in self._goals:
            self._plan_undo(name, None, "removed", is_toppling=bool(debts_of(record)))
        else:
            diff = diff_of(record, self._goals[name], self._records, self._resolver)
            if diff.undo:
                self._plan_undo(name, diff.undo, diff.reason, runs_a_down(record, diff.undo))
            if diff.restarts_service:
                self._restarting.add(name)
            if has_new_outputs(record):
                self._toppling.add(name)
            if diff.refreshes_dependants or diff.to_run or record.state is State.PENDING:
                self._disturbing.add(name)

    def _plan_undo(
        self, name: str, positions: Collection[int] | None, reason: str, is_toppling: bool
    ) -> None:
        self.undo[name] = None if name in self.undo else positions
        self.reasons[name] = reason
        if is_toppling:
            self._toppling.add(name)

    def _needs_that_tie(self) -> dict[str, tuple[str, ...]]:
        """A deleted need ties no more. One that was replaced may only have been renamed."""
        live = self._records.components
        return {
            name: goal.declaration.needs
            for name, goal in self._goals.items()
            if name in live and name not in self._untouched and live[name].state is not State.LEFT
            if set(goal.declaration.needs) < set(live[name].declaration.needs)
        }


def runs_a_down(record: ComponentRecord, positions: Collection[int]) -> bool:
    steps = record.declaration.steps
    return any(fate_of(steps[n], record.steps[n], False, Policy()) is Fate.DOWN for n in positions)


def correct_downs(journal: Journal, plan: BootPlan) -> None:
    """A `down` that failed is tried again with the text that the manifest now has for it."""
    for name in plan.undo.keys() & plan.goals.keys():
        record, new = journal.records.components[name], plan.goals[name].declaration.steps
        steps = list(record.declaration.steps)
        for position, before in match_steps(steps, new).items():
            done, old, edited = record.steps.get(before), steps[before], new[position]
            if done and done.phase is Phase.DOWN_FAILED and edited.down and edited.up == old.up:
                known = named_in(old.down).union(done.environment.variables)
                if named_in(edited.down) <= known:
                    steps[before] = old._replace(down=edited.down)
        declaration = record.declaration._replace(steps=tuple(steps))
        if declaration != record.declaration:
            journal.declare(record._replace(declaration=declaration), record.steps)


def foreseen_obstacle(
    records: Records, plan: BootPlan, resolver: Resolver
) -> tuple[str, str] | None:
    """A step in doubt that will stop the boot, and why. Then nothing is undone for its sake."""
    for name, positions in plan.undo.items():
        record, goal = records.components[name], plan.goals.get(name)
        debts = debts_of(record) if record.state is not State.LEFT else {}
        for position in (n for n, debt in debts.items() if debt is Debt.IN_DOUBT):
            is_replaceable = goal and diff_of(record, goal, records, resolver).can_skip_undo
            if (positions is None or position in positions) and not is_replaceable:
                why = why_in_doubt(record.declaration.steps[position], record.steps[position])
                return record.declaration.step_label(position), why
    return None


def first_obstacle(records: Records, plan: BootPlan, resolver: Resolver) -> str | None:
    """Once the undoing is over: a component that it left, and that cannot come up as it is."""
    for name in plan.undo:
        if record := records.components.get(name):
            goal = plan.goals.get(name)
            if not (goal and diff_of(record, goal, records, resolver).can_skip_undo):
                return name
    return None
