"""Tests the declarations of a list of calls, by making them in other legal ways."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import pairwise
from random import Random
from typing import Any

import anyio
import anyio.lowlevel

from revl.agents.declaration import Call
from revl.agents.emit.emitting import OnError, keeps_going
from revl.agents.emit.report import Report
from revl.agents.emit.running_call import RunningCall, Setting
from revl.agents.file_paths import Folder
from revl.agents.invoking import in_context, invoke
from revl.core.engine import OnFailure, run
from revl.core.planner import Plan, plan_list, plan_sequence
from revl.core.planner.orders import Order, Orders, swapped, swaps_between

Setup = tuple[Iterable[Call], Callable[[], Any]]
Scenario = Callable[[], Setup | Awaitable[Setup]]
_Ending = dict[str, Any]  # what a caller could see, by a description of each part

_MOST_HEAD_START = 3  # in turns of the event loop


class CheckError(AssertionError):
    """An undo did not restore the state, or calls that may overlap changed the result.

    `pair` holds the positions of two such calls, if the fault lies between just two.
    """

    def __init__(self, message: str, pair: tuple[int, int] | None) -> None:
        super().__init__(message)
        self.pair = pair


async def check(
    scenario: Scenario,
    *,
    on_error: OnError = "stop",
    root: Folder = None,
    rounds: int = 20,
    seed: int = 0,
) -> None:
    """Raise CheckError unless every way in which `emit` may make the calls ends alike.

    `scenario()` sets up a fresh state, and returns the calls and a function that gives a
    snapshot of that state. Each round tries one order, and one overlapped run. Each undo
    must restore the snapshot from before its call. Then each call is made to fail in turn, to
    compare the states after the undo.
    """
    __tracebackhide__ = True
    if rounds < 1:
        raise ValueError(f"rounds is a whole number from 1, not {rounds!r}")
    checker = _Checker(scenario, Random(seed), keeps_going(on_error), root)
    plan = await checker.learn()
    if error := (
        await checker.search(plan, rounds)
        or await checker.search_undos()
        or await checker.search_failures(plan)
    ):
        raise error


class _Checker:
    def __init__(self, scenario: Scenario, random: Random, keep_going: bool, root: Folder) -> None:
        self._scenario = scenario
        self._random = random
        self._keep_going = keep_going
        self._root = root
        self._has_undo = False
        self._calls: list[str] = []  # as they were before any had changed its arguments
        self._expected: _Ending = {}

    async def learn(self) -> Plan:
        """Make the calls in sequence, and plan them by the files that their paths then led to."""
        running_calls, snapshot = await self._set_up()
        self._calls = [repr(running_call.call) for running_call in running_calls]
        for running_call in running_calls:
            await _fire(running_call)
            if running_call.error is not None and not self._keep_going:
                cause = f"{running_call.call!r} fails even in sequence"
                hint = 'if that is meant, pass on_error="continue"'
                raise ValueError(f"{cause}; {hint}") from running_call.error
        self._has_undo = any(one.compensations or one.declaration.undo for one in running_calls)
        self._expected = await self._ending(running_calls, snapshot)
        if difference := await self._try_order(range(len(running_calls))):
            raise ValueError(
                "two sequential runs differ, so the scenario does not start afresh, "
                f"or its values do not compare equal:\n{difference}"
            )
        return plan_list([running_call.item for running_call in running_calls], self._keep_going)

    async def search(self, plan: Plan, rounds: int) -> CheckError | None:
        orders = Orders(plan)
        if not any(orders.free_pairs()):
            return None
        orders.note_tried(orders.first)
        for _ in range(rounds):
            order = orders.draw(self._random)
            orders.note_tried(order)
            if difference := await self._try_order(order):
                pair, found = await _pair_to_blame(orders.first, order, difference, self._try_order)
                return self._error(pair, "the later goes first", found)
        for number in range(rounds):
            most = _MOST_HEAD_START if number else 0
            delays = [self._random.randint(0, most) for _ in range(plan.size)]
            if difference := await self._try(plan, delays):
                return await self._blame_overlap(orders, difference)
        return None

    async def search_undos(self) -> CheckError | None:
        """Undo each call alone, and then each stretch of calls with no lasting change in it."""
        if not self._has_undo:
            return None
        running_calls, snapshot = await self._set_up()
        stretches: list[list[int]] = [[]]
        for number, running_call in enumerate(running_calls):
            before = await _state(snapshot)
            await _fire(running_call)
            if _promises_undo(running_call):
                stretches[-1].append(number)
            elif await _state(snapshot) != before:
                stretches.append([])
        for number in (number for stretch in stretches for number in stretch):
            if difference := await self._left_by_undo(number, number):
                return CheckError(
                    f"the undo of {self._name(number)}, does not restore the state that the call "
                    f"found:\n{difference}\nHave it save all that it changes, before it does so.",
                    None,
                )
        for first, *_, last in (stretch for stretch in stretches if len(stretch) > 1):
            if difference := await self._left_by_undo(first, last):
                return CheckError(
                    f"the undos from {self._name(last)}, back to {self._name(first)}, each work "
                    f"alone, but together they do not restore the state:\n{difference}\n"
                    "Have each call keep what it saves apart from what the others save.",
                    None,
                )
        return None

    async def _left_by_undo(self, first: int, last: int) -> str:
        """What differs once the calls from `first` to `last` have been made and undone."""
        running_calls, snapshot = await self._set_up()
        await _fire(*running_calls[:first])
        before = await _state(snapshot)
        await _fire(*running_calls[first : last + 1])
        for number, error in (await _undo(running_calls[first : last + 1])).items():
            return f"  the undo of call {first + number} raised {error!r}"
        return _difference(await _state(snapshot), before)

    async def search_failures(self, plan: Plan) -> CheckError | None:
        """Fail each call in turn. The undo must end as it does after a sequential run."""
        orders = Orders(plan)
        if not (self._has_undo and any(orders.free_pairs())):
            return None
        for failing in range(plan.size):
            if error := await self._search_failure(orders, failing):
                return error
        return None

    async def _search_failure(self, orders: Orders, failing: int) -> CheckError | None:
        made = tuple(
            n for n in orders.first if self._keep_going or not orders.is_before(failing, n)
        )
        sequence = made if self._keep_going else made[: failing + 1]
        expected = await self._undone(sequence, failing)

        async def attempt(order: Order) -> str:
            return _difference(await self._undone(order, failing), expected)

        # Under "stop", later calls may have started that a sequential run would never make.
        if made != sequence and (difference := await attempt(made)):
            size, difference = await _first_differing(
                len(sequence), len(made), difference, lambda size: attempt(made[:size])
            )
            early = made[size - 1]
            return CheckError(
                f"{self._name(early)}, may start before {self._name(failing)}, has ended. If that "
                f"fails, the undo leaves another state than after a sequential run:\n{difference}\n"
                "Have the undo restore the state that the call found, or drop `idempotent=True`.",
                (failing, early),
            )
        order = tuple(n for n in orders.nearest(orders.first[::-1]) if n in made)
        if order != made and (difference := await attempt(order)):
            pair, difference = await _pair_to_blame(made, order, difference, attempt)
            when = f"the later goes first, call {failing} fails, and all is undone"
            return self._error(pair, when, difference)
        return None

    def _name(self, number: int) -> str:
        return f"call {number}, {self._calls[number]}"

    async def _blame_overlap(self, orders: Orders, difference: str) -> CheckError:
        for pair in sorted(orders.free_pairs(), key=lambda pair: pair[1] - pair[0]):
            for lead in sorted(range(-_MOST_HEAD_START, _MOST_HEAD_START + 1), key=abs):
                delays = [0] * len(orders.first)
                delayed = pair[1] if lead > 0 else pair[0]
                delays[delayed] = abs(lead)
                if found := await self._try(_overlapping_only(pair, orders), delays):
                    return self._error(pair, "they run at once", found)
        return CheckError(f"the calls disagree when overlapped, no two alone:\n{difference}", None)

    def _error(self, pair: tuple[int, int], when: str, difference: str) -> CheckError:
        one, other = map(self._name, pair)
        return CheckError(
            f"{one}, and {other}, may overlap, but disagree with the sequential run when {when}:\n"
            f"{difference}\nDeclare what they share, with `writes` on at least one of them.",
            pair,
        )

    async def _set_up(self) -> tuple[list[RunningCall], Callable[[], Any]]:
        match await invoke(self._scenario, in_thread=False):
            case (calls, snapshot) if callable(snapshot):
                setting = Setting(self._root)
                return [RunningCall(one, setting) for one in calls], snapshot
        raise TypeError("a scenario returns its calls, and a function that gives a snapshot")

    async def _try_order(self, order: Sequence[int]) -> str:
        return await self._try(plan_sequence(order))

    async def _try(self, plan: Plan, delays: Sequence[int] = ()) -> str:
        """How a fresh run under this plan differs from the sequential one, if it does."""
        running_calls, snapshot = await self._set_up()
        if len(running_calls) != plan.size:
            raise ValueError("the scenario must give the same calls each time")

        async def act(number: int) -> None:
            for _ in range(delays[number] if delays else 0):
                await anyio.lowlevel.checkpoint()
            await _fire(running_calls[number])

        await run(plan, act, anyio.create_task_group, OnFailure.CONTINUE)
        return _difference(await self._ending(running_calls, snapshot), self._expected)

    async def _undone(self, order: Sequence[int], failing: int) -> _Ending:
        """Make these calls afresh, one of them failing before it does anything, and undo."""
        running_calls, snapshot = await self._set_up()
        await _fire(*(running_calls[number] for number in order if number != failing))
        errors = {n: type(error).__name__ for n, error in (await _undo(running_calls)).items()}
        return await _state(snapshot) | {"`undo_errors`": errors}

    async def _ending(
        self, running_calls: Sequence[RunningCall], snapshot: Callable[[], Any]
    ) -> _Ending:
        ending: _Ending = {}
        for number, running_call in enumerate(running_calls):
            error = running_call.error
            result = running_call.result if error is None else f"raised {type(error).__name__}"
            ending[f"the result of call {number}"] = result
        ending["the audit"] = [value for one in running_calls for value in one.audit]
        ending["the snapshot"] = await invoke(snapshot, in_thread=False)
        return _copied(ending)


async def _first_differing(
    agrees: int, differs: int, difference: str, attempt: Callable[[int], Awaitable[str]]
) -> tuple[int, str]:
    while differs - agrees > 1:
        middle = (agrees + differs) // 2
        if found := await attempt(middle):
            differs, difference = middle, found
        else:
            agrees = middle
    return differs, difference


async def _pair_to_blame(
    good: Order, bad: Order, difference: str, attempt: Callable[[Order], Awaitable[str]]
) -> tuple[tuple[int, int], str]:
    """The neighbours whose swap first makes a difference, on the way from one order to another."""
    places = swaps_between(good, bad)
    swaps, difference = await _first_differing(
        0, len(places), difference, lambda swaps: attempt(swapped(good, places[:swaps]))
    )
    order, place = swapped(good, places[: swaps - 1]), places[swaps - 1]
    return (order[place], order[place + 1]), difference


def _promises_undo(running_call: RunningCall) -> bool:
    """An `undo` function is among the compensations only if the call's ending calls for it."""
    return bool(running_call.compensations) or running_call.declaration.undo is True


async def _state(snapshot: Callable[[], Any]) -> _Ending:
    try:
        return _copied({"the snapshot": await invoke(snapshot, in_thread=False)})
    except Exception as error:  # it may read what only a later call makes
        return {"the snapshot": f"raised {type(error).__name__}"}


def _copied(ending: _Ending) -> _Ending:
    """The next run may reset a state that this one points into."""
    for part, value in ending.items():
        with suppress(TypeError):
            ending[part] = deepcopy(value)
    return ending


def _difference(ending: _Ending, expected: _Ending) -> str:
    return "\n".join(
        f"  {part} is {ending[part]!r}, not {value!r}"
        for part, value in expected.items()
        if ending[part] != value
    )


async def _fire(*running_calls: RunningCall) -> None:
    for running_call in running_calls:
        running_call.resolve()
        await in_context(running_call.setting.context.copy(), running_call.fire())


async def _undo(running_calls: Sequence[RunningCall]) -> dict[int, Exception]:
    report = Report()
    report.fill(running_calls, keep_going=True)
    await report.try_undo()
    return report.undo_errors


def _overlapping_only(pair: tuple[int, int], orders: Orders) -> Plan:
    """One call at a time, except that the two of the pair start together."""
    before = [n for n in orders.first if any(orders.is_before(n, one) for one in pair)]
    after = [n for n in orders.first if n not in pair and n not in before]
    stages = [(), *((n,) for n in before), pair, *((n,) for n in after)]
    waits = {node: earlier for earlier, stage in pairwise(stages) for node in stage}
    return Plan(len(waits), [waits[node] for node in sorted(waits)], [*before, *pair, *after])
