"""After a watched file has changed: runs steps again in place, and refreshes what needs them.

It goes by the journal and not by the manifest, and never undoes anything.
"""

from collections.abc import Collection, Sequence

from revl.decisions.teardown_order import all_dependants, dependants_of
from revl.manifest.model import Manifest
from revl.protocol import Refresh
from revl.state.journal.records import ComponentRecord, Owner, State
from revl.supervisor.operations.bring_up import BringUp, recorded_manifest
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.stack import LiveStack


class Refreshing(Change):
    def __init__(self, request: Refresh) -> None:
        super().__init__(request)
        self.rollback, self.reads_inputs = False, True

    def halt(self) -> None:
        """A failure holds up only what needs the failed component."""


async def refresh(stack: LiveStack, change: Change, names: Sequence[str]) -> None:
    live = stack.records.components
    records = [live[name] for name in names if name in live and live[name].follows_files]
    due = await stack.machine.in_thread(lambda: [one.name for one in records if _is_due(one)])
    if not due or change.cancelled:
        return
    stack.prepare_to_start()
    stack.begin(change)
    recorded = recorded_manifest(stack.records, due[0])
    above = all_dependants(dependants_of(stack.records), due, lambda name: live[name].follows_files)
    # A failure also holds up what merely comes after it, which then has another round.
    unreached = {*due, *above}
    while unreached and not change.cancelled:
        unreached = await _round(stack, change, recorded, unreached, due)
    for failure in change.result.failures:
        name = failure.name if failure.name in live else failure.name.rpartition("[")[0]
        if name in live and live[name].service.note != failure.cause:  # a crash is logged already
            stack.component(name).log.note(f"{failure.name} failed: {failure.cause}")


def _is_due(record: ComponentRecord) -> bool:
    from revl.supervisor.runtime.edited_inputs import first_edited

    is_marked = record.state is State.FAILED or record.is_outdated or record.has_work_due
    return is_marked or bool(first_edited(record))


async def _round(
    stack: LiveStack, change: Change, recorded: Manifest, names: set[str], due: Collection[str]
) -> set[str]:
    """Returns those whose turn did not come."""
    live, unreached = stack.records.components, set(names)

    def has_work(name: str) -> bool:
        unreached.discard(name)
        if not (name in due or live[name].has_work_due):
            return False
        needs = (one.name for one in recorded.select([name]) if one.name != name)
        missing = next((need for need in needs if live[need].state is not State.UP), None)
        if missing and name in due:
            stack.component(name).log.note(f"it does not run again until {missing} is up")
        return not missing

    if not await BringUp(stack, change, Owner.BOOT, {}).run_recorded(recorded, names, has_work):
        change.result.error = "something must be undone first, which a watch never does"
        change.result.error += "; run `revl boot`"
    return unreached
