"""Finds every process that a command started, whatever it did to get away."""

import os
from collections.abc import Iterable, Mapping

from revl.host.children import Children
from revl.host.marks import mark_of
from revl.host.processes import IS_LINUX, Identity, Process, children_of, describe, every_process


class Finder:
    """As a subreaper the supervisor is the ancestor of all, and need only look beneath itself.

    What a killed supervisor left is elsewhere, and is found by looking at every process.
    """

    def __init__(self, children: Children, stack_marks: range) -> None:
        self.stack_marks = stack_marks
        self._children = children
        # Once seen, a process stays known even if its marked parent ends first.
        self._inherited: dict[Identity, int] = {}

    def inherit(self, recorded: Mapping[Identity, int]) -> None:
        """Take over from a supervisor that died, given the services that it had recorded."""
        self._inherited.update(recorded)
        for _ in range(2):  # one pass can miss a process that forks and exits just then
            self._search(self.stack_marks)

    def forget_inherited(self) -> None:
        self._inherited.clear()

    def find(self, marks: range) -> list[Process]:
        """The processes with these marks. The stack's whole range takes the unmarked too."""
        found = {}
        if self._children.reap():
            is_all = marks == self.stack_marks
            owned = self._own_children().items()
            roots = [pid for pid, mark in owned if is_all or (mark is not None and mark in marks)]
            # A child that has just ended still counts: the next look finds what it forked.
            found = {process.pid: process for process in _with_descendants(roots)}
        if not IS_LINUX or any(mark in marks for mark in self._inherited.values()):
            found.update((process.pid, process) for process in self._search(marks))
        return list(found.values())

    def owner_of(self, pid: int) -> int | None:
        """The mark of the command that a process descends from."""
        while (process := describe(pid)) and process.parent != os.getpid():
            pid = process.parent
        return self._own_children().get(pid) if process else None

    def _own_children(self) -> dict[int, int | None]:
        known = self._children.marks
        for pid in children_of(os.getpid()):
            if pid not in known and (orphan := describe(pid)):
                by_session = self._children.sessions.get(orphan.session)
                known[pid] = mark_of(pid, self.stack_marks) or by_session
        return known

    def _search(self, marks: range) -> list[Process]:
        myself = os.getpid()
        everyone = [process for process in every_process() if process.pid != myself]
        owners: dict[Process, int] = {}
        for process in everyone:
            mark = self._inherited.get(process.identity) or mark_of(process.pid, self.stack_marks)
            if mark and mark in marks:
                owners[process] = mark
        # Each command starts a session, and no process can join one from outside.
        sessions = {process.session: mark for process, mark in owners.items()}
        for process in everyone:
            if process.session in sessions and not mark_of(process.pid, self.stack_marks):
                owners.setdefault(process, sessions[process.session])
        for process, mark in list(owners.items()):
            for descendant in _with_descendants([process.pid]):
                owners.setdefault(descendant, mark)
        for process, mark in owners.items():
            self._inherited.setdefault(process.identity, mark)
        return [process for process in owners if not process.is_zombie]


def _with_descendants(roots: Iterable[int]) -> list[Process]:
    found = []
    pids = list(roots)
    for pid in pids:
        if pid != os.getpid() and (process := describe(pid)):
            found.append(process)
            pids += children_of(pid)
    return found
