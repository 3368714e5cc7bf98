"""The supervisor's end of one client's connection."""

import asyncio
import json
import socket
from collections import deque
from contextlib import suppress

from revl.core.engine.flags import Flag, first
from revl.host.output.framing import LineBuffer, to_line
from revl.protocol import Event, Failure, Message
from revl.state.journal.records import Owner
from revl.supervisor.runtime.change import Change

_BATCH_SECONDS = 0.02
_MOST_UNREAD = 8 * 1024 * 1024
_CHUNK = 1 << 20


class Peer:
    def __init__(self, channel: socket.socket, unread: bytes = b"") -> None:
        self.pid = 0
        self.change: Change | None = None  # queued or under way
        self.lease: Owner | None = None
        self.is_served = False  # it has had its last result
        self.is_gone = False
        self.failures: list[Failure] = []  # of the stack, while it held its lease
        self.sent = Flag(is_set=True)  # nothing is waiting to be written
        self._channel = channel
        self._loop = asyncio.get_running_loop()
        self._has_news = Flag()
        self._has_ended = False
        self._buffer = LineBuffer()
        self._lines = deque(self._buffer.feed(unread))
        self._unsent = bytearray()
        self._events: list[Event] = []
        channel.setblocking(False)
        self._loop.add_reader(channel, self._read)

    async def receive(self) -> Message | None:
        """None once the connection has closed, or after what is no message."""
        while not (self._lines or self._has_ended):
            self._has_news = Flag()
            await first(self._has_news)
        with suppress(ValueError, IndexError):
            message = json.loads(self._lines.popleft())
            return message if isinstance(message, dict) else None
        return None

    def tell(self, event: Event) -> None:
        """In batches, so that a client that prints them never slows a chain of steps."""
        if not self._events:
            self._loop.call_later(_BATCH_SECONDS, self._flush)
        self._events.append(event)

    def send(self, message: Message) -> None:
        self._flush()
        self._unsent += to_line(message)
        if self.sent and not self._write():
            self.sent = Flag()
            self._loop.add_writer(self._channel, self._write_the_rest)

    def hand_over(self, channel: socket.socket) -> None:
        """Give the client another socket in place of this one."""
        with suppress(OSError):
            socket.send_fds(self._channel, [b"\n"], [channel.fileno()])
        self.close()

    def close(self) -> None:
        if self._channel.fileno() >= 0:
            self._stop_reading()
            self._loop.remove_writer(self._channel)
            self._channel.close()
            self.sent.set()

    def _read(self) -> None:
        data = b""
        with suppress(OSError):
            data = self._channel.recv(_CHUNK)
        if not data:
            self._stop_reading()
        self._lines += self._buffer.feed(data)
        self._has_news.set()

    def _stop_reading(self) -> None:
        self._loop.remove_reader(self._channel)
        self._has_ended = True
        self._has_news.set()

    def _flush(self) -> None:
        events, self._events = self._events, []
        # A client that was stopped with Ctrl-Z misses progress; it does not grow this process.
        if events and len(self._unsent) < _MOST_UNREAD:
            self.send({"events": events})

    def _write(self) -> bool:
        """Tell whether nothing is left to write."""
        try:
            del self._unsent[: self._channel.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()
        return not self._unsent

    def _write_the_rest(self) -> None:
        if self._write():
            self._loop.remove_writer(self._channel)
            self.sent.set()
