"""The supervisor's parent, which sleeps unless the supervisor is killed.

As a subreaper it then inherits the stack's processes. It notes how each command ends, and passes
their output on to the logs until the next supervisor takes that over. It exits once it has no
child and no pipe left.
"""

import os
import select
import signal
from collections.abc import Callable

from revl.host.files.pipes import CHUNK, READS_TO_DRAIN, open_to_read
from revl.host.output import secrets
from revl.host.output.logs import Log
from revl.host.platform import system
from revl.host.platform.shared import HIDDEN
from revl.host.process.ledger import Attempt, Ledger, LedgerContents, ledger_path
from revl.host.process.marks import mark_of, marks_beside
from revl.host.process.signals import SignalPipe
from revl.host.processes import Identity, describe, own_identity, reap_children

RELEASE_SIGNAL = signal.SIGUSR1
_MS_BETWEEN_READS = None if system.POLL_REPORTS_END_OF_FIFO else 500


def fork_with_keeper(scratch: str, logs: str, let_go: Callable[[], None]) -> Identity:
    """Returns the keeper's identity, in the child. This process stays behind as the keeper."""
    system.adopt_orphans()
    keeper = own_identity()
    # The next supervisor may ask before this process has seen the last one die.
    signal.pthread_sigmask(signal.SIG_BLOCK, [RELEASE_SIGNAL])
    if supervisor := os.fork():
        let_go()
        try:
            system.set_process_name(b"revl-keeper")
            if os.waitpid(supervisor, 0)[1]:
                _Keeper(ledger_path(scratch, keeper), scratch, logs).run()
        finally:
            os._exit(0)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [RELEASE_SIGNAL])
    return keeper


class _Keeper:
    def __init__(self, path: str, scratch: str, logs: str) -> None:
        contents = LedgerContents(path)
        self._ledger = Ledger(path)
        self._poller = select.poll()
        self._pipes: dict[int, Log] = {}
        for secret in contents.secrets:
            secrets.hide(secret)
        by_name = {name: Log(logs, name) for name in contents.pipes.values()}
        for name, log in by_name.items():
            log.copy_to(contents.log_files.get(name))
        for pipe, name in contents.pipes.items():
            if (fd := open_to_read(os.path.join(scratch, pipe))) is not None:
                self._pipes[fd] = by_name[name]
                self._poller.register(fd, select.POLLIN)
        self._running = {
            attempt.pid: name
            for name, attempt in contents.attempts.items()
            if attempt.pid and attempt.status is None
        }
        for name, attempt in list(contents.attempts.items())[-1:]:
            if not (attempt.pid or attempt.has_not_started):
                self._find_last_spawn(name, attempt)

    def run(self) -> None:
        signals = SignalPipe(signal.SIGCHLD, RELEASE_SIGNAL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [RELEASE_SIGNAL])
        self._poller.register(signals, select.POLLIN)
        for fd in list(self._pipes):
            self._drain(fd)  # a pipe that has had no writer since it was opened is never reported
        # What the supervisor had adopted is no child of this process, but still needs a reader.
        while reap_children(self._note_ending) or self._pipes:
            ready = [fd for fd, _ in self._poller.poll(_MS_BETWEEN_READS)]
            for fd in ready or list(self._pipes):
                if fd == signals.fileno() and RELEASE_SIGNAL in signals.read():
                    self._release()
                elif fd in self._pipes:
                    self._read(fd)
        if system.adopt_orphans():
            self._ledger.note("emptied")
        self._release()

    def _find_last_spawn(self, name: str, attempt: Attempt) -> None:
        """The supervisor died in the middle of a spawn, which may or may not have happened."""
        children = filter(None, map(describe, system.children_of(os.getpid())))
        new = [one for one in children if one.started >= attempt.began or one.started == HIDDEN]
        among = marks_beside(attempt.mark)
        marks = {one: mark_of(one.pid, among) for one in new if one.pid not in self._running}
        if ours := [one for one, mark in marks.items() if mark == attempt.mark]:
            pid = min(ours, key=lambda one: (one.started, one.pid)).pid
            self._running[pid] = name
            self._ledger.note("started", name, pid)
        elif all(marks.values()) and system.adopt_orphans():
            self._ledger.note("unstarted", name)

    def _note_ending(self, pid: int, status: int) -> None:
        if name := self._running.pop(pid, None):
            self._ledger.note_ending(name, status)

    def _read(self, fd: int) -> bool:
        try:
            data = os.read(fd, CHUNK)
        except BlockingIOError:
            return False
        if data:
            self._pipes[fd].write(data)
        else:
            self._close(fd)
        return bool(data)

    def _drain(self, fd: int) -> None:
        for _ in range(READS_TO_DRAIN):
            if not self._read(fd):
                break

    def _close(self, fd: int) -> None:
        self._pipes.pop(fd).end_line()
        self._poller.unregister(fd)
        os.close(fd)

    def _release(self) -> None:
        for fd in list(self._pipes):
            self._read(fd)
            if fd in self._pipes:
                self._close(fd)
        self._ledger.note("released")
