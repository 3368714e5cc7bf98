"""What each decision does to the records."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from revl.core.planner import plan_list
from revl.decisions.component_diff import ComponentDiff, Goal, is_done, is_refreshable
from revl.decisions.debts import can_run_in_place, debts_of
from revl.decisions.teardown_order import all_dependants
from revl.manifest.model import NO_VARIABLES
from revl.state.journal.journal import Journal
from revl.state.journal.records import (
    Actual,
    ComponentRecord,
    Phase,
    Records,
    ServiceRecord,
    State,
    Wanted,
)

RESTARTED_HOST = "the host restarted"


def record_diff(
    journal: Journal, goal: Goal, diff: ComponentDiff, dependants: Mapping[str, Sequence[str]]
) -> None:
    """All that is due goes into the journal with the declaration, so that a kill loses none."""
    name = goal.declaration.name
    record = journal.records.components[name]
    service = record.service if goal.declaration.run else ServiceRecord()
    record = record._replace(
        declaration=goal.declaration,
        context=goal.context,
        stale=diff.stale,
        is_refresh_due=False,
        service=service._replace(is_due=service.is_due or diff.restarts_service),
    )
    journal.declare(record, diff.steps)
    if diff.refreshes_dependants:
        record_refresh(journal, dependants.get(name, ()))
    if diff.restarts_service and service.wanted is Wanted.UP:
        for other, positions in steps_lost_with(journal.records, [name], dependants).items():
            for position in positions:
                journal.update_step(other, position, is_due=True, is_lost=True)


def steps_lost_with(
    records: Records, services: Iterable[str], dependants: Mapping[str, Sequence[str]]
) -> dict[str, list[int]]:
    """Their dependants' steps that are safe to repeat, and whose result may have been in memory."""
    lost, live = {}, records.components
    for name in all_dependants(dependants, services, lambda name: name in live):
        record, steps = live[name], live[name].declaration.steps
        positions = [
            n
            for n, done in record.steps.items()
            if is_done(steps[n], done) and is_refreshable(steps[n]) and not steps[n].creates
        ]
        if positions and not record.is_one_off:
            lost[name] = positions
    return lost


def record_outdated(
    journal: Journal, name: str, position: int, cause: str, dependants: Mapping[str, Sequence[str]]
) -> bool:
    """For a step that is done, once its inputs were read. Tells whether its `up` is to run again.

    One that owes a `down` and is not idempotent is only marked, as just a restart may undo it.
    """
    record = journal.records.components[name]
    steps, done = record.declaration.steps, record.steps[position]
    is_kept = not can_run_in_place(steps[position], done)
    if done.is_outdated != bool(cause and is_kept):
        journal.update_step(name, position, is_outdated=not done.is_outdated)
    if is_kept or not cause:
        return False
    plan = plan_list([step.item for step in steps])
    for later in plan.with_later([position]) & record.steps.keys():
        if later == position or is_refreshable(steps[later]):
            journal.update_step(name, later, is_due=True)
    if record.declaration.run and not steps[position].role:
        journal.update_service(name, is_due=True)
    record_refresh(journal, dependants.get(name, ()))
    return True


def record_refresh(journal: Journal, names: Sequence[str]) -> None:
    components = journal.records.components
    for other in names:
        if other in components and components[other].state is not State.PENDING:
            journal.update(other, is_refresh_due=not components[other].is_one_off)


def record_taken_down(journal: Journal, name: str) -> None:
    """For a component that the change will bring up again, so its declaration stays."""
    record = journal.records.components[name]
    service = ServiceRecord(Wanted.STOPPED if record.is_stopped else Wanted.DOWN, Actual.IDLE)
    blank = record._replace(state=State.PENDING, note="", stale="", is_refresh_due=False)
    journal.declare(blank._replace(completed=None, service=service), {})


def drop_need(journal: Journal, need: str, dependants: Sequence[str]) -> None:
    """For a component that is gone, while some that needed it stay and are yet to be refreshed."""
    for record in filter(None, map(journal.records.components.get, dependants)):
        needs = tuple(other for other in record.declaration.needs if other != need)
        declaration = record.declaration._replace(needs=needs)
        if need in declaration.needed_replicas or record.declaration.is_on_demand:
            journal.declare(record._replace(declaration=declaration), record.steps)
            continue
        steps = dict(record.steps)
        for position, step in record.steps.items():
            if is_refreshable(declaration.steps[position]):
                steps[position] = step._replace(is_due=True)
        service = record.service._replace(is_due=bool(declaration.run))
        journal.declare(record._replace(declaration=declaration, service=service), steps)


def accept_new_outputs(journal: Journal, names: Collection[str]) -> None:
    """Once nothing that had the old ones is up."""
    for name in names:
        for position, step in list(journal.records.components[name].steps.items()):
            if step.replaced_outputs and step.phase is Phase.UP_DONE and not step.is_due:
                journal.update_step(name, position, replaced_outputs=NO_VARIABLES)


def record_host_restart(journal: Journal, host: str) -> None:
    """A volatile step owes nothing now, and it and each idempotent one must run again."""
    for name, record in list(journal.records.components.items()):
        component = record.declaration
        for position in list(record.steps):
            step = component.steps[position]
            if step.volatile:
                journal.update_step(name, position, phase=Phase.UNDONE, is_due=False)
            elif (step.idempotent or step.role == "setup") and not record.is_one_off:
                journal.update_step(name, position, is_due=True)
        # Those numbers mean other processes now.
        journal.update_service(name, pid=None, pid_started=None, attempt="")
        if record.state is State.UP and not record.is_one_off:
            journal.update(name, state=State.FAILED, note=RESTARTED_HOST)
    journal.set_facts(host=host)


def record_interruptions(journal: Journal) -> None:
    """For the components that a killed supervisor was bringing up or taking down."""
    for name, record in list(journal.records.components.items()):
        if record.state is State.STOPPING:
            journal.update(name, state=State.LEFT, note="its supervisor died")
        elif record.state is State.STARTING:
            journal.update(name, state=State.FAILED, note="its supervisor died before it was up")


def holds_nothing(record: ComponentRecord) -> bool:
    """Whether none of its steps is done or owes anything."""
    is_any_up = any(step.phase is Phase.UP_DONE for step in record.steps.values())
    return not (is_any_up or debts_of(record))
