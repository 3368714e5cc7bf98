"""The one place that waits for children. A second waiter would steal exit statuses."""

import asyncio
import os
import signal

from revl.host.prctl import adopt_orphans
from revl.host.waiting import Flag


class Child:
    __slots__ = ("exited", "pid", "status")

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.exited = Flag()
        self.status: int | None = None  # negative for a signal

    @property
    def ending(self) -> str:
        """How it ended, to follow a subject such as "`up`"."""
        status = self.status or 0
        if status < 0:
            known = -status in set(signal.Signals)
            return f"was killed by {signal.Signals(-status).name if known else -status}"
        hint = {126: " (not executable)", 127: " (command not found)"}.get(status, "")
        return f"exited with status {status}{hint}"


class Children:
    def __init__(self) -> None:
        # Children that are not yet reaped, so these pids cannot be recycled.
        self.marks: dict[int, int | None] = {}
        # Each command leads a session, which tells whose an orphan without marks is.
        self.sessions: dict[int, int] = {}
        self.next_exit = Flag()
        self._watched: dict[int, Child] = {}
        adopt_orphans()
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self.reap)
        # Hundreds of exits in one turn of the loop fill its wake-up socket, and one byte is enough.
        signal.set_wakeup_fd(signal.set_wakeup_fd(-1), warn_on_full_buffer=False)

    def watch(self, pid: int, mark: int) -> Child:
        self.marks[pid] = self.sessions[pid] = mark
        child = self._watched[pid] = Child(pid)
        return child

    def reap(self) -> bool:
        """Collect those that have ended, and tell whether any is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            self.marks.pop(pid, None)
            if child := self._watched.pop(pid, None):
                child.status = os.waitstatus_to_exitcode(status)
                child.exited.set()
            self.wake()

    def wake(self) -> None:
        """Have all that wait for an exit look again."""
        if self.next_exit.waiters:
            self.next_exit.set()
            self.next_exit = Flag()
