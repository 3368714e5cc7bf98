"""The one place that waits for children. A second waiter would steal exit statuses."""

import asyncio
import os
import signal

from revl.core.engine.flags import Flag, await_descriptor
from revl.host.output.capture import Capture
from revl.host.platform import system
from revl.host.process.ledger import Ledger
from revl.host.process.sessions import Sessions
from revl.host.process.signals import SignalPipe
from revl.host.processes import Identity, is_alive, reap_children

_PAUSE_WITHOUT_PIDFD = 0.1


class Child:
    """The process that a command started as, and its output."""

    __slots__ = ("attempt", "capture", "exited", "pid", "started", "status")

    def __init__(self, pid: int, attempt: str = "") -> None:
        self.pid = pid
        self.started: int | None = None  # known for a service
        self.attempt = attempt
        self.exited = Flag()
        self.status: int | None = None  # negative for a signal; None also if nobody saw the exit
        self.capture: Capture | None = None

    @property
    def ending(self) -> str:
        """How it ended, to follow a subject such as "`up`"."""
        status = self.status
        if status is None:
            return "ended with an unknown status"
        if status < 0:
            known = -status in set(signal.Signals)
            return f"was killed by {signal.Signals(-status).name if known else -status}"
        hint = {126: " (not executable)", 127: " (command not found)"}.get(status, "")
        return f"exited with status {status}{hint}"

    def end(self, status: int | None) -> None:
        self.status = status
        self.exited.set()

    def drain(self) -> None:
        if self.capture:
            self.capture.drain()

    def last_lines(self) -> list[str]:
        return self.capture.last_lines() if self.capture else []


async def await_end(identity: Identity) -> None:
    """Wait for the end of a process, which need not be a child."""
    if (handle := system.open_handle(identity[0])) is not None:
        try:
            if is_alive(identity):
                await await_descriptor(handle)
        finally:
            os.close(handle)
    while is_alive(identity):
        await asyncio.sleep(_PAUSE_WITHOUT_PIDFD)


class Children:
    def __init__(self, ledger: Ledger) -> None:
        # Children that are not yet reaped, so these pids cannot be recycled.
        self.marks: dict[int, int | None] = {}
        # Each command leads a session, so an orphan without marks is known by its session id.
        self.sessions = Sessions()
        self.next_exit = Flag()
        self._ledger = ledger
        self._watched: dict[int, Child] = {}
        self._followed: dict[int, tuple[Child, asyncio.Task[None]]] = {}
        self.is_subreaper = system.adopt_orphans()
        # The loop's own signal handlers would cost each exit one more turn.
        self._signals = SignalPipe(signal.SIGCHLD)
        asyncio.get_running_loop().add_reader(self._signals, self._on_signal)

    def watch(self, pid: int, mark: int, attempt: str) -> Child:
        if attempt:
            self._ledger.note("started", attempt, pid)
        self.marks[pid] = mark
        self.sessions.open(pid, mark)
        child = self._watched[pid] = Child(pid, attempt)
        return child

    def follow(self, identity: Identity) -> Child:
        """A daemon. Its status is known only if it is a child of this process by its end."""
        pid = identity[0]
        if pid in self._followed and self._followed[pid][0].started == identity[1]:
            return self._followed[pid][0]
        child = Child(pid)
        child.started = identity[1]

        async def watch() -> None:
            await await_end(identity)
            self.reap()
            if self._followed.get(pid) == (child, task):
                del self._followed[pid]
            child.end(child.status)
            self.wake()

        task = asyncio.create_task(watch())
        self._followed[pid] = child, task
        return child

    def has_ended(self, child: Child) -> bool:
        """True even if the event loop has not heard of the exit yet."""
        self.reap()
        is_followed = child.pid in self._followed and self._followed[child.pid][0] is child
        return bool(child.exited) or (is_followed and not is_alive((child.pid, child.started or 0)))

    def reap(self) -> bool:
        """Collect those that have ended, and tell whether any is left."""
        return reap_children(self._note_ending)

    def wake(self) -> None:
        """Have all that wait for an exit look again."""
        if self.next_exit.waiters:
            self.next_exit.set()
            self.next_exit = Flag()

    def _on_signal(self) -> None:
        self._signals.read()
        self.reap()

    def _note_ending(self, pid: int, status: int) -> None:
        self.marks.pop(pid, None)
        if pid in self._followed:
            self._followed[pid][0].end(status)
        if child := self._watched.pop(pid, None):
            self.sessions.close(pid)
            if child.attempt:
                self._ledger.note_ending(child.attempt, status)
            child.end(status)
        self.wake()
