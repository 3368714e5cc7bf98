"""Looks through all processes for those of a stack that are not beneath its supervisor."""

import time
from collections.abc import Container, Iterable

from revl.host.platform import system
from revl.host.platform.shared import HIDDEN
from revl.host.process.marks import limit_mark, variable_mark
from revl.host.process.sessions import Sessions
from revl.host.processes import Identity, Process, describe, process_with

UNMARKED = 0
_SECONDS_TO_TRUST_A_PID = 0.5  # no pid comes round again that quickly
_SECONDS_BETWEEN_LOOKS = 0.02


class OrphanScan:
    """A process is the stack's by its limit, its parent or its session, which it cannot copy.

    The variable can be copied, as by `export -p`. It counts only for an orphan outside a stranger's
    session, and only if no keeper can tell.
    """

    def __init__(self, sessions: Sessions, spared: Iterable[int]) -> None:
        # Once seen, a process stays known even if its marked parent ends first.
        self.known: dict[int, tuple[Process, int]] = {}
        self.keepers: set[Identity] = set()
        self.needs_variable = True
        self._sessions = sessions
        self._spared = set(spared)
        self._by_variable: set[int] = set()  # these vouch for no session but one that they lead
        self._strangers: set[int] = set()
        self._strangers_expire = self._looked = 0.0

    def add(self, process: Process, mark: int, is_by_variable: bool = False) -> None:
        self.known[process.pid] = process, mark
        if is_by_variable:
            self._by_variable.add(process.pid)

    def find(self, marks: Container[int], among: range) -> list[Process]:
        is_all = marks == among
        # An empty answer needs a new look. One that misses a newcomer is followed by another.
        must_look = time.monotonic() > self._looked + _SECONDS_BETWEEN_LOOKS
        while True:
            if must_look:
                self.look(among)
            wanted = [old for old, mark in self.known.values() if is_all or mark in marks]
            found = [process for old in wanted if (process := self._if_alive(old))]
            if found or (must_look and not wanted):  # those that just ended may have forked first
                return found
            must_look = True

    def forget_strangers(self) -> None:
        """Examine every process again at the next look, as more is known about the stack now."""
        self._strangers.clear()

    def look(self, among: range) -> None:
        """Each process is read once, so that stopping many services does not read all for each."""
        if time.monotonic() > self._strangers_expire:
            self._strangers.clear()
            for old, _ in list(self.known.values()):
                self._if_alive(old)
            self._strangers_expire = time.monotonic() + _SECONDS_TO_TRUST_A_PID
        # A keeper's list of children includes those that /proc hides.
        keepers = [keeper[0] for keeper in self.keepers if process_with(keeper)]
        kept = {pid for keeper in keepers for pid in system.children_of(keeper)}
        pids = kept.union(system.all_pids())
        self._strangers &= pids - kept
        fresh = pids - self._strangers - self.known.keys() - self._spared
        new = [one for one in map(describe, fresh) if one and not one.is_zombie]
        for one in new:
            if mark := limit_mark(one.pid, among):
                self.add(one, mark)
        new = self._claim_relatives(new)
        for one in new:
            if one.pid in kept:
                self.add(one, variable_mark(one.pid, among) or UNMARKED)
            elif self.needs_variable and (mark := variable_mark(one.pid, among)) and is_stray(one):
                self.add(one, mark, is_by_variable=True)
        self._claim_relatives(new)
        self._strangers |= fresh - self.known.keys()
        self._looked = time.monotonic()

    def _if_alive(self, old: Process) -> Process | None:
        process = process_with(old.identity)
        if not process or process.is_zombie:
            del self.known[old.pid]
            self._by_variable.discard(old.pid)
            return None
        if self._vouches(process):
            self._sessions.vouch(process.session, self.known[old.pid][1])
        return process

    def _vouches(self, process: Process) -> bool:
        return process.pid not in self._by_variable or process.session == process.pid

    def _claim_relatives(self, new: list[Process]) -> list[Process]:
        """Add the children and session members of known processes, and return the others."""
        while new := [one for one in new if one.pid not in self.known]:
            count = len(self.known)
            sessions = {one.session: m for one in new if (m := self._sessions.proven_by(one))}
            sessions |= {one.session: m for one, m in self.known.values() if self._vouches(one)}
            for one in new:
                if one.parent in self.known:
                    self.add(one, self.known[one.parent][1], one.parent in self._by_variable)
                elif one.session in sessions:
                    self.add(one, sessions[one.session])
            if len(self.known) == count:
                break
        return new


def is_stray(process: Process) -> bool:
    """Whether it is placed as a daemon is, and not as a program that someone has started."""
    leader = describe(process.session) if process.session != process.pid else None
    if leader and not leader.is_zombie:
        return False
    # Orphans go to init, or to a service manager just beneath it.
    parent = describe(process.parent)
    if not parent or parent.pid == 1:
        return True
    return parent.parent in (1, HIDDEN) and parent.session != process.session
