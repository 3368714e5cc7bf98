"""The order in which components go down, and what each takes along."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from revl.core.planner import Node, Plan, canonical_order, plan_graph, plan_reversal, plan_sequence
from revl.manifest.model import graph_of
from revl.state.journal.records import ComponentRecord, Owner, Records, State

# For each component that is undone: the positions of the steps, or None for all of it.
Undo = Mapping[str, Collection[int] | None]


def in_completion_order(records: Iterable[ComponentRecord]) -> list[ComponentRecord]:
    """Those that never completed are last, and each comes after what it needs."""
    ranked = sorted(records, key=lambda one: (one.completed is None, one.completed, one.serial))
    needs = [node.needs for node in graph_of([record.declaration for record in ranked])]
    return [ranked[number] for number in canonical_order(needs)]


def among_all_in_order(records: Records, names: Collection[str]) -> list[ComponentRecord]:
    """A need that leads through a component which stays still orders these."""
    return [one for one in in_completion_order(records.components.values()) if one.name in names]


def plan_teardown(records: Sequence[ComponentRecord], parallel: bool) -> Plan:
    """For records that are in completion order."""
    order = range(len(records))
    if not parallel:
        return plan_reversal(plan_sequence(order))
    return plan_reversal(plan_graph(graph_of([record.declaration for record in records]), order))


class Ties:
    """A component is tied to all that needs it, and to later ones whose `down`s conflict."""

    def __init__(
        self, records: Records, needs: Mapping[str, tuple[str, ...]] | None = None
    ) -> None:
        """`needs` has, for some components, the part of their recorded needs that still ties."""
        components = [one.declaration for one in in_completion_order(records.components.values())]
        if needs:
            components = [one._replace(needs=needs.get(one.name, one.needs)) for one in components]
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

    def above(self, names: Iterable[str]) -> set[str]:
        """All that must go down before a step of one of these is undone."""
        return self.taken_along(
            self._names[later]
            for name in names
            for later in plan_reversal(self._plan).waits_for(self._numbers[name])
        )

    def beneath(self, names: Iterable[str]) -> set[str]:
        """These, and all that cannot go down without them."""
        return {self._names[n] for n in self._plan.with_earlier(self._numbers[x] for x in names)}


def going_down(records: Records, names: Collection[str]) -> set[str]:
    """What `teardown NAME...` takes down. Without names, that is everything."""
    if not names:
        return set(records.components)
    return Ties(records).taken_along(name for name in names if name in records.components)


def free_to_go(records: Records, names: Collection[str]) -> set[str]:
    """Those of these that nothing else relies on, and what was emitted on top of them."""
    staying = [n for n, one in records.components.items() if n not in names and not one.is_emitted]
    if not names or len(names) == len(records.components):
        return set(names)
    ties = Ties(records)
    return ties.taken_along(set(names) - ties.beneath(staying))


def unleased(records: Records, leases: Collection[Owner]) -> set[str]:
    """What goes down once only these leases are left. A `run` may be using any component."""
    if Owner.RUN in leases:
        return set()
    loose = (Owner.RUN,) if leases else (Owner.RUN, Owner.FOREGROUND)
    return free_to_go(records, {n for n, one in records.components.items() if one.owner in loose})


def abandoned(records: Records) -> set[str]:
    """What goes down when a stack is adopted: all that a lease held, and an unfinished emit."""
    emits = (one for one in records.components.values() if one.is_emitted)
    return unleased(records, ()).union(one.name for one in emits if one.state is State.STARTING)


def all_dependants(
    dependants: Mapping[str, Sequence[str]],
    names: Iterable[str],
    counts: Callable[[str], bool] = lambda name: True,
) -> list[str]:
    """Those that need one of these, directly or by way of others. Each on the way must count."""
    found, waiting = dict[str, None](), list(names)
    for name in waiting:
        new = [one for one in dependants.get(name, ()) if one not in found and counts(one)]
        found.update(dict.fromkeys(new))
        waiting += new
    return list(found)


def dependants_of(records: Records) -> dict[str, list[str]]:
    """For each component that is needed, those that need it directly."""
    dependants: dict[str, list[str]] = {}
    for name, record in records.components.items():
        for need in record.declaration.needs:
            dependants.setdefault(need, []).append(name)
    return dependants
