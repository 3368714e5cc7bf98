"""Tests the declarations of a list of calls, by making them in other legal ways."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from contextvars import copy_context
from copy import deepcopy
from itertools import pairwise
from random import Random
from typing import Any

import anyio
import anyio.lowlevel

from revl.calls.declaration import Call
from revl.calls.emitting import OnError, Root, keeps_going, parts_of, real_root
from revl.calls.firing import Firing
from revl.calls.invoking import in_context
from revl.engine import OnFailure, run
from revl.planner import Plan, plan_list, plan_sequence
from revl.planner.orders import Order, Orders, swapped, swaps_between

Setup = tuple[Iterable[Call], Callable[[], Any]]
Scenario = Callable[[], Setup | Awaitable[Setup]]
_Ending = dict[str, Any]  # what a caller could see, by a description of each part

_MOST_HEAD_START = 3  # in turns of the event loop


class CheckError(AssertionError):
    """Calls that may overlap did not give the sequential result. `pair` holds their positions."""

    def __init__(self, message: str, pair: tuple[int, int] | None) -> None:
        super().__init__(message)
        self.pair = pair


async def check(
    scenario: Scenario,
    *,
    on_error: OnError = "stop",
    root: Root = None,
    rounds: int = 20,
    seed: int = 0,
) -> None:
    """Raise CheckError unless every way in which `emit` may make the calls ends alike.

    `scenario()` sets up a fresh state, and returns the calls and a function that gives a
    snapshot of that state. Each round tries one order, and one overlapped run.
    """
    __tracebackhide__ = True
    if rounds < 1:
        raise ValueError(f"rounds is a whole number from 1, not {rounds!r}")
    checker = _Checker(scenario, Random(seed))
    plan = await checker.learn(keeps_going(on_error), real_root(root))
    if error := await checker.search(plan, rounds):
        raise error


async def _settled(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


class _Checker:
    def __init__(self, scenario: Scenario, random: Random) -> None:
        self._scenario = scenario
        self._random = random
        self._calls: list[str] = []  # as they were before any had changed its arguments
        self._expected: _Ending = {}

    async def learn(self, keep_going: bool, root: str) -> Plan:
        """Make the calls in sequence, resolving their paths at the points where `emit` would."""
        firings, snapshot = await self._set_up()
        self._calls = [repr(firing.call) for firing in firings]
        for part in parts_of(firings):
            for firing in part:
                firing.resolve(root)
            for firing in part:
                await _fire(firing)
                if firing.error is not None and not keep_going:
                    cause = f"{firing.call!r} fails even in sequence"
                    hint = 'if that is meant, pass on_error="continue"'
                    raise ValueError(f"{cause}; {hint}") from firing.error
        self._expected = await self._ending(firings, snapshot)
        if difference := await self._try(plan_sequence(range(len(firings)))):
            raise ValueError(
                "two sequential runs differ, so the scenario does not start afresh, "
                f"or its values do not compare equal:\n{difference}"
            )
        return plan_list([firing.item for firing in firings], keep_going)

    async def search(self, plan: Plan, rounds: int) -> CheckError | None:
        orders = Orders(plan)
        if not any(orders.free_pairs()):
            return None
        orders.note_tried(orders.first)
        for _ in range(rounds):
            order = orders.draw(self._random)
            orders.note_tried(order)
            if difference := await self._try(plan_sequence(order)):
                return await self._blame_order(orders.first, order, difference)
        for number in range(rounds):
            most = _MOST_HEAD_START if number else 0
            delays = [self._random.randint(0, most) for _ in range(plan.size)]
            if difference := await self._try(plan, delays):
                return await self._blame_overlap(orders, difference)
        return None

    async def _blame_order(self, good: Order, bad: Order, difference: str) -> CheckError:
        places = swaps_between(good, bad)
        agrees, differs = 0, len(places)
        while differs - agrees > 1:
            middle = (agrees + differs) // 2
            if found := await self._try(plan_sequence(swapped(good, places[:middle]))):
                differs, difference = middle, found
            else:
                agrees = middle
        order, place = swapped(good, places[:agrees]), places[agrees]
        return self._error((order[place], order[place + 1]), "the later goes first", difference)

    async def _blame_overlap(self, orders: Orders, difference: str) -> CheckError:
        for pair in sorted(orders.free_pairs(), key=lambda pair: pair[1] - pair[0]):
            for lead in sorted(range(-_MOST_HEAD_START, _MOST_HEAD_START + 1), key=abs):
                delays = [0] * len(orders.first)
                delays[pair[lead > 0]] = abs(lead)
                if found := await self._try(_overlapping_only(pair, orders), delays):
                    return self._error(pair, "they run at once", found)
        return CheckError(f"the calls disagree when overlapped, no two alone:\n{difference}", None)

    def _error(self, pair: tuple[int, int], when: str, difference: str) -> CheckError:
        one, other = (f"call {number}, {self._calls[number]}" for number in pair)
        return CheckError(
            f"{one}, and {other}, may overlap, but disagree with the sequential run when {when}:\n"
            f"{difference}\nDeclare what they share, with `writes` on at least one of them.",
            pair,
        )

    async def _set_up(self) -> tuple[list[Firing], Callable[[], Any]]:
        match await _settled(self._scenario()):
            case (calls, snapshot) if callable(snapshot):
                return [Firing(one) for one in calls], snapshot
        raise TypeError("a scenario returns its calls, and a function that gives a snapshot")

    async def _try(self, plan: Plan, delays: Sequence[int] = ()) -> str:
        """How a fresh run under this plan differs from the sequential one, if it does."""
        firings, snapshot = await self._set_up()
        if len(firings) != plan.size:
            raise ValueError("the scenario must give the same calls each time")

        async def act(number: int) -> None:
            for _ in range(delays[number] if delays else 0):
                await anyio.lowlevel.checkpoint()
            firings[number].resolve("/")  # for the error of arguments that do not fit
            await _fire(firings[number])

        await run(plan, act, OnFailure.CONTINUE)
        ending = await self._ending(firings, snapshot)
        return "\n".join(
            f"  {part} is {ending[part]!r}, not {value!r}"
            for part, value in self._expected.items()
            if ending[part] != value
        )

    async def _ending(self, firings: Sequence[Firing], snapshot: Callable[[], Any]) -> _Ending:
        ending: _Ending = {}
        for number, firing in enumerate(firings):
            error = firing.error
            result = firing.result if error is None else f"raised {type(error).__name__}"
            ending[f"the result of call {number}"] = result
        ending["the audit"] = [value for firing in firings for value in firing.audit]
        ending["the snapshot"] = await _settled(snapshot())
        for part, value in ending.items():
            with suppress(TypeError):  # the next run may reset a state that this one points into
                ending[part] = deepcopy(value)
        return ending


async def _fire(firing: Firing) -> None:
    if firing.error is None:
        try:
            await in_context(copy_context(), firing.fire(anyio.CapacityLimiter(1)))
        except Exception as error:
            firing.error = error


def _overlapping_only(pair: tuple[int, int], orders: Orders) -> Plan:
    """One call at a time, except that the two of the pair start together."""
    before = [n for n in orders.first if any(orders.is_before(n, one) for one in pair)]
    after = [n for n in orders.first if n not in pair and n not in before]
    stages = [(), *((n,) for n in before), pair, *((n,) for n in after)]
    waits = {node: earlier for earlier, stage in pairwise(stages) for node in stage}
    return Plan(len(waits), [waits[node] for node in sorted(waits)], [*before, *pair, *after])
