"""Sends a request to a stack's supervisor, shows its progress, and passes signals on."""

import gc
import os
import resource
import select
import signal
import time
from collections.abc import Callable

from revl.cli.progress import Progress
from revl.cli.signals import Signals
from revl.cli.target import Target
from revl.control.client import Connection, connect, signal_supervisor
from revl.control.messages import Event, Message, Report, Request
from revl.errors import RevlError
from revl.journal.records import Caller
from revl.supervisor.launch import start_supervisor

_TICK = 0.1
_MOST_FAILED_STARTS = 50
SECONDS_TO_ANSWER = 30.0


class SupervisorDied(RevlError):
    pass


def caller_of(target: Target) -> Caller:
    umask = os.umask(0o077)
    os.umask(umask)
    return Caller(target.variables(), umask, resource.getrlimit(resource.RLIMIT_NOFILE)[0])


class Conversation:
    def __init__(self, target: Target, progress: Progress, signals: Signals) -> None:
        self.signal: int | None = None  # the first that came
        self.on_tick: Callable[[], None] = lambda: None
        self._target = target
        self._progress = progress
        self._signals = signals
        self._connection: Connection | None = None
        self._is_undoing = False
        self._has_ended = False

    def ask(self, request: Request) -> Report:
        request.pid = os.getpid()
        self._is_undoing = request.kind == "teardown"
        self._target.location.record()
        message = request.encode()
        while not self._deliver(message):
            if self.signal and not self._is_undoing:
                return Report(cancelled=signal.Signals(self.signal).name)
            if request.kind != "teardown" or request.names:
                teardown = self._target.command("teardown")
                raise RevlError(f"the supervisor does not answer; `{teardown}` replaces it")
            self._progress.notice("the supervisor does not answer, so it is killed and replaced")
            signal_supervisor(self._target.location, signal.SIGKILL)
        return self._await_report(keeps_lease=request.lease is not None)

    def _deliver(self, message: Message) -> bool:
        """Until a supervisor answers. One that exits, or loses the lock, closes without a word."""
        location, deadline = self._target.location, time.monotonic() + SECONDS_TO_ANSWER
        starts = 0
        while time.monotonic() < deadline and (self.signal is None or self._is_undoing):
            if connection := connect(location, start_supervisor):
                self._connection = connection
                connection.send(message)
                gc.freeze()
                gc.enable()
                if answer := self._next_message(until=lambda: time.monotonic() > deadline):
                    connection.inbox.appendleft(answer)
                    return True
                self._connection = None
                connection.close()
                starts += connection.child is not None
            if starts > _MOST_FAILED_STARTS:
                log = f"{location.folder}/supervisor.log"
                raise RevlError(f"the supervisor could not be started; see {log}")
            time.sleep(0.005)
            self._take_signals()
        return False

    def await_end(self) -> None:
        """While a lease is held: until a signal comes, or the stack fails or is taken down."""
        self._is_undoing = True
        while self.signal is None and not self._has_ended:
            if self._next_message(until=lambda: self.signal is not None) is None:
                return

    def release(self) -> Report:
        """Give up the lease. Raises SupervisorDied."""
        assert self._connection
        self._is_undoing = True
        self._connection.send({"release": True})
        report = self._await_report(keeps_lease=False)
        if self._has_ended and not report.failures:
            self._progress.notice("the stack was taken down from outside")
        return report

    def clear_up(self) -> Report:
        """After SupervisorDied: have a new one take down what it left."""
        report = self.ask(Request("teardown", self._target.location))
        report.error = report.error or "the supervisor died, so the stack was taken down"
        return report

    def _await_report(self, keeps_lease: bool) -> Report:
        assert self._connection
        while (message := self._next_message()) and "report" not in message:
            pass
        self._progress.finish()
        if message is None:
            self._connection.close()
            teardown = self._target.command("teardown")
            raise SupervisorDied(f"the supervisor died; `{teardown}` clears up what it left")
        report = Report.decode(message["report"])
        if not (keeps_lease and report.is_success):
            is_exiting = False
            while message := self._next_message():
                is_exiting = "exiting" in message
            self._connection.close(is_exiting)
        self.on_tick()
        return report

    def _next_message(self, until: Callable[[], bool] = bool) -> Message | None:
        """The next that is more than progress. None once the connection has closed."""
        connection = self._connection
        assert connection
        poller = select.poll()
        if connection.is_open:
            poller.register(connection, select.POLLIN)
        poller.register(self._signals, select.POLLIN)
        while not until():
            while connection.inbox:
                message = connection.inbox.popleft()
                if "events" not in message:
                    self._has_ended |= "ended" in message
                    return message
                self._progress.show([Event(*item) for item in message["events"]])
            if not connection.is_open:
                break
            for fd, _ in poller.poll(_TICK * 1000):
                if fd == connection.fileno():
                    connection.receive()
            self._take_signals()
            self._progress.tick()
            self.on_tick()
        return None

    def _take_signals(self) -> None:
        for number in self._signals.take():
            message: Message = {"cancel": signal.Signals(number).name}
            if self.signal is None:
                self.signal = number
                doing = "taking the stack down" if self._is_undoing else "cancelling"
                self._progress.notice(f"{doing}; Ctrl-C again skips the waits")
            elif number == signal.SIGINT:  # `timeout` and service managers repeat their TERM
                message = {"hurry": True}
                self._progress.notice("not waiting; one more Ctrl-C cuts running `down`s off")
            if self._connection:
                self._connection.send(message)
