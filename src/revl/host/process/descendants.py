"""Finds every process that a command started, whatever it did to get away."""

import os
from collections.abc import Container, Iterable, Mapping

from revl.host.platform import system
from revl.host.process.children import Children
from revl.host.process.marks import ANY_STACKS_MARKS, limit_mark, mark_of, variable_mark
from revl.host.process.orphan_scan import UNMARKED, OrphanScan, is_stray
from revl.host.processes import Identity, Process, describe, process_with, with_descendants


class Descendants:
    """As a subreaper the supervisor is the ancestor of all, and need only look beneath itself.

    What an earlier supervisor left is elsewhere, as is every orphan on a system without subreapers.
    """

    def __init__(self, children: Children, stack_marks: range, keeper: int) -> None:
        self.stack_marks = stack_marks
        self._children = children
        self._scan = OrphanScan(children.sessions, (os.getpid(), keeper))
        self._is_scanning = not children.is_subreaper

    def inherit(
        self, recorded: Mapping[Identity, int], keepers: Iterable[Identity], is_all_kept: bool
    ) -> None:
        """Take over from earlier supervisors, given the processes that they had recorded."""
        self._is_scanning = True
        self._scan.forget_strangers()
        self._scan.keepers = set(keepers)
        self._scan.needs_variable = not is_all_kept
        for identity, mark in recorded.items():
            if process := process_with(identity):
                self._scan.add(process, mark)
        for _ in range(2):  # one pass can miss a process that forks and exits just then
            self._scan.look(self.stack_marks)

    def forget_inherited(self) -> None:
        self._scan.known.clear()
        self._is_scanning = not self._children.is_subreaper

    def has_inherited(self) -> bool:
        return bool(self._find_elsewhere(self.stack_marks))

    def inherited(self) -> list[tuple[Process, int]]:
        return list(self._scan.known.values())

    def find(self, marks: Container[int]) -> list[Process]:
        """The processes with these marks. The stack's whole range takes the unmarked too."""
        found = {}
        if self._children.reap() and self._children.is_subreaper:
            is_all = marks == self.stack_marks
            owned = self._own_children().items()
            roots = [pid for pid, mark in owned if is_all or (mark is not None and mark in marks)]
            # A child that has just ended still counts: the next look finds what it forked.
            found = {one.pid: one for one in with_descendants(filter(None, map(describe, roots)))}
        found.update((process.pid, process) for process in self._find_elsewhere(marks))
        return list(found.values())

    def owner_of(self, pid: int) -> int | None:
        """The mark of the command that a process descends from."""
        self._find_elsewhere(())
        while pid > 1 and (process := describe(pid)):
            if process.parent == os.getpid():
                return self._own_children().get(pid)
            known, mark = self._scan.known.get(pid, (None, None))
            if known and process_with(known.identity):
                return mark
            pid = process.parent
        return None

    def is_stranger(self, pid: int) -> bool:
        """Whether it is certain that no command of the stack started this process."""
        process = describe(pid)
        if not process or self.owner_of(pid) is not None or self._may_be_unseen_daemon(process):
            return False
        unmarked = with_descendants(filter(None, map(describe, self._own_children())))
        return all(one.pid != pid for one in unmarked)

    def claim(self, pid: int, mark: int, since: int | None) -> Identity | None:
        """The live process that a pid file names, unless it cannot be this command's.

        A daemon may have shed its marks. `since` is when the command started, while it is starting.
        """
        process = describe(pid)
        if not process or process.is_zombie:
            return None
        if self._is_scanning:
            self._scan.forget_strangers()
            self._scan.look(self.stack_marks)
        if (owner := self.owner_of(pid)) != mark:
            if owner or since is None or process.started < since:
                return None
            if process.parent == os.getpid():
                self._children.marks[pid] = mark
            elif owner == UNMARKED or self._may_be_unseen_daemon(process):
                self._scan.add(process, mark)
            else:
                return None
        # After the daemon dies, we find its workers by their session id.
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
        """Without a subreaper, a daemon that hides its environment shows no link to its command."""
        is_foreign = mark_of(process.pid, ANY_STACKS_MARKS)
        return not (self._children.is_subreaper or is_foreign) and is_stray(process)

    def _find_elsewhere(self, marks: Container[int]) -> list[Process]:
        if not self._is_scanning:
            return []
        if not self._children.is_subreaper:
            for pid, mark in self._children.marks.items():
                if mark and pid not in self._scan.known and (child := describe(pid)):
                    self._scan.add(child, mark)
        return self._scan.find(marks, self.stack_marks)

    def _own_children(self) -> dict[int, int | None]:
        known, among = self._children.marks, self.stack_marks
        if not self._children.is_subreaper:
            return known
        for pid in set(system.children_of(os.getpid())).difference(known):
            if orphan := describe(pid):
                by_session = self._children.sessions.mark_of_descendant(orphan)
                known[pid] = limit_mark(pid, among) or by_session or variable_mark(pid, among)
        return known
