"""The one scheduler: each node starts the moment that those it waits for are done."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from enum import Enum, auto
from heapq import heappop, heappush
from typing import Any

from revl.core.planner import Plan


class OnFailure(Enum):
    """What may still start once a node has failed. Running nodes always finish."""

    STOP = auto()
    FINISH_EARLIER = auto()  # only nodes before the failed one in the plan's order
    CONTINUE = auto()  # all, those that wait for the failed one too


class GaveUp(Exception):
    """Raised by an action that stopped short without failing. Nothing that waits for it starts."""


class Outcome:
    def __init__(self) -> None:
        self.completed: list[int] = []
        self.failures: dict[int, Exception] = {}


def _never() -> bool:
    return False


async def run(
    plan: Plan,
    act: Callable[[int], Awaitable[object]],
    task_group: Callable[[], AbstractAsyncContextManager[Any]],
    on_failure: OnFailure = OnFailure.STOP,
    limit: int | None = None,
    stopped: Callable[[], bool] = _never,
) -> Outcome:
    """Await `act(node)` for each node, `limit` at a time, starting none once `stopped()`.

    `task_group` makes a group with `start_soon`, of whichever event loop the caller uses.
    """
    scheduler = _Scheduler(plan, act, on_failure, limit or plan.size, stopped)
    if plan.size <= 1 or limit == 1:
        await scheduler.work(None)  # nothing can overlap, so spare the task group
    else:
        async with task_group() as tasks:
            await scheduler.work(tasks)
    return scheduler.outcome


class _Scheduler:
    """Workers take ready nodes in order. A chain stays on one worker, and costs no new task."""

    def __init__(
        self,
        plan: Plan,
        act: Callable[[int], Awaitable[object]],
        on_failure: OnFailure,
        limit: int,
        stopped: Callable[[], bool],
    ) -> None:
        self.outcome = Outcome()
        self._plan = plan
        self._act = act
        self._on_failure = on_failure
        self._limit = limit
        self._stopped = stopped
        self._pending = [len(earlier) for earlier in plan.waits]
        self._rank = [0] * plan.size
        for rank, node in enumerate(plan.order):
            self._rank[node] = rank
        # A heap of ranks, which it is from the start, as it is sorted.
        self._ready = [rank for rank, node in enumerate(plan.order) if not self._pending[node]]
        self._cutoff = plan.size  # no node of this rank or a later one starts
        self._workers = 1
        self._hiring = False

    async def work(self, tasks: Any) -> None:
        self._hiring = False
        ready = self._ready
        while ready and ready[0] < self._cutoff and not self._stopped():
            rank = heappop(ready)
            # One new worker at a time, who hires the next: a wide plan then starts in order,
            # and the event loop gets a turn between any two starts.
            if ready and tasks and not self._hiring and self._workers < self._limit:
                self._hiring = True
                self._workers += 1
                tasks.start_soon(self.work, tasks)
            node = self._plan.order[rank]
            try:
                await self._act(node)
            except GaveUp:
                continue
            except Exception as error:
                self.outcome.failures[node] = error
                if self._on_failure is not OnFailure.CONTINUE:
                    stop_all = self._on_failure is OnFailure.STOP
                    self._cutoff = 0 if stop_all else min(self._cutoff, rank)
                    continue
            else:
                self.outcome.completed.append(node)
            self._release(node)
        self._workers -= 1

    def _release(self, node: int) -> None:
        done = [node]
        while done:
            for follower in self._plan.followers[done.pop()]:
                self._pending[follower] -= 1
                if self._pending[follower]:
                    continue
                if follower < self._plan.size:
                    heappush(self._ready, self._rank[follower])
                else:
                    done.append(follower)
