"""Runs a component's steps, overlapped where their declarations allow."""

from revl.engine import GaveUp, OnFailure, run
from revl.host.capture import Sink
from revl.journal.debts import Phase
from revl.lifecycle.change import Change, Failed
from revl.lifecycle.ordered_output import OrderedOutput
from revl.lifecycle.steps import run_up
from revl.lifecycle.unit import Unit
from revl.planner import plan_list


async def run_steps(unit: Unit, change: Change, echo: Sink | None = None) -> None:
    """Raises the first failure in list order, or GaveUp if the change halted before the end."""
    steps, keep_going = unit.component.steps, change.request.keep_going
    if len(steps) == 1 and not (echo or keep_going):
        async with change.slots:
            if change.halted:
                raise GaveUp
            await _run_unless_done(unit, 0, change, unit.log.write)
        unit.log.end_line()
        return

    output = OrderedOutput(unit.log, unit.runtime.scratch, echo)
    failures: dict[int, Failed] = {}

    async def act(position: int) -> None:
        async with change.slots:
            # The steps before a failed one still run, as they would have in sequence.
            is_before_failure = failures and position < min(failures)
            if change.cancelled or (change.halted and not is_before_failure):
                raise GaveUp
            try:
                await _run_unless_done(unit, position, change, output.sink_for(position))
            except Failed as failure:
                failures[position] = failure
                if not keep_going:
                    change.halt()
                    raise
        output.finish(position)

    plan = plan_list([step.item for step in steps], keep_going)
    outcome = await run(plan, act, OnFailure.FINISH_EARLIER, change.request.jobs)
    output.close(len(steps))
    if keep_going:
        change.report.failures += [failures[position].failure for position in sorted(failures)]
    if outcome.failures:
        raise outcome.failures[min(outcome.failures)]
    if len(outcome.completed) < len(steps):
        raise GaveUp


async def _run_unless_done(unit: Unit, position: int, change: Change, sink: Sink) -> None:
    unit.begin()
    step = unit.component.steps[position]
    # A component that a teardown left is resumed. Its done steps stand, but the processes that
    # they started do not, so those that are free to repeat are repeated.
    is_free_to_repeat = step.idempotent and not step.down and not step.outputs
    is_done = unit.entry.phases.get(position) is Phase.UP_DONE and unit.entry.has_outputs(position)
    if is_free_to_repeat or not is_done:
        await run_up(unit, position, change, sink)
