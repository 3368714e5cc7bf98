"""The calls of one message of the model, which a framework may pause, delay or try again."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

from revl.agents.declaration import UNDECLARED
from revl.agents.gate.gate import Gate, ToolUse, Turn

Position = tuple[int, ...]

NOT_RUN = (
    "This call did not run, because an earlier call had to wait for approval or for a result. "
    "Make it again if it is still needed."
)
OVERTAKEN = (
    "This call did not run, because a later call that conflicts with it had already started. "
    "Make it again if it is still needed."
)
_UNKNOWN = ToolUse("", None, UNDECLARED)


class ModelTurn:
    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        self.calls: dict[Position, TurnCall] = {}

    def call(self, position: Position) -> "TurnCall":
        return self.calls.get(position) or self.calls.setdefault(position, TurnCall(self, position))


class TurnCall:
    """One call, over all its attempts."""

    def __init__(self, model_turn: ModelTurn, position: Position) -> None:
        self.position = position
        self.use = _UNKNOWN
        self.is_paused = False  # it may run when the turn is resumed
        self.placed: Future[None] = Future()  # done once it has a place at the gate, or needs none
        self.answers: dict[str, Any] = {}  # to requests for approval
        self._model_turn = model_turn
        self._has_started = False
        self._turn: Turn | None = None

    def enter(self, use: ToolUse, is_approved: bool) -> Turn:
        """Another attempt gets the place that the last one kept, unless it touches other things."""
        if self._turn is not None and use == self.use:
            self._turn._is_used = False
        else:
            self.leave()
            self._turn = self._model_turn.gate._enter(use, is_approved)
        self.use, turn = use, self._turn
        self.step_aside()
        return turn

    def start(self) -> str | None:
        """Call this once the turn has come. Returns what to tell the model, if it must not run."""
        for other in list(self._model_turn.calls.values()):
            if other.position < self.position and other.is_paused and self._conflicts(other):
                self.is_paused = True
                return NOT_RUN
            if other.position > self.position and other._has_started and self._conflicts(other):
                return OVERTAKEN
        self.is_paused, self._has_started = False, True
        return None

    def step_aside(self) -> None:
        with suppress(InvalidStateError):
            self.placed.set_result(None)

    def hand_over(self) -> Turn | None:
        """Whoever takes the turn must leave it."""
        turn, self._turn = self._turn, None
        return turn

    def leave(self) -> None:
        if turn := self.hand_over():
            turn.leave()

    def end(self) -> None:
        self.leave()
        self.step_aside()

    def _conflicts(self, other: "TurnCall") -> bool:
        if other.use is _UNKNOWN:
            return True
        theirs, ours = map(self._model_turn.gate._claim, (other.use, self.use))
        return theirs.runs_alone or ours.runs_alone or theirs.conflicts_with(ours)


async def all_placed(calls: Iterable[TurnCall]) -> None:
    if waiting := [asyncio.wrap_future(call.placed) for call in calls if not call.placed.done()]:
        await asyncio.wait(waiting)  # which, unlike `gather`, passes no cancellation on to them
