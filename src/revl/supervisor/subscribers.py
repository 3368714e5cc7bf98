"""Tells viewers such as `revl ui` how changes are going, whichever client asked for them."""

import os
import socket
from asyncio import sleep
from collections.abc import Sequence
from contextlib import suppress

from revl.core.engine.flags import Flag, first
from revl.core.planner import Plan
from revl.host.files.small_files import write_json
from revl.protocol import VERSION, Event, Message, Result
from revl.supervisor.peer import Peer
from revl.supervisor.runtime.stack import LiveStack

_SECONDS_BETWEEN_MESSAGES = 0.05


class _Subscriber:
    """What it has yet to be sent. That is at most one event for each component."""

    def __init__(self) -> None:
        self.has_news = Flag(is_set=True)
        self.needs_all = True
        self.events: dict[str, Event] = {}


class Subscribers:
    """They are not peers of the queue, so a supervisor never stays or waits for one."""

    def __init__(self, stack: LiveStack) -> None:
        self._stack = stack
        self._subscribers: set[_Subscriber] = set()
        self._events: dict[str, Event] = {}  # the latest of each component
        self._change = ""
        self._result: Result | None = None
        self._names: Sequence[str] = ()
        self._plan: Plan | None = None
        stack.journal.on_commit = self._announce
        stack.tell_plan = self._take_plan
        with suppress(OSError):  # if this process is killed, the file must not pass for its own
            os.unlink(stack.location.progress)

    def begin(self, kind: str) -> None:
        self._change, self._events, self._result, self._plan = kind, {}, None, None
        self._announce(needs_all=True)

    def end(self, result: Result) -> None:
        self._change, self._result, self._plan = "", result, None
        self._announce(needs_all=True)

    def tell(self, event: Event) -> None:
        self._events[event.name] = event
        for subscriber in self._subscribers:
            subscriber.events[event.name] = event
            subscriber.has_news.set()

    def save(self) -> None:
        """For viewers that come later, or that a short change gave no time to subscribe."""
        with suppress(OSError):
            write_json(self._stack.location.progress, self._everything())

    async def serve(self, asker: Peer) -> None:
        # On a socket of its own: a newer revl does not replace a supervisor that has clients.
        ours, theirs = socket.socketpair()
        with theirs:
            asker.hand_over(theirs)
        peer, subscriber, is_gone = Peer(ours), _Subscriber(), Flag()

        async def await_end() -> None:
            await peer.receive()
            is_gone.set()

        self._stack.tasks.start_soon(await_end)
        self._subscribers.add(subscriber)
        while not is_gone:
            news = {"events": list(subscriber.events.values())}
            peer.send(self._everything() if subscriber.needs_all else news)
            subscriber.has_news, subscriber.needs_all, subscriber.events = Flag(), False, {}
            await first(peer.sent, is_gone)
            await sleep(_SECONDS_BETWEEN_MESSAGES)
            await first(subscriber.has_news, is_gone)
        self._subscribers.remove(subscriber)
        peer.close()

    def _take_plan(self, names: Sequence[str], plan: Plan) -> None:
        self._names, self._plan = names, plan
        self._announce(needs_all=True)

    def _announce(self, needs_all: bool = False) -> None:
        for subscriber in self._subscribers:
            subscriber.needs_all |= needs_all
            subscriber.has_news.set()

    def _everything(self) -> Message:
        return {
            "version": VERSION,
            "change": self._change,
            "events": list(self._events.values()),
            "plan": [self._names, self._plan.waits] if self._plan else [[], []],
            # Outputs may be secrets, which a teardown erases from the state folder.
            "result": self._result and vars(self._result) | {"outputs": {}},
        }
