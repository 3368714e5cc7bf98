"""Takes over a stack whose supervisor died or was replaced, or whose host restarted."""

from contextlib import suppress

from revl.core.engine import GaveUp
from revl.core.engine.tasks import TaskGroup
from revl.decisions.record_updates import record_host_restart, record_interruptions
from revl.decisions.service_states import ServiceEvent
from revl.decisions.teardown_order import abandoned
from revl.protocol import Teardown
from revl.state.journal.records import Actual, Phase
from revl.supervisor.operations.teardown import TakeDown
from revl.supervisor.runtime.change import Change, Failed
from revl.supervisor.runtime.stack import LiveStack
from revl.supervisor.runtime.step_result import StepResult


async def adopt(stack: LiveStack, change: Change) -> None:
    """The same processes go on, and no `down` runs but those of a lease or an emit that is gone."""
    stack.journal.prepare_to_undo()
    stack.begin(change)
    if stack.has_host_restarted:
        stack.notice("the host or container restarted")
        await _forget_processes(stack, change)
    else:
        stack.notice(stack.why_orphaned)
        await _take_over_processes(stack)
    async with TaskGroup() as tasks:
        for name, record in stack.records.components.items():
            for position, step in record.steps.items():
                if step.phase in (Phase.UP_RUNNING, Phase.DOWN_RUNNING):
                    result = stack.result(name, position, step.serial, change)
                    tasks.start_soon(_see_to_its_end, result)
    loose = abandoned(stack.records)
    record_interruptions(stack.journal)
    stack.is_orphaned = False
    if stack.journal.try_commit():
        stack.machine.drop_spent_ledgers()
    request = change.request
    if loose and not (isinstance(request, Teardown) and not request.names):
        reasons = dict.fromkeys(loose, "the command that started it has ended")
        await TakeDown(stack, change, dict.fromkeys(loose), reasons=reasons).run()
        if not change.is_teardown:  # a boot tries again, and may replace the debt
            change.result.left.clear()


async def _forget_processes(stack: LiveStack, change: Change) -> None:
    """One commit holds all of this with the new host, so it is never half done."""
    for name, record in stack.records.components.items():
        if record.declaration.run:
            await stack.service(name).ask(ServiceEvent.HOST_RESTARTED, change.hurried)
    record_host_restart(stack.journal, stack.machine.identity)


async def _take_over_processes(stack: LiveStack) -> None:
    components = [stack.component(name) for name in stack.records.components]
    services = {
        one.run_mark: (one.name, one.record.service.identity)
        for one in components
        if one.declaration.run
    }
    await stack.machine.inherit(services, lambda name: stack.component(name).log)
    for name, _ in services.values():
        service = stack.service(name)
        if service.record.actual is not Actual.IDLE:
            service.adopt()


async def _see_to_its_end(step: StepResult) -> None:
    """Its phase then says how it ended, and the request that follows goes by that."""
    with suppress(Failed, GaveUp):
        await step.adopt()
