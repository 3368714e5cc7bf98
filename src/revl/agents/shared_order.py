"""Keeps the calls of one `emit` apart from those of other emits and of gates, in this process.

An emit or a gate first admits a call by its own order. The call then takes a hold here, and waits
for the conflicting holds of other parties. Only holds that are inside the same call, or inside
none, can conflict, so a nested emit never waits for the call that made it.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from types import FrameType

from revl.agents.claim import Claim
from revl.agents.waking import Wait, Wake, task_wait, thread_wait

_SECONDS_BETWEEN_LOOKS = 0.2  # for a call that is waiting for this thread

inside: ContextVar["Hold | None"] = ContextVar("revl_hold", default=None)
_holds: dict["Hold", None] = {}  # in order of arrival
_lock = threading.Lock()  # for arriving and starting; leaving needs none, as a finalizer may do it

# Holds that are already in order among themselves: those of one emit, or those of all gates.
Party = set["Hold"]
GATES: Party = set()


class Hold:
    """A call's place. Unless it `is_running` at once, wait for it."""

    __slots__ = ("claim", "is_running", "origin", "outer", "party", "thread", "uses_gates", "wakes")

    def __init__(self, party: Party, claim: Claim, outer: "Hold | None") -> None:
        self.party = party
        self.claim = claim
        self.outer = outer and _innermost(outer)
        self.origin = self.thread = threading.get_ident()
        self.uses_gates = False
        self.wakes: list[Wake] = []
        with _lock:
            self.is_running = len(_holds) == len(party)
            _holds[self] = None
            party.add(self)
        if not self.is_running:
            self._try_to_start()

    def leave(self) -> None:
        self.party.discard(self)  # first, so that a party never counts more holds than there are
        _holds.pop(self, None)
        while self.wakes:
            with suppress(IndexError, RuntimeError):  # another thread took it, or its loop closed
                self.wakes.pop()()

    async def wait(self) -> None:
        import anyio  # `revl mcp` does without it, and never waits here

        for wait in self._waits(task_wait):
            with anyio.move_on_after(_SECONDS_BETWEEN_LOOKS):
                await wait()

    def wait_in_thread(self) -> None:
        for wait in self._waits(partial(thread_wait, _SECONDS_BETWEEN_LOOKS)):
            wait()

    def _waits(self, make_wait: Callable[[], tuple[Wait, Wake]]) -> Iterator[Wait]:
        while blocker := self._try_to_start():
            wait, wake = make_wait()
            blocker.wakes.append(wake)
            if blocker in _holds:
                yield wait
            with suppress(ValueError):  # it was woken
                blocker.wakes.remove(wake)
                self.outer = _call_awaiting_this_thread() or self.outer

    def _try_to_start(self) -> "Hold | None":
        """Returns the latest hold that is in its way, if any."""
        with _lock:
            outer, is_earlier = _innermost(self.outer), False
            for other in reversed(list(_holds)):
                is_earlier = is_earlier or other is self
                if other.party is self.party:
                    continue
                if self.party is GATES:
                    # A call that uses a gate may be queued there behind this one. So we wait
                    # neither for such a call, nor for one that may be waiting for it.
                    is_ahead = other.is_running and not other.uses_gates
                else:
                    is_ahead = other.is_running or is_earlier
                is_rival = is_ahead and _innermost(other.outer) is outer
                if is_rival and self.claim.conflicts_with(other.claim):
                    return other
            self.is_running = True
            return None


def note_thread() -> None:
    """The current call's function is about to run on this thread."""
    if hold := inside.get():
        hold.thread = threading.get_ident()


def may_work_for_a_call() -> bool:
    """For a thread without a call's context: whether a running call may have handed it work."""
    running = [hold for hold in list(_holds) if hold.is_running]
    makers = {threading.main_thread().ident, *(hold.origin for hold in running)}
    return bool(running) and threading.get_ident() not in makers


def note_use_of_gate() -> None:
    hold = inside.get()
    while hold:
        hold.uses_gates = True
        hold = hold.outer


def _innermost(hold: Hold | None) -> Hold | None:
    while hold and hold not in _holds:
        hold = hold.outer
    return hold


def _call_awaiting_this_thread() -> Hold | None:
    """A new thread has no context to tell which call it is inside, but that call's stack does."""
    if threading.current_thread() is threading.main_thread():
        return None
    stacks = sys._current_frames()
    jobs = [getattr(one, "future", None) for one in _objects_of(stacks.pop(threading.get_ident()))]
    ours = {id(one) for one in (threading.current_thread(), *jobs) if one is not None}
    for hold in reversed(list(_holds)):
        if hold.is_running and ours.intersection(map(id, _objects_of(stacks.get(hold.thread)))):
            return hold
    return None


def _objects_of(frame: FrameType | None) -> Iterator[object]:
    """The threads, jobs and futures that the standard library is busy with on this stack."""
    while frame:
        if frame.f_globals.get("__name__", "").startswith(("threading", "concurrent.futures")):
            names = frame.f_locals
            yield names.get("self")
            if isinstance(futures := names.get("fs"), set | list):
                yield from list(futures)
        frame = frame.f_back


def _forget_parents_holds() -> None:
    global _lock
    _lock = threading.Lock()
    for hold in list(_holds):
        hold.wakes.clear()
        hold.leave()


os.register_at_fork(after_in_child=_forget_parents_holds)
