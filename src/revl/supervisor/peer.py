"""The supervisor's end of one client's connection."""

import asyncio
import json
from contextlib import suppress

from revl.control.messages import Event, Failure, Message, Report, Request, to_line
from revl.lifecycle.change import Change

LONGEST_MESSAGE = 1 << 30
_BATCH_SECONDS = 0.02
_MOST_UNREAD = 8 * 1024 * 1024


class Peer:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.request: Request | None = None
        self.change: Change | None = None  # queued or under way
        self.has_lease = False
        self.is_served = False  # it has had its last report
        self.is_gone = False
        self.crashes: list[Failure] = []  # services that failed while it held its lease
        self._reader = reader
        self._writer = writer
        self._events: list[Event] = []
        writer.transport.set_write_buffer_limits(0)

    async def receive(self) -> Message | None:
        with suppress(OSError, ValueError):
            message = json.loads(await self._reader.readline())
            return message if isinstance(message, dict) else None
        return None

    def tell(self, event: Event) -> None:
        """In batches, so that a client that prints them never slows a chain of steps."""
        if not self._events:
            asyncio.get_running_loop().call_later(_BATCH_SECONDS, self._flush)
        self._events.append(event)

    def send(self, message: Message) -> None:
        self._flush()
        if not self._writer.is_closing():
            self._writer.write(to_line(message))

    def send_report(self, report: Report) -> None:
        self.send({"report": vars(report)})

    async def drain(self) -> None:
        with suppress(OSError):
            await self._writer.drain()

    def close(self) -> None:
        self._writer.close()

    def _flush(self) -> None:
        events, self._events = self._events, []
        # A client that was stopped with Ctrl-Z misses progress; it does not grow this process.
        if events and self._writer.transport.get_write_buffer_size() < _MOST_UNREAD:
            self.send({"events": events})
