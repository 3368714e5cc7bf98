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
    """Each cycle lists its nodes so that one needs the next, and the last needs the first."""

    def __init__(self, cycles: list[list[int]]) -> None:
        super().__init__("the needs form a cycle")
        self.cycles = cycles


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
        raise CycleError(_cycles(needs, pending))
    return order


def earliest_ends(waits: Sequence[Sequence[int]], lengths: Sequence[float]) -> list[float]:
    """When each node ends if it starts as soon as it can. Joins have no length."""
    ends = [0.0] * len(waits)
    for node in canonical_order(waits):
        start = max((ends[other] for other in waits[node]), default=0.0)
        ends[node] = start + (lengths[node] if node < len(lengths) else 0.0)
    return ends


def longest_path(waits: Sequence[Sequence[int]], ends: Sequence[float]) -> list[int]:
    """The chain that decides the last of `ends`, with its joins. Ties go to the earlier node."""
    path = []
    candidates: Sequence[int] = range(len(waits))
    while candidates:
        path.append(max(candidates, key=ends.__getitem__))
        candidates = waits[path[-1]]
    return path[::-1]


def _cycles(needs: Sequence[Sequence[int]], pending: list[int]) -> list[list[int]]:
    # Every node that was not taken needs another such node, so each walk ends in a loop.
    cycles = []
    seen: set[int] = set()
    for node in (node for node, count in enumerate(pending) if count):
        walk = []
        while node not in seen:
            seen.add(node)
            walk.append(node)
            node = next(other for other in needs[node] if pending[other])
        if node in walk:
            cycles.append(walk[walk.index(node) :])
    return cycles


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
