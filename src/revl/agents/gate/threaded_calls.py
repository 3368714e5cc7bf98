"""Keeps a call's place at the gate for as long as its thread runs."""

from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TypeVar

import anyio
import anyio.lowlevel

from revl.agents.shielding import cancellation_test, in_own_task
from revl.agents.side_work import ending_side_work, watch_running_loop

T = TypeVar("T")
Starting = Callable[[], Awaitable[None]]


class TimeIsUp(TimeoutError):
    """A call reached the `timeout` of its declaration."""


def _never() -> bool:
    return False


async def within(
    timeout: float | None, name: str, work: Awaitable[T], may_abandon: Callable[[], bool] = _never
) -> T:
    """Await an async tool. If it is cut off, so is whatever it started, before the next call."""
    watch_running_loop()
    with anyio.move_on_after(timeout):
        result: T = await ending_side_work(work, may_abandon)
        return result
    raise TimeIsUp(f"{name} timed out after {timeout:g}s, and was cut off")


async def keeping_its_place(work: Callable[[Starting], Awaitable[T]], is_threaded: bool) -> T:
    """Run a call that waits at the gate, awaits the function that it is given, and starts its tool.

    Cancelling an await does not stop a thread. So once a threaded tool has started, a cancellation
    waits for its end, and the call keeps its place.
    """
    if not is_threaded:
        return await work(anyio.lowlevel.checkpoint_if_cancelled)
    is_cancelled, scope = cancellation_test(), anyio.CancelScope()
    outcome: Future[T] = Future()

    async def starting() -> None:
        if is_cancelled():  # and it has yet to reach this task
            await anyio.sleep_forever()
        scope.shield = True

    async def run() -> None:
        with scope:
            try:
                outcome.set_result(await work(starting))
            except Exception as error:  # a task group would change its cause
                outcome.set_exception(error)

    await in_own_task(run)
    if not outcome.done():  # the tool itself raised a cancellation
        raise anyio.get_cancelled_exc_class()
    return outcome.result()
