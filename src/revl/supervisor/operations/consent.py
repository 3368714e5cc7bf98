"""Refuses a request, before it changes anything, if it would run a `down` without consent."""

from revl.decisions.staleness import matches_manifest
from revl.protocol import Boot, Restart, Start
from revl.state.journal.records import Records, State
from revl.supervisor.operations.requests import admit, perform
from revl.supervisor.operations.teardown import refusal_of
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.stack import LiveStack


async def perform_with_consent(stack: LiveStack, change: Change) -> None:
    """Raises RevlError for a request that is refused."""
    request, records = change.request, stack.records
    await admit(stack, change)
    is_asking = isinstance(request, Boot | Start | Restart)
    if is_asking and not change.consent.is_complete(records) and _may_undo(change, records):
        from revl.supervisor.operations.rehearsal import rehearse

        host = stack.machine.identity
        rehearsal = await rehearse(request, stack.location, records, host, is_orphaned=False)
        if rehearsal.unapproved:
            raise refusal_of(change, rehearsal.unapproved, "nothing was changed")
    await perform(stack, change)


def _may_undo(change: Change, records: Records) -> bool:
    """False for the usual boot of a live stack, which then does not pay for a rehearsal."""
    request = change.request
    if not isinstance(request, Boot):
        return True
    is_repeating = any(request.manifest.components[name].is_on_demand for name in request.names)
    is_settled = all(
        record.state is State.UP and not record.has_work_due
        for record in records.components.values()
    )
    return is_repeating or not (is_settled and matches_manifest(records, request.manifest))
