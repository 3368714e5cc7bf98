"""Says what a request would do, by performing it on a copy of the records with stand-ins."""

from anyio import create_task_group

from revl.core.errors import RevlError
from revl.decisions.actions import Action
from revl.protocol import Request
from revl.state.journal.records import Records
from revl.state.locations.location import Location
from revl.supervisor.operations.requests import perform
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.stand_ins import RehearsedStack


async def rehearse(
    request: Request, location: Location, records: Records, host: str, is_orphaned: bool
) -> list[Action]:
    change = Change(request)
    change.rollback, result = False, change.result
    async with create_task_group() as tasks:
        stack = RehearsedStack(location, records, host, is_orphaned, tasks)
        try:
            await perform(stack, change)
        except RevlError as error:
            result.error = str(error)
    refusals = [(failure.name, failure.cause) for failure in result.failures]
    if result.error and result.left:
        refusals.append((result.left[0].name, result.left[0].cause))
    elif result.error:
        refusals.append(("the stack", result.error))
    return [*stack.transcript.actions, *(Action("refuse", *refusal) for refusal in refusals)]
