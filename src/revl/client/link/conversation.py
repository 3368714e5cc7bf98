"""Sends a request to a stack's supervisor, and passes progress and interruptions along."""

import gc
import os
import select
import signal
import time
from collections.abc import Callable, Iterable
from typing import Protocol

from revl.client.link.connection import Connection, connect
from revl.client.target import Target
from revl.core.errors import RevlError
from revl.host.files.lock import lock_holder, signal_holder
from revl.protocol import VERSION, Event, Message, Release, Request, Result, Teardown, envelope
from revl.supervisor.launch import start_supervisor

_TICK = 0.1
_MOST_FAILED_STARTS = 50
SECONDS_TO_ANSWER = 30.0


class SupervisorDied(RevlError):
    pass


class Observer:
    """Is told how a change is going. This one shows nothing."""

    def show(self, events: Iterable[Event]) -> None: ...

    def tick(self) -> None:
        """At least ten times a second."""

    def finish(self) -> None: ...


class Interruptions(Protocol):
    """The signals that the caller has had. Its descriptor is readable once there are any."""

    def fileno(self) -> int: ...

    def take(self) -> list[int]: ...


class Conversation:
    def __init__(self, target: Target, observer: Observer, interruptions: Interruptions) -> None:
        self.signal: int | None = None  # the first that came
        self.on_tick: Callable[[], None] = lambda: None
        self.has_stack_ended = False  # it failed or was taken down, while a lease was held
        self._target = target
        self._observer = observer
        self._interruptions = interruptions
        self._connection: Connection | None = None
        self._is_undoing = False

    def ask(self, request: Request, keeps_lease: bool = False) -> Result:
        """Raises SupervisorDied."""
        location = self._target.location
        self._is_undoing = isinstance(request, Teardown | Release)
        location.record()
        message = envelope(request, location, os.getpid())
        while not self._deliver(message):
            if self.signal and not self._is_undoing:
                return Result(cancelled=signal.Signals(self.signal).name)
            if not isinstance(request, Teardown) or request.names:
                teardown = self._target.command("teardown")
                raise RevlError(f"the supervisor does not answer; `{teardown}` replaces it")
            self.notice("the supervisor does not answer, so it is killed and replaced")
            signal_holder(location.lock, signal.SIGKILL)
        return self._await_result(keeps_lease)

    def await_end(self) -> None:
        """While a lease is held: until a signal comes, or the stack fails or is taken down."""
        self._is_undoing = True
        while self.signal is None and not self.has_stack_ended:
            if self._next_message(until=lambda: self.signal is not None) is None:
                return

    def release(self, takes_all: bool) -> Result:
        """Give up the lease. Raises SupervisorDied."""
        assert self._connection
        self._is_undoing = True
        self._connection.send({"release": "all" if takes_all else "own"})
        return self._await_result(keeps_lease=False)

    def notice(self, text: str) -> None:
        self._observer.show([Event("", "notice", text)])

    def _deliver(self, message: Message) -> bool:
        """Retry until a supervisor accepts. One that exits or loses the lock closes silently."""
        location, deadline = self._target.location, time.monotonic() + SECONDS_TO_ANSWER
        starts, outdated, is_waiting = 0, None, False
        while time.monotonic() < deadline and (self.signal is None or self._is_undoing):
            supervisor = lock_holder(location.lock)
            is_replacing = outdated is not None and supervisor == outdated
            connection = (
                Connection(*start_supervisor(location)) if is_replacing else connect(location)
            )
            if connection:
                sent = message | {"replaces": outdated} if is_replacing else message
                answer = self._send_first(connection, sent, deadline)
                if "accepted" in answer or ("result" in answer and "version" not in answer):
                    connection.inbox.appendleft(answer)
                    return True
                self._connection = None
                connection.close(wait=connection.child is not None and bool(answer))
                starts += connection.child is not None and not answer
                if "is_changing" in answer:
                    if not is_waiting:
                        self.notice("waiting for the change that an older supervisor is making")
                    is_waiting, deadline = True, time.monotonic() + SECONDS_TO_ANSWER
                    time.sleep(_TICK)
                elif answer:
                    _check_replaceable(answer, lock_holder(location.lock))
                    outdated = supervisor
            if starts > _MOST_FAILED_STARTS:
                log = f"{location.folder}/supervisor.log"
                raise RevlError(f"the supervisor could not be started; see {log}")
            time.sleep(0.005)
            self._take_signals()
        return False

    def _send_first(self, connection: Connection, message: Message, deadline: float) -> Message:
        self._connection = connection
        connection.send(message)
        gc.freeze()
        gc.enable()
        return self._next_message(until=lambda: time.monotonic() > deadline) or {}

    def _await_result(self, keeps_lease: bool) -> Result:
        assert self._connection
        while (message := self._next_message()) and "result" not in message:
            pass
        self._observer.finish()
        if message is None:
            self._connection.close()
            boot, teardown = self._target.command("boot"), self._target.command("teardown")
            raise SupervisorDied(
                f"the supervisor died. `{boot}` adopts the stack, and `{teardown}` takes it down"
            )
        result = Result.decode(message["result"])
        if not (keeps_lease and result.is_success):
            keeper = None
            while message := self._next_message():
                keeper = message.get("exiting")
            self._connection.close(wait=bool(keeper), keeper=keeper)
        self.on_tick()
        return result

    def _next_message(self, until: Callable[[], bool] = lambda: False) -> Message | None:
        """The next message that is not progress. None once the connection has closed."""
        connection = self._connection
        assert connection
        poller = select.poll()
        if connection.is_open:
            poller.register(connection, select.POLLIN)
        poller.register(self._interruptions, select.POLLIN)
        while not until():
            while connection.inbox:
                message = connection.inbox.popleft()
                if "events" not in message:
                    self.has_stack_ended |= "ended" in message
                    return message
                self._observer.show([Event(*item) for item in message["events"]])
            if not connection.is_open:
                break
            for fd, _ in poller.poll(_TICK * 1000):
                if fd == connection.fileno():
                    connection.receive()
            self._take_signals()
            self._observer.tick()
            self.on_tick()
        return None

    def _take_signals(self) -> None:
        for number in self._interruptions.take():
            message: Message = {"cancel": signal.Signals(number).name}
            if self.signal is None:
                self.signal = number
                doing = "shutting down" if self._is_undoing else "cancelling"
                self.notice(f"{doing}; press Ctrl-C again to kill the processes")
            elif number == signal.SIGINT:  # `timeout` and service managers repeat their TERM
                message = {"hurry": True}
                self.notice("killing the processes; press Ctrl-C again to interrupt `down` too")
            if self._connection:
                self._connection.send(message)


def _check_replaceable(refusal: Message, pid: int | None) -> None:
    if "version" not in refusal:
        way_out = f"run `kill {pid}`" if pid else "send it SIGTERM"
        raise RevlError(
            "this stack is supervised by revl 0.1.0, which this revl cannot replace; "
            f"{way_out} to have that supervisor tear the stack down, and then try again"
        )
    if refusal["version"] > VERSION:
        raise RevlError(refusal["result"]["error"])
