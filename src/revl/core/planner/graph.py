"""Plans for a graph, which is unordered until a need or a conflict orders it."""

from collections.abc import Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from revl.core.planner.capability import Use
from revl.core.planner.conflicts import ConflictIndex, Waits
from revl.core.planner.plan import Plan


class Node(NamedTuple):
    needs: Sequence[int] = ()
    uses: Sequence[Use] = ()


class CycleError(ValueError):
    """The needs form a cycle. `analysis.cycles` finds it."""


def canonical_order(needs: Sequence[Sequence[int]]) -> list[int]:
    """Repeatedly take the first node whose needs are all taken."""
    pending = [len(needed) for needed in needs]
    followers = Plan(len(needs), needs, ()).followers
    free = [node for node, count in enumerate(pending) if not count]
    order = []
    while free:
        node = heappop(free)
        order.append(node)
        for follower in followers[node]:
            pending[follower] -= 1
            if not pending[follower]:
                heappush(free, follower)
    if len(order) < len(needs):
        raise CycleError("the needs form a cycle")
    return order


def plan_graph(nodes: Sequence[Node], order: Sequence[int] | None = None) -> Plan:
    """Nodes wait for their needs, and for conflicting nodes that are earlier in the order."""
    waits: Waits = [node.needs for node in nodes]
    if order is None:
        order = canonical_order(waits)
    index = ConflictIndex(waits)
    for number in order:
        needs, uses = nodes[number]
        if uses:
            waits[number] = tuple(dict.fromkeys((*needs, *index.add(number, uses))))
    return Plan(len(nodes), waits, order)
