"""Puts the calls of a model's turn back in order, where they arrive from tasks or threads.

No place at the gate is taken for a call that has not arrived, since it may never: it may have
finished before an interrupt, or another hook may have answered it.
"""

import asyncio
import concurrent.futures
import threading
from collections.abc import Hashable
from concurrent.futures import Future
from typing import Self

PATIENCE = 1.0  # seconds that a turn waits for an earlier call that has not arrived
_MOST_TURNS = 1024  # a turn whose calls never all arrive is forgotten after this many others


class _Turn:
    def __init__(self, size: int) -> None:
        self.arrived: set[int] = set()
        self.given_up: set[int] = set()
        # Each future is done once its call has a place at the gate, or needs none.
        self.aside: list[Future[None]] = [Future() for _ in range(size)]


class Arrival:
    """One call. Wait, enter the gate, then step aside; the end of a `with` also steps aside."""

    def __init__(self, turn: _Turn, index: int) -> None:
        self._turn, self._index = turn, index

    def wait(self) -> None:
        concurrent.futures.wait(self._earlier(), PATIENCE)
        self._give_up()
        concurrent.futures.wait(self._earlier())

    async def wait_async(self) -> None:
        if earlier := self._earlier():
            await asyncio.wait(map(asyncio.wrap_future, earlier), timeout=PATIENCE)
            self._give_up()
        if earlier := self._earlier():
            await asyncio.wait(map(asyncio.wrap_future, earlier))

    def step_aside(self) -> None:
        if not (own := self._turn.aside[self._index]).done():
            own.set_result(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.step_aside()

    def _earlier(self) -> list[Future[None]]:
        turn = self._turn
        return [
            future
            for index, future in enumerate(turn.aside[: self._index])
            if not future.done() and (index in turn.arrived or index not in turn.given_up)
        ]

    def _give_up(self) -> None:
        self._turn.given_up.update(range(self._index))


class TurnOrder:
    def __init__(self) -> None:
        self._turns: dict[Hashable, _Turn] = {}
        self._lock = threading.Lock()

    def arrive(self, key: Hashable, index: int, size: int) -> Arrival:
        """Call `index` of the `size` calls in the turn that `key` names."""
        with self._lock:
            turn = self._turns.pop(key, None)
            if turn is None or index in turn.arrived:  # the second case is a turn that resumed
                turn = _Turn(size)
            turn.arrived.add(index)
            if len(turn.arrived) < size:
                self._turns[key] = turn
            if len(self._turns) > _MOST_TURNS:
                del self._turns[next(iter(self._turns))]
        return Arrival(turn, index)
