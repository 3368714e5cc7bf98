"""The tasks of a LangGraph step, among which `Send` spreads the calls of one turn.

LangGraph starts them in any order, and has no public way to tell which there are or when one has
ended. This file alone reads its runner.
"""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from revl.agents.adapters.model_turn import ModelTurn, TurnCall
from revl.agents.gate.gate import Gate

_WRITES_OF_A_PAUSE = ("__interrupt__", "__resume__")


class GraphTask:
    """The running task. Its call `index` has the position `(number, index)` in `turn`."""

    def __init__(self, gate: Gate, config: Mapping[str, Any], node_input: Any = None) -> None:
        self.turn, self.number = ModelTurn(gate), 0
        self.earlier: list[TurnCall] = []  # one for each earlier task, standing for all its calls
        self.is_wrapped = False
        self._futures: dict[Any, Any] = {}
        settings = config.get("configurable", {})
        if "__pregel_task_id" not in settings:  # a node that is called outside any graph
            return
        try:
            runner = settings["__pregel_call"]
            self._task, futures = runner.args[0](), runner.keywords["futures"]()
            tasks = list(runner.keywords["schedule_task"].__self__.tasks.values())
        except (AttributeError, LookupError) as error:
            raise RuntimeError(
                "revl cannot see the order of calls in this version of LangGraph; "
                "upgrade revl, or install langgraph 1.3"
            ) from error
        if not _is_sent(self._task):
            return
        # The runner makes its futures anew when a step is resumed, and so the turn is new too.
        turns = vars(futures).setdefault("revl_turns", {})
        turn = turns.setdefault((gate, self._task.name), ModelTurn(gate))
        # A node of the user's may wrap ours, and call it more than once. Only the first counts.
        self.is_wrapped = node_input is not None and node_input is not self._task.input
        if self.is_wrapped and (self._task.path[1], 0) in turn.calls:
            return
        self.turn, self.number, self._futures = turn, self._task.path[1], futures
        running = self._running()
        for task in tasks:
            if task.name == self._task.name and _is_sent(task) and task.path[1] < self.number:
                self.earlier.append(whole := self.turn.call((task.path[1],)))
                _when_done(running.get(task.id), partial(_note_end, whole, task))

    @property
    def whole(self) -> TurnCall:
        return self.turn.call((self.number,))

    def at_end(self, callback: Callable[[], object]) -> None:
        """The end comes after all retries, by middleware or by a `RetryPolicy`."""
        running = self._running()
        _when_done(running.get(self._task.id) if running else None, callback)

    def _running(self) -> dict[str, Any]:
        return {task.id: future for future, task in dict.copy(self._futures).items() if task}


def _is_sent(task: Any) -> bool:
    return task.path[0] == "__pregel_push" and isinstance(task.path[1], int)


def _note_end(whole: TurnCall, task: Any) -> None:
    whole.is_paused = all(channel in _WRITES_OF_A_PAUSE for channel, _ in list(task.writes))
    whole.step_aside()


def _when_done(future: Any, callback: Callable[[], object]) -> None:
    if future is None:
        callback()
    elif isinstance(future, asyncio.Future):
        future.get_loop().call_soon_threadsafe(future.add_done_callback, lambda _: callback())
    else:
        future.add_done_callback(lambda _: callback())
