"""The order in which components go down, and what each takes along. Pure."""

from collections.abc import Collection, Iterable, Sequence

from revl.journal.records import Entry, Records
from revl.manifest.model import graph_of
from revl.planner import Node, Plan, canonical_order, plan_graph, plan_reversal, plan_sequence


def in_completion_order(entries: Iterable[Entry]) -> list[Entry]:
    """Those that never completed are last, and each comes after what it needs."""
    ranked = sorted(entries, key=lambda e: (e.completed is None, e.completed, e.number))
    needs = [node.needs for node in graph_of([entry.component for entry in ranked])]
    return [ranked[number] for number in canonical_order(needs)]


def plan_teardown(entries: Sequence[Entry], parallel: bool) -> Plan:
    """For entries that are in completion order."""
    order = range(len(entries))
    if not parallel:
        return plan_reversal(plan_sequence(order))
    return plan_reversal(plan_graph(graph_of([entry.component for entry in entries]), order))


class Ties:
    """A component is tied to all that needs it, and to later ones whose `down`s conflict."""

    def __init__(self, records: Records) -> None:
        entries = in_completion_order(records.entries.values())
        components = [entry.component for entry in entries]
        nodes = [
            Node(node.needs, component.down_uses)
            for node, component in zip(graph_of(components), components, strict=True)
        ]
        self._names = [component.name for component in components]
        self._numbers = {name: number for number, name in enumerate(self._names)}
        self._plan = plan_graph(nodes, range(len(nodes)))

    def taken_along(self, names: Iterable[str]) -> set[str]:
        """These, and all that must go down with them."""
        return {self._names[n] for n in self._plan.with_later(self._numbers[x] for x in names)}

    def beneath(self, names: Iterable[str]) -> set[str]:
        """These, and all that cannot go down without them."""
        return {self._names[n] for n in self._plan.with_earlier(self._numbers[x] for x in names)}


def going_down(records: Records, names: Collection[str]) -> set[str]:
    """What `teardown NAME...` takes down. Without names, that is everything."""
    if not names:
        return set(records.entries)
    return Ties(records).taken_along(name for name in names if name in records.entries)


def not_kept(records: Records) -> set[str]:
    """What the last `revl run` takes down: all that no `revl boot` relies on."""
    entries = records.entries
    ties = Ties(records)
    kept = (name for name, entry in entries.items() if entry.is_kept and not entry.is_emitted)
    loose = {name for name, entry in entries.items() if not entry.is_kept}
    return ties.taken_along(loose - ties.beneath(kept))
