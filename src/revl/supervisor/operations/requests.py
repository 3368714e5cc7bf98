"""Checks a request, and carries it out."""

from functools import partial

from revl import protocol
from revl.decisions.service_states import ServiceEvent
from revl.decisions.teardown_order import going_down, unleased
from revl.state.journal.records import Owner, State
from revl.supervisor.operations.boot import boot
from revl.supervisor.operations.checks import check_request, meant_by
from revl.supervisor.operations.refresh import refresh
from revl.supervisor.operations.restart import start, stop
from revl.supervisor.operations.teardown import TakeDown
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.stack import LiveStack


async def admit(stack: LiveStack, change: Change) -> None:
    """Checks the request, and adopts an orphaned stack for it. Raises RevlError."""
    stack.take_up(change.request)
    check_request(change.request, stack.records, stack.location)
    if stack.is_orphaned:
        from revl.supervisor.operations.adopt import adopt

        await adopt(stack, change)
        check_request(change.request, stack.records, stack.location)


async def perform(stack: LiveStack, change: Change) -> None:
    """For a request that was admitted. Raises RevlError."""
    live = stack.records.components
    were_up = [name for name, record in live.items() if record.state is State.UP]
    try:
        if not change.cancelled:
            await _dispatch(stack, change)
    finally:
        pending = (name for name in were_up if name in live and live[name].state is State.PENDING)
        change.result.lost = list(pending)
        # Once for the change, as it reads every entry.
        for root, limit in change.caches_to_trim.items():
            from revl.state.cache.entries import Cache

            await stack.machine.in_thread(partial(Cache(root).trim, limit))


async def _dispatch(stack: LiveStack, change: Change) -> None:
    match request := change.request:
        case protocol.Boot():
            await boot(stack, change, request)
        case protocol.Emit():
            from revl.supervisor.operations.emit import emit

            await emit(stack, change, request)
        case protocol.Save() | protocol.Restore() | protocol.Reset() | protocol.Delete():
            from revl.supervisor.operations.data import change_data

            await change_data(stack, change, request)
        case protocol.Stop():
            await stop(stack, change, meant_by(request, stack.records))
        case protocol.Start():
            await start(stack, change, meant_by(request, stack.records), ServiceEvent.START)
        case protocol.Restart():
            await start(stack, change, meant_by(request, stack.records), ServiceEvent.RESTART)
        case protocol.Refresh():
            await refresh(stack, change, request.names)
        case protocol.Teardown():
            names = going_down(stack.records, request.names)
            if names or stack.has_processes or stack.records.facts.is_changing:
                stack.begin(change)
                along = names.difference(request.names or names)
                reasons = dict.fromkeys(along, "it goes down with a named component")
                await TakeDown(stack, change, dict.fromkeys(names), reasons=reasons).run()
        case protocol.Release():
            # What the adoption could not undo just now is not tried a second time.
            names = set() if change.result.left else unleased(stack.records, stack.leases)
            if Owner.RUN in stack.leases and unleased(stack.records, ()):
                stack.notice("a `revl run` is using the stack, and takes it down when it ends")
            if names or (stack.has_processes and not stack.records.components):
                stack.begin(change)
                await TakeDown(stack, change, dict.fromkeys(names)).run()
