"""Plans for a list, which is ordered until the declarations free it."""

from collections.abc import Sequence
from typing import NamedTuple

from revl.core.planner.capability import Use, first_conflict
from revl.core.planner.conflicts import ConflictIndex, Waits, join
from revl.core.planner.plan import Plan


class Item(NamedTuple):
    uses: Sequence[Use] | None = None  # None is undeclared
    is_undoable: bool = False  # idempotent, and with a compensation
    has_outputs: bool = False
    runs_alone: bool = False


def why_not_taken_back(items: Sequence[Item], lasting: set[Use] | None = None) -> list[str | None]:
    """For each item, why it may not start on a bet that the earlier ones will succeed.

    `lasting` gathers the commuting uses that stay, as undoing a later one could undo them too.
    A list that is planned in parts passes the same set for each.
    """
    reasons: list[str | None] = []
    lasting = set() if lasting is None else lasting
    for uses, is_undoable, has_outputs, _ in items:
        reason = None
        if uses is None:
            reason = "it is undeclared"
        elif has_outputs:
            reason = "it has outputs"
        elif not is_undoable and any(use.mode != "reads" for use in uses):
            reason = "it makes a change, and is not both idempotent and undoable"
        elif lasting and not lasting.isdisjoint(uses):
            reason = "it commutes with an earlier change that cannot be taken back"
        if reason and uses:
            lasting.update(use for use in uses if use.mode == "commutes")
        reasons.append(reason)
    return reasons


def plan_list(items: Sequence[Item], keep_going: bool = False) -> Plan:
    """With `keep_going` every item runs whatever fails, so an early start is no bet."""
    waits: Waits = [()] * len(items)
    cannot_bet = [None] * len(items) if keep_going else why_not_taken_back(items)
    index = ConflictIndex(waits)
    all_earlier: list[int] = []  # waiting for these is waiting for every item so far
    barriers: list[int] = []  # every later item waits for these
    for number, (uses, _, has_outputs, runs_alone) in enumerate(items):
        if runs_alone:
            uses = None
        conflicts = index.add(number, uses) if uses else ()
        waits_for_all = uses is None or cannot_bet[number]
        if waits_for_all:
            waits[number], all_earlier = all_earlier, []
        elif barriers:
            waits[number] = tuple(dict.fromkeys((join(waits, barriers), *conflicts)))
        elif conflicts:
            waits[number] = tuple(dict.fromkeys(conflicts))
        all_earlier.append(number)
        if uses is None or has_outputs:
            barriers = [number]  # it waits for the barriers before it
        if uses is None:
            index = ConflictIndex(waits)
    return Plan(len(items), waits, range(len(items)))


def why_item_waits(later: Item, earlier: Item, cannot_bet: str | None) -> str:
    if later.uses is None:
        return "it does not say what it reads or writes"
    if earlier.uses is None:
        return "which does not say what it reads or writes"
    if pair := first_conflict(later.uses, earlier.uses):
        return f"{pair[0]} conflicts with {pair[1]}"
    if earlier.has_outputs:
        return "which has outputs"
    return f"cannot be taken back: {cannot_bet}"
