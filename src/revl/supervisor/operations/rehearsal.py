"""Says what a request would do, by performing it on a copy of the records with stand-ins."""

from typing import NamedTuple

from revl.core.engine.tasks import TaskGroup
from revl.core.errors import RevlError
from revl.decisions.actions import Action, further_downs
from revl.decisions.consent import Down
from revl.protocol import Request, Result
from revl.state.journal.records import Records
from revl.state.locations.location import Location
from revl.supervisor.operations.requests import admit, perform
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.stand_ins import RehearsedStack


class Rehearsal(NamedTuple):
    actions: list[Action]
    unapproved: list[Down]


async def rehearse(
    request: Request, location: Location, records: Records, host: str, is_orphaned: bool
) -> Rehearsal:
    """An edited step may give a new output, so it is rehearsed both ways."""

    async def attempt(are_outputs_new: bool) -> tuple[Result, RehearsedStack]:
        change = Change(request)
        change.rollback = False
        async with TaskGroup() as tasks:
            stack = RehearsedStack(location, records, host, is_orphaned, tasks)
            stack.are_outputs_new = are_outputs_new
            try:
                await admit(stack, change)
                await perform(stack, change)
            except RevlError as error:
                change.result.error = str(error)
        return change.result, stack

    result, stack = await attempt(are_outputs_new=False)
    actions, unapproved = stack.transcript.actions, result.unapproved
    if stack.outputs_made_anew:
        other_result, other = await attempt(are_outputs_new=True)
        condition = f"if {' or '.join(stack.outputs_made_anew)} gets a new value"
        actions += further_downs(actions, other.transcript.actions, condition)
        certain = {down.key for down in unapproved}
        possible = (down for down in other_result.unapproved if down.key not in certain)
        unapproved += [down._replace(reason=condition) for down in possible]
    return Rehearsal([*actions, *_refusals(result)], unapproved)


def _refusals(result: Result) -> list[Action]:
    refusals = [Action("refuse", failure.name, failure.cause) for failure in result.failures]
    if result.error and result.left:
        refusals.append(Action("refuse", result.left[0].name, result.left[0].cause))
    elif result.error:
        refusals.append(Action("refuse", "the stack", result.error))
    return refusals
