"""Runs a user's function, plain or async, in a context of its own."""

import inspect
import operator
import types
from collections.abc import Awaitable, Callable, Generator
from contextvars import Context
from typing import Any

import anyio
import anyio.to_thread

from revl.agents.declaration import is_async
from revl.agents.shared_order import note_thread


async def invoke(
    function: Callable[[], Any],
    threads: anyio.CapacityLimiter | None = None,
    in_thread: bool = True,
    may_abandon: bool = False,
) -> Any:
    """By default a plain function runs in a thread, which is waited for after a cancellation."""

    def in_a_list() -> list[Any]:  # trio refuses a coroutine from a thread
        note_thread()
        return [function()]

    if is_async(function) or not in_thread:
        result = function()
    else:
        [result] = await anyio.to_thread.run_sync(
            in_a_list, abandon_on_cancel=may_abandon, limiter=threads
        )
    return await result if inspect.isawaitable(result) else result


def in_context(context: Context, work: Awaitable[Any]) -> Awaitable[Any]:
    """Await `work` with its own context variables. A task for each call would cost far more."""
    return step_by_step(work, context.run)


@types.coroutine
def step_by_step(
    awaitable: Awaitable[Any],
    run: Callable[..., Any] = operator.call,
    before_throw: Callable[[], object] | None = None,
) -> Generator[Any, Any, Any]:
    """As `await`, but `run` makes each step, and `before_throw` sees a cancellation coming."""
    work: Any = awaitable if isinstance(awaitable, types.GeneratorType) else awaitable.__await__()
    resume = work.send
    value: Any = None
    while True:
        try:
            waited_for = run(resume, value)
        except StopIteration as done:
            return done.value
        try:
            resume, value = work.send, (yield waited_for)
        except BaseException as thrown:
            if before_throw:
                before_throw()
            resume, value = work.throw, thrown
