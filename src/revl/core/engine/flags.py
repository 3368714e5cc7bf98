"""Waiting for the first of several things.

Work that changes the system is never cancelled from outside. It watches flags, and so always
gets to record how it ended.
"""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from anyio import Event, create_task_group, current_time, move_on_after
from anyio.lowlevel import checkpoint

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

    def extend(self, seconds: float) -> None:
        """Leave at least this long from now."""
        self._left = max(self._left, seconds + _SLICE)

    async def wait(self, *flags: Flag) -> bool:
        """Wait for any of the flags. False means that the time ran out."""
        was_late = False
        while self._left > 0 and not any(flags):
            began, length = current_time(), min(self._left, _SLICE)
            has_come = await delay(length, *flags)
            spent = current_time() - began
            is_late = spent > length + _LATE
            if was_late or not is_late:  # a loop that is always late must still time out
                self._left -= min(spent, length) if has_come else length
            was_late = is_late
        # A timer can fire before the loop has read an exit or a line that came earlier.
        for _ in range(2):
            if not any(flags):
                await checkpoint()
        return any(flags)


async def first(*flags: Flag, timeout: float | None = None) -> bool:
    """Wait for any of the flags. False means that the time limit ran out."""
    return await (delay(None, *flags) if timeout is None else TimeLimit(timeout).wait(*flags))


async def delay(seconds: float | None, *flags: Flag) -> bool:
    """Sleep without waking, where no verdict hangs on the time. True if a flag cut it short."""
    if any(flags):
        return True
    event = Event()
    wake = event.set
    for flag in flags:
        flag.waiters.add(wake)
    try:
        if seconds is None:
            await event.wait()
        else:
            with move_on_after(seconds):
                await event.wait()
    finally:
        for flag in flags:
            flag.waiters.discard(wake)
    return any(flags)


async def until(
    work: Callable[[], Awaitable[T]], *flags: Flag, limit: TimeLimit | None = None
) -> T | None:
    """The result of work that only looks, or None if a flag or the time limit came first."""
    if any(flags):
        return None
    result = None

    async def end_work() -> None:
        await (limit.wait(*flags) if limit else first(*flags))
        cancel()

    async with create_task_group() as tasks:
        cancel = tasks.cancel_scope.cancel
        tasks.start_soon(end_work)
        result = await work()
        cancel()
    return result
