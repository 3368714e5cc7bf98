"""Runs the steps of a component that are not done, overlapped where their declarations allow."""

from revl.core.engine import GaveUp, OnFailure, run
from revl.core.engine.tasks import TaskGroup
from revl.core.planner import plan_list
from revl.decisions.component_diff import is_done
from revl.host.output.capture import Sink
from revl.supervisor.runtime.change import Change, Failed
from revl.supervisor.runtime.ordered_output import OrderedOutput
from revl.supervisor.runtime.stack import LiveStack


async def run_steps(
    stack: LiveStack, name: str, change: Change, reason: str = "", echo: Sink | None = None
) -> None:
    """Raises the first failure in list order, or GaveUp if the change halted before the end."""
    component = stack.component(name)
    steps, keep_going = component.declaration.steps, change.keep_going
    serials = component.journal.new_serials(len(steps))  # in list order, however they overlap

    async def obtain(position: int, sink: Sink) -> None:
        step, serial = steps[position], serials[position]
        if step.inputs or step.creates:
            await stack.result(name, position, serial, change).obtain(sink, reason)
        elif not is_done(step, component.record.steps.get(position)):
            component.begin(reason)
            await stack.step(name, position, change).up(serial, sink)

    if len(steps) == 1 and not (echo or keep_going):
        async with change.slots:
            if change.halted:
                raise GaveUp
            await obtain(0, component.log.write)
        component.log.end_own_line()
        return

    output = OrderedOutput(component.log, component.stack.location.scratch, echo)
    failures: dict[int, Failed] = {}

    async def act(position: int) -> None:
        async with change.slots:
            # The steps before a failed one still run, as they would have in sequence.
            is_before_failure = failures and position < min(failures)
            if change.cancelled or (change.halted and not is_before_failure):
                raise GaveUp
            try:
                await obtain(position, output.sink_for(position))
            except Failed as failure:
                failures[position] = failure
                if not keep_going:
                    change.halt()
                    raise
        output.finish(position)

    plan = plan_list([step.item for step in steps], keep_going)
    outcome = await run(
        plan, act, TaskGroup, OnFailure.FINISH_EARLIER, 1 if stack.transcript else change.jobs
    )
    output.close(len(steps))
    if keep_going:
        change.result.failures += [failures[position].failure for position in sorted(failures)]
    if outcome.failures:
        raise outcome.failures[min(outcome.failures)]
    if len(outcome.completed) < len(steps):
        raise GaveUp
