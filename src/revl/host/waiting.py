"""Waiting for the first of several things.

Work that changes the system is never cancelled from outside. It watches flags, and so always
gets to record how it ended.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Flag:
    """Set once, and then true for good."""

    __slots__ = ("_is_set", "waiters")

    def __init__(self) -> None:
        self._is_set = False
        self.waiters: set[asyncio.Future[None]] = set()

    def __bool__(self) -> bool:
        return self._is_set

    def set(self) -> None:
        self._is_set = True
        for waiter in self.waiters:
            _wake(waiter)


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


def now() -> float:
    return asyncio.get_running_loop().time()


async def first(*flags: Flag, timeout: float | None = None) -> bool:
    """Wait for any of the flags. False means that the time ran out."""
    if any(flags):
        return True
    loop = asyncio.get_running_loop()
    waiter = loop.create_future()
    timer = None if timeout is None else loop.call_later(timeout, _wake, waiter)
    for flag in flags:
        flag.waiters.add(waiter)
    try:
        await waiter
    finally:
        if timer:
            timer.cancel()
        for flag in flags:
            flag.waiters.discard(waiter)
    return any(flags)


async def until(
    work: Coroutine[Any, Any, T], *flags: Flag, timeout: float | None = None
) -> T | None:
    """The result of work that only looks, or None if a flag or the time limit came first."""
    done = Flag()
    task = asyncio.create_task(work)
    task.add_done_callback(lambda _: done.set())
    await first(done, *flags, timeout=timeout)
    while not done:
        task.cancel()
        await first(done, timeout=0.05)  # a time limit inside the work can swallow a cancel
    return None if task.cancelled() else task.result()
