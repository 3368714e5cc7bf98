"""Waiting for the first of several things.

Work that changes the system is never cancelled from outside. It watches flags, and so always
gets to record how it ended.
"""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from anyio import Event, move_on_after

T = TypeVar("T")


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


async def first(*flags: Flag, timeout: float | None = None) -> bool:
    """Wait for any of the flags. False means that the time ran out."""
    if any(flags):
        return True
    event = Event()
    wake = event.set
    for flag in flags:
        flag.waiters.add(wake)
    try:
        if timeout is None:
            await event.wait()
        else:
            with move_on_after(timeout):
                await event.wait()
    finally:
        for flag in flags:
            flag.waiters.discard(wake)
    return any(flags)


async def until(
    work: Callable[[], Awaitable[T]], *flags: Flag, timeout: float | None = None
) -> T | None:
    """The result of work that only looks, or None if a flag or the time limit came first."""
    if any(flags):
        return None
    with move_on_after(timeout) as scope:
        cancel = scope.cancel
        for flag in flags:
            flag.waiters.add(cancel)
        try:
            return await work()
        finally:
            for flag in flags:
                flag.waiters.discard(cancel)
    return None
