"""The one plan type, which the engine runs and `revl plan` shows."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property


class Plan:
    """Who waits for whom, among nodes numbered from 0 to `size` - 1.

    Higher numbers in `waits` are joins. A join does no work and stands for all that it waits
    for, so that many nodes can wait for many without an edge for each pair.
    """

    def __init__(self, size: int, waits: Sequence[Sequence[int]], order: Sequence[int]) -> None:
        self.size = size
        self.waits = waits
        # A legal sequential order, which is also the priority when not all can start.
        self.order = order

    @cached_property
    def followers(self) -> list[list[int]]:
        followers: list[list[int]] = [[] for _ in self.waits]
        for node, earlier in enumerate(self.waits):
            for other in earlier:
                followers[other].append(node)
        return followers

    @cached_property
    def groups(self) -> list[list[int]]:
        """The generations of the graph, each in number order. For display: never barriers."""
        pending = [len(earlier) for earlier in self.waits]
        level = [0] * len(pending)
        free = [node for node, count in enumerate(pending) if not count]
        for node in free:
            next_level = level[node] + (node < self.size)
            for follower in self.followers[node]:
                if level[follower] < next_level:
                    level[follower] = next_level
                pending[follower] -= 1
                if not pending[follower]:
                    free.append(follower)
        groups: list[list[int]] = [[] for _ in range(max(level[: self.size], default=-1) + 1)]
        for node in range(self.size):
            groups[level[node]].append(node)
        return groups

    @property
    def depth(self) -> int:
        return len(self.groups)

    def waits_for(self, node: int) -> Iterator[int]:
        """The nodes that `node` waits for directly, looking through joins."""
        seen: set[int] = set()
        stack = [iter(self.waits[node])]
        while stack:
            other = next(stack[-1], None)
            if other is None:
                stack.pop()
            elif other not in seen:
                seen.add(other)
                if other < self.size:
                    yield other
                else:
                    stack.append(reversed(self.waits[other]))

    def with_earlier(self, nodes: Iterable[int]) -> set[int]:
        """`nodes` and all that they wait for, directly or not."""
        return self._reach(nodes, self.waits)

    def with_later(self, nodes: Iterable[int]) -> set[int]:
        """`nodes` and all that waits for them, directly or not."""
        return self._reach(nodes, self.followers)

    def _reach(self, nodes: Iterable[int], edges: Sequence[Sequence[int]]) -> set[int]:
        reached = set(nodes)
        frontier = list(reached)
        for node in frontier:
            for other in edges[node]:
                if other not in reached:
                    reached.add(other)
                    frontier.append(other)
        return {node for node in reached if node < self.size}

    def __repr__(self) -> str:
        return f"Plan(groups={self.groups})"


def plan_sequence(order: Sequence[int]) -> Plan:
    """One node at a time, in this order."""
    waits: list[tuple[int, ...]] = [()] * len(order)
    for place in range(1, len(order)):
        waits[order[place]] = (order[place - 1],)
    return Plan(len(order), waits, order)


def plan_reversal(plan: Plan) -> Plan:
    """The plan that undoes `plan`: a node goes once all that waited for it have gone."""
    return Plan(plan.size, plan.followers, plan.order[::-1])
