"""`revl stop`, `start` and `restart`. They use the journal: only a boot reads the manifest."""

from collections.abc import Sequence

from revl.core.errors import RevlError
from revl.decisions.boot_plan import TAKEN_ALONG
from revl.decisions.service_states import ServiceEvent
from revl.decisions.teardown_order import (
    all_dependants,
    among_all_in_order,
    dependants_of,
    going_down,
)
from revl.state.journal.records import Actual, Owner, State
from revl.supervisor.operations.bring_up import BringUp, recorded_manifest
from revl.supervisor.operations.teardown import TakeDown, still_running
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.stack import LiveStack


async def stop(stack: LiveStack, change: Change, names: Sequence[str]) -> None:
    """What needs another goes first."""
    stack.journal.prepare_to_undo()
    stack.begin(change)
    for record in reversed(among_all_in_order(stack.records, names)):
        if change.halted:
            return
        component, began = stack.component(record.name), change.elapsed()
        component.tell("stopping")
        reply = await stack.service(record.name).ask(ServiceEvent.STOP, change.hurried)
        if reply.survivors:
            change.result.left.append(still_running(record.name, reply.survivors))
        if reply.was_killed:
            change.result.killed.append(record.name)
        change.result.stopped.append(record.name)
        component.tell("stopped", "", change.elapsed() - began)


async def start(
    stack: LiveStack, change: Change, names: Sequence[str], event: ServiceEvent
) -> None:
    """A restart gives a service a new process, and takes a task down and up with what needs it."""
    live = stack.records.components
    stack.prepare_to_start()
    stack.begin(change)
    bring_up = BringUp(stack, change, Owner.BOOT, dict.fromkeys(names, event))
    tasks = [
        name for name in names if event is ServiceEvent.RESTART and live[name].is_undone_by_restart
    ]
    cycled = going_down(stack.records, tasks) if tasks else set()
    back = {name for name in cycled if name in names or not live[name].is_one_off}
    if cycled:
        reasons = dict.fromkeys(cycled, TAKEN_ALONG) | dict.fromkeys(tasks, "it is restarted")
        await TakeDown(stack, change, dict.fromkeys(cycled), back, reasons).run_with_consent()
        if change.result.left:
            raise RevlError("nothing was started, because something could not be undone")
        stack.prepare_to_start()
    # Those that an earlier failure left down come up again with the one that they need.
    dependants, chosen = dependants_of(stack.records), [*names, *(cycled & live.keys())]
    chosen += all_dependants(dependants, chosen, lambda name: live[name].state is State.PENDING)
    recorded = recorded_manifest(stack.records, names[0])
    # A running service does not wait for a failed need, which may be waiting for its old process.
    idle = [name for name in chosen if live[name].service.actual is not Actual.RUNNING]
    missing = (one.name for one in (recorded.select(idle) if idle else ()))
    wanted = {*chosen, *(name for name in missing if live[name].state is not State.UP)}
    if not await bring_up.run_recorded(recorded, wanted):
        raise RevlError("something must be undone before it can start; run `revl boot`")
