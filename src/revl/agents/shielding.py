"""Work that must reach its end, however often its caller is cancelled."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

import anyio
import anyio.from_thread
import anyio.lowlevel

T = TypeVar("T")
Starting = Callable[[], Awaitable[None]]


async def in_own_task(
    work: Callable[[], Awaitable[object]], on_cancel: Callable[[], object] | None = None
) -> None:
    """Wait for the work to end, and only then let a cancellation go on.

    A second native `Task.cancel()` pierces a shield. Another task gets only anyio's own
    cancellation, which a shield does stop.
    """
    finished = anyio.Event()

    async def run() -> None:
        try:
            await work()
        finally:
            finished.set()

    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run)
            try:
                await finished.wait()
            except BaseException:
                if on_cancel:
                    on_cancel()
                raise
    except BaseExceptionGroup as group:  # such as trio's KeyboardInterrupt
        raise group.exceptions[0] from None
    await anyio.lowlevel.checkpoint_if_cancelled()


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


def cancellation_test() -> Callable[..., bool]:
    """Tells the current task's children of its cancellation, before that has been delivered."""
    task = None
    with suppress(RuntimeError):  # under trio
        task = asyncio.current_task()
    requests = task.cancelling() if task else 0

    cancelled = anyio.get_cancelled_exc_class()

    def is_cancelled(in_thread: bool = False) -> bool:
        if task is not None and task.cancelling() > requests:
            return True
        if not in_thread:
            return anyio.current_effective_deadline() == -math.inf
        try:
            anyio.from_thread.check_cancelled()
        except cancelled:
            return True
        return False

    return is_cancelled
