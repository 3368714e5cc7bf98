"""The processes of a command that a user runs through revl, and how they are ended."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from revl.host.platform import system
from revl.host.processes import Identity, Process, children_of, describe, send, with_descendants

_SECONDS_TO_PASS_ON = 3.0  # for a process to hand a signal to its children itself
_SECONDS_TO_END = 10.0
TICK = 0.02


class CommandTree:
    """A signal goes to parents first. Many pass it on, and their children must not get two."""

    def __init__(self, on_news: Callable[[Identity, int], None] = lambda *_: None) -> None:
        self._on_news = on_news
        self._members: dict[Identity, int] = {}  # each with the last signal that it has had, or 0
        self._others = set(children_of(os.getpid()))
        self._pass_on_at: float | None = None
        self._owed_term: list[Identity] = []  # not those that start later, which are cleaning up

    @property
    def has_timer(self) -> bool:
        return self._pass_on_at is not None

    def add(self, identity: Identity, signalled: int = 0) -> None:
        self._members[identity] = signalled
        self._on_news(identity, signalled)

    def look(self) -> list[Process]:
        """The live members. An orphan in a session of its own is a daemon, and no member."""
        known = (one for pid, started in self._members if (one := describe(pid)))
        roots = [one for one in known if one.identity in self._members]
        for one in map(describe, set(children_of(os.getpid())) - self._others):
            if one and one.session == os.getsid(0):
                roots.append(one)
        found = with_descendants(roots)
        for one in found:
            if one.identity not in self._members:
                self.add(one.identity)
        return [one for one in found if not one.is_zombie]

    def note_signal(self, number: int, receivers: Iterable[Process]) -> None:
        for one in receivers:
            self.add(one.identity, number)
        if number == signal.SIGTERM and self._pass_on_at is None:
            self._pass_on_at = time.monotonic() + _SECONDS_TO_PASS_ON
            self._owed_term = list(self._members)

    def tick(self) -> None:
        """A shell with a trap neither exits on TERM nor passes it on."""
        if self._pass_on_at is not None and time.monotonic() >= self._pass_on_at:
            for one in self.look():
                if one.identity in self._owed_term and not self._members[one.identity]:
                    self._send(one, signal.SIGTERM)
            self._pass_on_at = None

    def end(self, is_hurried: Callable[[], bool] = lambda: False) -> None:
        """Returns when none is left, except what even KILL cannot end."""
        began = time.monotonic()
        while living := self.look():
            waited, pids = time.monotonic() - began, {one.pid for one in living}
            if is_hurried() and waited < _SECONDS_TO_END:
                began, waited = time.monotonic() - _SECONDS_TO_END, _SECONDS_TO_END
            if waited > _SECONDS_TO_END + 1:
                return
            for one in living:
                signalled = self._members[one.identity]
                if waited >= _SECONDS_TO_END:
                    send(one, signal.SIGKILL)
                elif not signalled and one.parent not in pids:
                    self._send(one, signal.SIGTERM)
                elif signalled not in (0, signal.SIGTERM) and waited >= _SECONDS_TO_PASS_ON:
                    self._send(one, signal.SIGTERM)  # a shell's background job ignores INT
            self.tick()
            time.sleep(TICK)

    def _send(self, process: Process, number: int) -> None:
        send(process, number, signal.SIGCONT)
        self.note_signal(number, [process])


class Guard:
    """A process that ends the command if revl is killed.

    It has a copy of revl's connection to the supervisor, so a lease lasts until it is done.
    """

    def __init__(self) -> None:
        reader, self._writer = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            try:
                os.close(self._writer)
                _guard(reader)
            finally:
                os._exit(0)
        os.close(reader)
        system.adopt_orphans()

    def start(
        self, words: Sequence[str], blocked: Iterable[int] | None = None, **options: Any
    ) -> tuple[subprocess.Popen[bytes], CommandTree]:
        """`blocked` is the command's signal mask, and `options` are Popen's. Raises OSError."""

        def in_child() -> None:
            if itself := describe(os.getpid()):
                self._tell(itself.identity)  # from the child, as revl may be killed at any moment
            if blocked is not None:
                signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

        tree = CommandTree(self._tell)
        command = subprocess.Popen(words, preexec_fn=in_child, **options)
        if process := describe(command.pid):
            tree.add(process.identity)
        return command, tree

    def _tell(self, identity: Identity, signalled: int = 0) -> None:
        with suppress(OSError):
            os.write(self._writer, b"%d %d %d\n" % (*identity, signalled))

    def close(self) -> None:
        with suppress(OSError):
            os.write(self._writer, b"\n")
        os.close(self._writer)
        with suppress(ChildProcessError):
            os.waitpid(self._pid, 0)


def _guard(reader: int) -> None:
    os.setsid()  # out of reach of a signal to revl's group
    system.set_process_name(b"revl-guard")
    tree = CommandTree()
    with open(reader, "rb") as news:
        for line in news:
            if not line.strip():
                return
            pid, started, signalled = map(int, line.split())
            tree.add((pid, started), signalled)
    tree.end()
