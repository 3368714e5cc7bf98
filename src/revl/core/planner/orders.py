"""The one-at-a-time orders that a plan allows, for testing whether they all end alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from random import Random

from revl.core.planner.graph import canonical_order
from revl.core.planner.plan import Plan

Order = tuple[int, ...]


class Orders:
    """Sets of nodes are bit masks. It remembers which way round each pair has been tried."""

    def __init__(self, plan: Plan) -> None:
        earlier = [0] * len(plan.waits)
        for node in canonical_order(plan.waits):
            for other in plan.waits[node]:
                earlier[node] |= earlier[other]
                if other < plan.size:  # not a join
                    earlier[node] |= 1 << other
        self.first: Order = tuple(plan.order)
        self._earlier = earlier[: plan.size]
        self._tried_earlier = [0] * plan.size

    def is_before(self, first: int, then: int) -> bool:
        return bool(self._earlier[then] >> first & 1)

    def are_ordered(self, one: int, other: int) -> bool:
        return self.is_before(one, other) or self.is_before(other, one)

    def require(self, first: int, then: int) -> None:
        """Order a pair that was free."""
        _require(self._earlier, first, then)

    def nearest(self, wish: Sequence[int]) -> Order:
        """Repeatedly take the first node of `wish` that is free to go."""
        return _take_in_turn(self._earlier, wish, next)

    def postponing(self, node: int, order: Order) -> Order:
        return self.nearest(sorted(order, key=lambda other: other == node))

    def hastening(self, node: int, order: Order) -> Order:
        return self.nearest(sorted(order, key=lambda n: n != node and not self.is_before(n, node)))

    def note_tried(self, order: Order) -> None:
        taken = 0
        for node in order:
            self._tried_earlier[node] |= taken
            taken |= 1 << node

    def free_pairs(self) -> Iterator[tuple[int, int]]:
        for one in range(len(self._earlier)):
            yield from ((other, one) for other in range(one) if not self.are_ordered(one, other))

    def untried(self) -> Iterator[tuple[int, int]]:
        """Each (first, then) that is allowed, and that no tried order has had."""
        for pair in self.free_pairs():
            for first, then in (pair, pair[::-1]):
                if not self._tried_earlier[then] >> first & 1:
                    yield first, then

    def draw(self, random: Random) -> Order:
        """A random order, with as many untried pairs as fit together."""
        earlier, pairs = list(self._earlier), list(self.untried())
        random.shuffle(pairs)
        for first, then in pairs:
            if not (earlier[then] >> first | earlier[first] >> then) & 1:
                _require(earlier, first, then)
        return _take_in_turn(earlier, range(len(earlier)), lambda free: random.choice(list(free)))


def _take_in_turn(
    earlier: list[int], nodes: Iterable[int], choose: Callable[[Iterator[int]], int]
) -> Order:
    left, order, taken = list(nodes), [], 0
    while left:
        node = choose(node for node in left if not earlier[node] & ~taken)
        left.remove(node)
        order.append(node)
        taken |= 1 << node
    return tuple(order)


def _require(earlier: list[int], first: int, then: int) -> None:
    gained = earlier[first] | 1 << first
    for node, mask in enumerate(earlier):
        if node == then or mask >> then & 1:
            earlier[node] |= gained


def swaps_between(start: Order, goal: Order) -> list[int]:
    """The places at which to swap neighbours, to turn one order into the other.

    Only pairs that the two have different ways round are swapped, so if a plan allows both
    orders, it allows each one on the way.
    """
    order = list(start)
    places: list[int] = []
    for target, node in enumerate(goal):
        place = order.index(node)
        places += range(place - 1, target - 1, -1)
        order.insert(target, order.pop(place))
    return places


def swapped(order: Order, places: Sequence[int]) -> Order:
    nodes = list(order)
    for place in places:
        nodes[place], nodes[place + 1] = nodes[place + 1], nodes[place]
    return tuple(nodes)
