"""Finds every process that a command started, whatever it did to get away."""

import os
from collections.abc import Container, Iterable, Mapping

from revl.host.platform import system
from revl.host.process.children import Children
from revl.host.process.marks import ANY_STACKS_MARKS, limit_mark, mark_of, variable_mark
from revl.host.process.orphan_scan import UNMARKED, OrphanScan, is_stray
from revl.host.processes import Identity, Process, describe, process_with


class Descendants:
    """As a subreaper the supervisor is the ancestor of all, and need only look beneath itself.

    What an earlier supervisor left is elsewhere, as is every orphan on a system without subreapers.
    """

    def __init__(self, children: Children, stack_marks: range, keeper: int) -> None:
        self.stack_marks = stack_marks
        self._children = children
        self._search = OrphanScan(children.sessions, (os.getpid(), keeper))
        self._is_searching = not children.is_subreaper

    def inherit(
        self, recorded: Mapping[Identity, int], keepers: Iterable[Identity], is_all_kept: bool
    ) -> None:
        """Take over from earlier supervisors, given the processes that they had recorded."""
        self._is_searching = True
        self._search.forget_strangers()
        self._search.keepers = set(keepers)
        self._search.needs_variable = not is_all_kept
        for identity, mark in recorded.items():
            if process := process_with(identity):
                self._search.add(process, mark)
        for _ in range(2):  # one pass can miss a process that forks and exits just then
            self._search.look(self.stack_marks)

    def forget_inherited(self) -> None:
        self._search.known.clear()
        self._is_searching = not self._children.is_subreaper

    def has_inherited(self) -> bool:
        return bool(self._find_elsewhere(self.stack_marks))

    def inherited(self) -> list[tuple[Process, int]]:
        return list(self._search.known.values())

    def find(self, marks: Container[int]) -> list[Process]:
        """The processes with these marks. The stack's whole range takes the unmarked too."""
        found = {}
        if self._children.reap() and self._children.is_subreaper:
            is_all = marks == self.stack_marks
            owned = self._own_children().items()
            roots = [pid for pid, mark in owned if is_all or (mark is not None and mark in marks)]
            # A child that has just ended still counts: the next look finds what it forked.
            found = {process.pid: process for process in _with_descendants(roots)}
        found.update((process.pid, process) for process in self._find_elsewhere(marks))
        return list(found.values())

    def owner_of(self, pid: int) -> int | None:
        """The mark of the command that a process descends from."""
        self._find_elsewhere(())
        while pid > 1 and (process := describe(pid)):
            if process.parent == os.getpid():
                return self._own_children().get(pid)
            known, mark = self._search.known.get(pid, (None, None))
            if known and process_with(known.identity):
                return mark
            pid = process.parent
        return None

    def claim(self, pid: int, mark: int, since: int | None) -> Identity | None:
        """The live process that a pid file names, unless it cannot be this command's.

        A daemon may have shed its marks. `since` is when the command started, while it is starting.
        """
        process = describe(pid)
        if not process or process.is_zombie:
            return None
        if self._is_searching:
            self._search.forget_strangers()
            self._search.look(self.stack_marks)
        if (owner := self.owner_of(pid)) != mark:
            if owner or since is None or process.started < since:
                return None
            if process.parent == os.getpid():
                self._children.marks[pid] = mark
            elif owner == UNMARKED or self._may_be_unseen_daemon(process):
                self._search.add(process, mark)
            else:
                return None
        # Its session tells whose its workers are, once it has died.
        sessions, is_own = self._children.sessions, self._children.is_subreaper
        if (is_own or process.session == pid) and sessions.mark_of_descendant(process) != mark:
            sessions.vouch(process.session, mark)
        return process.identity

    def may_have(self, mark: int) -> bool:
        """Whether a process with this mark is left, or one that may have shed it."""
        if not self._children.is_subreaper or self.find((mark, UNMARKED)):
            return True
        return None in self._own_children().values()

    def _may_be_unseen_daemon(self, process: Process) -> bool:
        """Without a subreaper, nothing ties a daemon that hides its environment to its command."""
        is_foreign = mark_of(process.pid, ANY_STACKS_MARKS)
        return not (self._children.is_subreaper or is_foreign) and is_stray(process)

    def _find_elsewhere(self, marks: Container[int]) -> list[Process]:
        if not self._is_searching:
            return []
        for pid, mark in () if self._children.is_subreaper else self._children.marks.items():
            if mark and pid not in self._search.known and (child := describe(pid)):
                self._search.add(child, mark)
        return self._search.find(marks, self.stack_marks)

    def _own_children(self) -> dict[int, int | None]:
        known, among = self._children.marks, self.stack_marks
        for pid in system.children_of(os.getpid()) if self._children.is_subreaper else ():
            if pid not in known and (orphan := describe(pid)):
                by_session = self._children.sessions.mark_of_descendant(orphan)
                known[pid] = limit_mark(pid, among) or by_session or variable_mark(pid, among)
        return known


def _with_descendants(roots: Iterable[int]) -> list[Process]:
    found = []
    pids = list(roots)
    for pid in pids:
        if pid != os.getpid() and (process := describe(pid)):
            found.append(process)
            pids += system.children_of(pid)
    return found
