"""Who acts in a manifest, which of them are ordered, and the schedules that this leaves."""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from revl.core.planner import plan_list
from revl.core.planner.orders import Order, Orders, swapped, swaps_between
from revl.manifest.model import Component, Manifest, Step

# One at a time: the order of the components, and then that of each one's steps.
Schedule = tuple[Order, ...]


class Actor(NamedTuple):
    """One step of a component. Without a step it is the `run`, or the component as a whole."""

    component: int
    step: int | None = None


class Swap(NamedTuple):
    lane: int  # which of a schedule's orders
    place: int


class Schedules:
    """A fault that is found is repaired here, so that it does not hide or echo in the rest."""

    def __init__(self, manifest: Manifest) -> None:
        self.components: list[Component] = list(manifest.components.values())
        lists = (plan_list([step.item for step in one.steps]) for one in self.components)
        self._lanes = [Orders(plan) for plan in (manifest.plan(self.components), *lists)]

    def label(self, actor: Actor) -> str:
        component = self.components[actor.component]
        return component.name if actor.step is None else component.step_label(actor.step)

    def step(self, actor: Actor) -> Step | None:
        return None if actor.step is None else self.components[actor.component].steps[actor.step]

    def has_down(self, actor: Actor) -> bool:
        step = self.step(actor)
        return step is not None and step.down is not None

    def is_idempotent(self, actor: Actor) -> bool:
        """Whether the user declares it so."""
        step = self.step(actor)
        return step is not None and step.idempotent and not step.is_built_in

    def actors(self) -> Iterator[Actor]:
        for number, component in enumerate(self.components):
            yield from (Actor(number, step) for step in range(len(component.steps)))
            yield Actor(number)

    def is_before(self, first: Actor, then: Actor) -> bool:
        if first.component == then.component and None in (first.step, then.step):
            return first.step is not None
        orders, one, other = self._lane_of(first, then)
        return orders.is_before(one, other)

    def may_overlap(self, one: Actor, other: Actor) -> bool:
        return one != other and not (self.is_before(one, other) or self.is_before(other, one))

    def require(self, first: Actor, then: Actor) -> None:
        orders, one, other = self._lane_of(first, then)
        orders.require(one, other)

    def rank(self, actor: Actor) -> tuple[int, float]:
        """Its place in the plan's own order."""
        step = float("inf") if actor.step is None else actor.step
        return self._lanes[0].first.index(actor.component), step

    def nearest(self, wish: Schedule | None = None) -> Schedule:
        """By default, to the plan's own order."""
        wish = wish or tuple(lane.first for lane in self._lanes)
        return tuple(lane.nearest(order) for lane, order in zip(self._lanes, wish, strict=True))

    def moving(self, component: int, schedule: Schedule) -> list[Schedule]:
        """With this component as late as it can be, and as early."""
        moves = (self._lanes[0].postponing, self._lanes[0].hastening)
        return [(move(component, schedule[0]), *schedule[1:]) for move in moves]

    def draw(self, random: Random) -> Schedule:
        return tuple(lane.draw(random) for lane in self._lanes)

    def note_tried(self, schedule: Schedule) -> None:
        for lane, order in zip(self._lanes, schedule, strict=True):
            lane.note_tried(order)

    def has_choice(self) -> bool:
        return any(any(lane.free_pairs()) for lane in self._lanes)

    def count_untried(self) -> int:
        """The pairs that may overlap, and have not been run both ways round."""
        return sum(len({frozenset(pair) for pair in lane.untried()}) for lane in self._lanes)

    def _lane_of(self, one: Actor, other: Actor) -> tuple[Orders, int, int]:
        if one.component != other.component:
            return self._lanes[0], one.component, other.component
        assert one.step is not None and other.step is not None
        return self._lanes[1 + one.component], one.step, other.step


def swaps_from(start: Schedule, goal: Schedule) -> list[Swap]:
    lanes = enumerate(zip(start, goal, strict=True))
    return [Swap(lane, place) for lane, orders in lanes for place in swaps_between(*orders)]


def after_swaps(start: Schedule, swaps: list[Swap]) -> Schedule:
    return tuple(
        swapped(order, [swap.place for swap in swaps if swap.lane == lane])
        for lane, order in enumerate(start)
    )


def pair_at(schedule: Schedule, swap: Swap) -> tuple[Actor, Actor]:
    first, then = schedule[swap.lane][swap.place : swap.place + 2]
    if swap.lane == 0:
        return Actor(first), Actor(then)
    return Actor(swap.lane - 1, first), Actor(swap.lane - 1, then)
