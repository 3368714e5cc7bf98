"""Keeps a call's place at the gate for as long as its thread runs."""

from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TypeVar

import anyio
import anyio.lowlevel

from revl.agents.shielding import cancellation_test, in_own_task

T = TypeVar("T")
Starting = Callable[[], Awaitable[None]]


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
