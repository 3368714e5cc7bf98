"""A viewer's connection to a supervisor, and what it has heard of the latest change."""

import json
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from graphlib import TopologicalSorter

from revl.host.net.sockets import connect_unix
from revl.host.output.framing import LineBuffer, to_line
from revl.protocol import VERSION, Event, Message, Result, subscription
from revl.state.locations.location import Location

_UNFINISHED = ("waiting", "starting", "restarting")


class Subscription:
    """It never starts, wakes or replaces a supervisor, and never blocks."""

    def __init__(self, location: Location) -> None:
        self.channel: socket.socket | None = None
        self.is_accepted = False
        self.is_refused = False  # by the supervisor of another release
        self.events: dict[str, Event] = {}
        self.change = ""
        self.result: Result | None = None
        self._location = location
        self._buffer = LineBuffer()
        self._names: Sequence[str] = ()
        self._waits: Sequence[Sequence[int]] = ()

    def connect(self) -> None:
        try:
            self.channel = connect_unix(self._location.socket)
            self.channel.sendall(to_line(subscription()))
        except OSError:
            self.close()

    def receive(self) -> bool:
        """Tell whether anything came, the end of the connection included."""
        has_news = False
        while self.channel:
            try:
                data, descriptors, _, _ = socket.recv_fds(self.channel, 1 << 20, 1)
            except BlockingIOError:
                break
            except OSError:
                data, descriptors = b"", []
            has_news = True
            if descriptors:
                os.set_inheritable(descriptors[0], False)
                self.channel.close()
                self.channel, self.is_accepted = socket.socket(fileno=descriptors[0]), True
                self.channel.setblocking(False)
            elif data and self.is_accepted:
                for line in self._buffer.feed(data):
                    self._take(json.loads(line))
            else:
                self.is_refused = bool(data)
                self.close()
        return has_news

    def read_saved(self) -> None:
        """What the last supervisor wrote as it exited."""
        with (
            suppress(OSError, ValueError, LookupError, TypeError),
            open(self._location.progress, "rb") as stream,
        ):
            if (message := json.load(stream))["version"] == VERSION:
                self._take(message)

    def close(self) -> None:
        if self.channel:
            self.channel.close()
        self.channel, self.is_accepted, self._buffer = None, False, LineBuffer()
        self.change, self._names, self._waits = "", (), ()

    def waits(self) -> dict[str, list[str]]:
        """For each waiting component, the unfinished ones that it directly waits for."""
        stages = [event.stage if (event := self.events.get(n)) else "" for n in self._names]
        behind: dict[int, list[str]] = {}

        def unfinished(nodes: Sequence[int]) -> list[str]:
            found: list[str] = []
            for node in nodes:
                if node >= len(stages) or not stages[node]:  # a join, or one that is not shown
                    found += behind.get(node, ())
                elif stages[node] in _UNFINISHED:
                    found.append(self._names[node])
            return list(dict.fromkeys(found))

        for node in TopologicalSorter(dict(enumerate(self._waits))).static_order():
            behind[node] = unfinished(self._waits[node])
        return {self._names[n]: behind[n] for n, stage in enumerate(stages) if stage == "waiting"}

    def _take(self, message: Message) -> None:
        if "change" in message:
            self.events, self.change = {}, message["change"]
            self._names, self._waits = message["plan"]
            self.result = Result.decode(message["result"]) if message["result"] else None
        self.events |= {item[0]: Event(*item) for item in message["events"]}
