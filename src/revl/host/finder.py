"""Finds every process that a command started, whatever it did to get away."""

import os
import time
from collections.abc import Container, Iterable, Mapping

from revl.host.children import Children
from revl.host.marks import mark_of
from revl.host.processes import IS_LINUX, Identity, Process, all_pids, children_of, describe

_UNMARKED = 0
_SECONDS_TO_TRUST_A_PID = 0.5  # no pid comes round again that quickly


class Finder:
    """As a subreaper the supervisor is the ancestor of all, and need only look beneath itself.

    What an earlier supervisor left is elsewhere, and is found by looking at every process.
    """

    def __init__(self, children: Children, stack_marks: range, keeper: int) -> None:
        self.stack_marks = stack_marks
        self._children = children
        self._revl = (os.getpid(), keeper)
        self._is_searching = not IS_LINUX
        self._old_keepers: set[Identity] = set()
        # Once seen, a process stays known even if its marked parent ends first.
        self._inherited: dict[int, tuple[Process, int]] = {}
        self._strangers: set[int] = set()
        self._strangers_expire = 0.0

    def inherit(self, recorded: Mapping[Identity, int], keepers: Iterable[Identity]) -> None:
        """Take over from earlier supervisors, given the commands that they had recorded."""
        self._is_searching = True
        self._old_keepers = set(keepers)
        for identity, mark in recorded.items():
            if (process := describe(identity[0])) and process.identity == identity:
                self._inherited[process.pid] = process, mark
        for _ in range(2):  # one pass can miss a process that forks and exits just then
            self._look_for_new()

    def forget_inherited(self) -> None:
        self._inherited.clear()
        self._is_searching = not IS_LINUX

    def has_inherited(self) -> bool:
        return self._is_searching and bool(self._search(self.stack_marks))

    def inherited(self) -> list[tuple[Process, int]]:
        return list(self._inherited.values())

    def find(self, marks: Container[int]) -> list[Process]:
        """The processes with these marks. The stack's whole range takes the unmarked too."""
        found = {}
        if self._children.reap():
            is_all = marks == self.stack_marks
            owned = self._own_children().items()
            roots = [pid for pid, mark in owned if is_all or (mark is not None and mark in marks)]
            # A child that has just ended still counts: the next look finds what it forked.
            found = {process.pid: process for process in _with_descendants(roots)}
        if self._is_searching:
            found.update((process.pid, process) for process in self._search(marks))
        return list(found.values())

    def owner_of(self, pid: int) -> int | None:
        """The mark of the command that a process descends from."""
        while pid > 1 and (process := describe(pid)):
            if process.parent == os.getpid():
                return self._own_children().get(pid)
            known, mark = self._inherited.get(pid, (None, None))
            if known and known.identity == process.identity:
                return mark
            pid = process.parent
        return None

    def _own_children(self) -> dict[int, int | None]:
        known = self._children.marks
        for pid in children_of(os.getpid()):
            if pid not in known and (orphan := describe(pid)):
                by_session = self._children.sessions.get(orphan.session)
                known[pid] = mark_of(pid, self.stack_marks) or by_session
        return known

    def _search(self, marks: Container[int]) -> list[Process]:
        is_all = marks == self.stack_marks
        while True:
            self._look_for_new()
            wanted = [old for old, mark in self._inherited.values() if is_all or mark in marks]
            found = [process for old in wanted if (process := self._if_alive(old))]
            if found or not wanted:  # or those that have just ended may have forked first
                return found

    def _if_alive(self, old: Process) -> Process | None:
        process = describe(old.pid)
        if process and process.identity == old.identity and not process.is_zombie:
            return process
        del self._inherited[old.pid]
        return None

    def _look_for_new(self) -> None:
        """Each process is read once, so that stopping many services does not read all for each."""
        pids = set(all_pids())
        if time.monotonic() > self._strangers_expire:
            self._strangers.clear()
            self._strangers_expire = time.monotonic() + _SECONDS_TO_TRUST_A_PID
            for old, _ in list(self._inherited.values()):
                self._if_alive(old)
        self._strangers &= pids
        fresh = pids - self._strangers - self._inherited.keys() - set(self._revl)
        new = [one for one in map(describe, fresh) if one and not one.is_zombie]
        marks = {one.pid: mark_of(one.pid, self.stack_marks) for one in new}
        self._inherited.update((one.pid, (one, mark)) for one in new if (mark := marks[one.pid]))
        self._claim_relatives([one for one in new if not marks[one.pid]])
        self._strangers |= fresh - self._inherited.keys()

    def _claim_relatives(self, unmarked: list[Process]) -> None:
        keepers = {keeper[0] for keeper in self._old_keepers if _exists(keeper)} if unmarked else ()
        while unmarked:
            # Each command starts a session, and no process can join one from outside.
            sessions = {one.session: mark for one, mark in self._inherited.values()}
            claimed = {}
            for one in unmarked:
                if one.parent in self._inherited:
                    claimed[one.pid] = one, self._inherited[one.parent][1]
                elif one.session in sessions or one.parent in keepers:
                    claimed[one.pid] = one, sessions.get(one.session, _UNMARKED)
            self._inherited.update(claimed)
            unmarked = [one for one in unmarked if claimed and one.pid not in claimed]


def _exists(identity: Identity) -> bool:
    process = describe(identity[0])
    return bool(process and process.identity == identity)


def _with_descendants(roots: Iterable[int]) -> list[Process]:
    found = []
    pids = list(roots)
    for pid in pids:
        if pid != os.getpid() and (process := describe(pid)):
            found.append(process)
            pids += children_of(pid)
    return found
