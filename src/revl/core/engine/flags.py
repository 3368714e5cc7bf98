"""Waiting for the first of several things.

Work that changes the system is never cancelled from outside. It watches flags, and so always
gets to record how it ended.
"""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from revl.core.engine.tasks import current_time

T = TypeVar("T")

_SLICE = 0.25
_LATE = 0.1


class Flag:
    """Set once, and then true for good."""

    __slots__ = ("_is_set", "waiters")

    def __init__(self, is_set: bool = False) -> None:
        self._is_set = is_set
        self.waiters: set[Callable[[], None]] = set()

    def __bool__(self) -> bool:
        return self._is_set

    def set(self) -> None:
        self._is_set = True
        for wake in self.waiters:
            wake()


class TimeLimit:
    """Runs down only while it is waited for, and not while this process is paused.

    Nothing tells when a pause began. So time passes in slices, and one that ends late is repeated.
    """

    def __init__(self, seconds: float) -> None:
        self._left = seconds
        self._was_late = False

    def extend(self, seconds: float) -> None:
        """Leave at least this long from now."""
        self._left = max(self._left, seconds + _SLICE)

    @property
    def has_run_out(self) -> bool:
        return self._left <= 0

    async def spend(self, most: float, *flags: Flag) -> None:
        """One slice, which any of the flags cuts short."""
        began, length = current_time(), min(self._left, most)
        has_come = await delay(length, *flags)
        spent = current_time() - began
        is_late = spent > length + _LATE
        if self._was_late or not is_late:  # a loop that is always late must still time out
            self._left -= min(spent, length) if has_come else length
        self._was_late = is_late

    async def wait(self, *flags: Flag) -> bool:
        """Wait for any of the flags. False means that the time ran out."""
        while not (self.has_run_out or any(flags)):
            await self.spend(_SLICE, *flags)
        # A timer can fire before the loop has read an exit or a line that came earlier.
        for _ in range(2):
            if not any(flags):
                await asyncio.sleep(0)
        return any(flags)


async def first(*flags: Flag, timeout: float | None = None) -> bool:
    """Wait for any of the flags. False means that the time limit ran out."""
    return await (delay(None, *flags) if timeout is None else TimeLimit(timeout).wait(*flags))


async def delay(seconds: float | None, *flags: Flag) -> bool:
    """Sleep without waking, where no verdict hangs on the time. True if a flag cut it short."""
    if any(flags):
        return True
    loop = asyncio.get_running_loop()
    woken = loop.create_future()

    def wake() -> None:
        if not woken.done():
            woken.set_result(None)

    timer = None if seconds is None else loop.call_later(seconds, wake)
    for flag in flags:
        flag.waiters.add(wake)
    try:
        await woken
    finally:
        if timer:
            timer.cancel()
        for flag in flags:
            flag.waiters.discard(wake)
    return any(flags)


async def until(
    work: Callable[[], Coroutine[Any, Any, T]], *flags: Flag, limit: TimeLimit | None = None
) -> T | None:
    """The result of work that only looks, or None if a flag or the time limit came first."""
    if any(flags):
        return None
    task, is_done = asyncio.create_task(work()), Flag()
    task.add_done_callback(lambda _: is_done.set())
    try:
        await (limit.wait(is_done, *flags) if limit else first(is_done, *flags))
    finally:
        task.cancel()
    await first(is_done)
    return None if task.cancelled() else task.result()


async def await_descriptor(fd: int, to_write: bool = False) -> None:
    """Until it can be read, or written. Nothing else may close it meanwhile."""
    loop, is_ready = asyncio.get_running_loop(), Flag()
    (loop.add_writer if to_write else loop.add_reader)(fd, is_ready.set)
    try:
        await first(is_ready)
    finally:
        (loop.remove_writer if to_write else loop.remove_reader)(fd)
