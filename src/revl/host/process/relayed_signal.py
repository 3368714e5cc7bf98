"""Gives each process of a tree a signal once, whether or not its parent passes the signal on.

npm, uv and make pass it on, a shell does not, and many servers take a second signal as an order to
quit at once. Nothing tells the two sorts of parent apart beforehand. So the whole tree is paused,
and is then signalled and resumed from the top down. What a parent sends to a paused child stays
pending, and the system merges that with the signal from revl.
"""

import signal
from collections.abc import Callable

from revl.core.engine.flags import Flag, TimeLimit, delay
from revl.core.engine.tasks import current_time as now
from revl.host.platform import system
from revl.host.processes import Process, is_alive, send

_TIME_TO_PAUSE = 0.2  # one that waits for a disk may not pause at all
_TIME_TO_PASS_ON = 0.5
_FIRST_LOOK, _LONGEST_LOOK = 0.001, 0.02


def has_parent_and_child(members: list[Process]) -> bool:
    pids = {member.pid for member in members}
    return any(member.parent in pids for member in members)


class RelayedSignal:
    def __init__(self, number: int, limit: TimeLimit, hurry: Flag, has_terminal: bool) -> None:
        self._number = number
        self._limit = limit
        self._hurry = hurry
        self._has_terminal = has_terminal
        self._members: dict[int, Process] = {}
        self._handlers: set[int] = set()  # those that the signal does not end at once
        self._paused: set[int] = set()
        self._seen_paused: set[int] = set()
        self._resumed: dict[int, float] = {}  # when each handler was
        self._had_it_early: set[int] = set()  # so a signal from the parent would not show

    async def deliver(self, find: Callable[[], list[Process]]) -> list[Process]:
        """Returns those that got it. Only a launcher's wait counts against the time limit."""
        try:
            await self._pause(find)
            self._handlers = {
                pid for pid in self._members if system.handles_signal(pid, self._number)
            }
            self._seen_paused = {pid for pid in self._handlers if not system.is_unpaused(pid)}
            look = _FIRST_LOOK
            while self._paused and not (self._hurry or self._limit.has_run_out):
                if due := [pid for pid in self._paused if self._is_due(pid)]:
                    self._resume(due)
                    continue
                if self._paused & self._handlers:
                    await delay(look, self._hurry)
                else:
                    await self._limit.spend(look, self._hurry)
                look = min(2 * look, _LONGEST_LOOK)
        finally:
            self._resume(list(self._paused))
            for member in self._members.values():
                send(member, signal.SIGCONT)  # su and sudo pause when their child does
        return list(self._members.values())

    async def _pause(self, find: Callable[[], list[Process]]) -> None:
        """Once all are paused none can fork, so a last look misses nobody."""
        deadline, is_still = now() + _TIME_TO_PAUSE, False
        while True:
            new = [one for one in find() if one.pid not in self._members]
            for member in new:
                self._members[member.pid] = member
                self._paused.add(member.pid)
                send(member, signal.SIGSTOP)
            if (is_still and not new) or now() > deadline:
                return
            while any(map(system.is_unpaused, self._members)) and now() <= deadline:
                await delay(_FIRST_LOOK)
            is_still = True

    def _is_due(self, pid: int) -> bool:
        above = self._ancestors(pid)
        wrappers = [one for one in above if one in self._handlers]
        if any(one in self._paused for one in (wrappers if self._has_terminal else above)):
            return False
        if pid not in self._handlers:
            # If a launcher ended first, the terminal could hang up on a server that is stopping.
            return not (self._has_terminal and self._has_live_descendant(pid))
        if pid not in self._had_it_early and system.is_signal_pending(pid, self._number):
            return True
        if self._was_resumed_by_a_wrapper(pid):
            return True
        return not any(map(self._may_still_pass_it_on, wrappers))

    def _was_resumed_by_a_wrapper(self, pid: int) -> bool:
        """`timeout` sends SIGCONT after the signal, so its child has had that already."""
        has_wrapper = any(one in self._resumed for one in self._ancestors(pid))
        return has_wrapper and pid in self._seen_paused and system.is_unpaused(pid)

    def _may_still_pass_it_on(self, pid: int) -> bool:
        return now() < self._resumed[pid] + _TIME_TO_PASS_ON and self._is_alive(pid)

    def _resume(self, pids: list[int]) -> None:
        self._paused.difference_update(pids)
        unasked = [pid for pid in pids if not self._was_resumed_by_a_wrapper(pid)]
        if resumed_handlers := self._handlers.intersection(pids):
            self._had_it_early.update(
                pid
                for pid in self._paused & self._handlers
                if resumed_handlers.intersection(self._ancestors(pid))
                and system.is_signal_pending(pid, self._number)
            )
            self._resumed.update(dict.fromkeys(resumed_handlers, now()))
        for number in (self._number, signal.SIGCONT):  # in turn, as siblings may signal each other
            for pid in unasked:
                send(self._members[pid], number)

    def _ancestors(self, pid: int) -> list[int]:
        found: list[int] = []
        while (pid := self._members[pid].parent) in self._members and pid not in found:
            found.append(pid)
        return found

    def _has_live_descendant(self, pid: int) -> bool:
        """What a shell has left in the background counts as the descendant of the leader."""
        is_leader = self._members[pid].session == pid
        return any(
            (is_leader or pid in self._ancestors(other)) and other != pid and self._is_alive(other)
            for other in self._members
        )

    def _is_alive(self, pid: int) -> bool:
        return is_alive(self._members[pid].identity)
