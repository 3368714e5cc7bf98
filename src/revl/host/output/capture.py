"""Reads what commands print, without letting a flood take over the supervisor."""

import asyncio
import os
from collections.abc import Callable

from revl.host.files.pipes import CHUNK, READS_TO_DRAIN
from revl.host.output.lines import Lines, shown_so_far
from revl.host.output.secrets import masked

Sink = Callable[[bytes], None]

_TAIL_BYTES = 8192
_TAIL_LINES = 10
_LINE_BYTES = 800  # so that a long line leaves room for the others
_BEFORE_LISTENING = 0.01
_FLOOD_SHARE = 0.2  # of the supervisor's time, for one pipe; past that its writer waits


class Capture:
    """Passes a pipe's bytes to sinks, until the last process that holds it has closed it."""

    def __init__(self, fd: int, *sinks: Sink) -> None:
        """It reads nothing by itself until `listen` is called. `fd` must not block."""
        self.sinks = list(sinks)
        self.on_end: Callable[[], None] | None = None  # for when no process has it open
        self._fd = fd
        self._lines = Lines()
        self._tail = b""
        self._busy_until = 0.0
        self._loop = asyncio.get_running_loop()
        self._is_listening = False

    def drain(self) -> None:
        """Take what is there now. A command ends with its process, not with its output."""
        for _ in range(READS_TO_DRAIN):
            if not self._read():
                break

    def last_lines(self) -> list[str]:
        self.drain()
        tail = self._tail + masked(shown_so_far(self._lines.open))[:_LINE_BYTES]
        text = tail.decode(errors="replace").rstrip()
        return text.split("\n")[-_TAIL_LINES:] if text else []

    def close(self) -> None:
        if self._fd >= 0:
            self._stop_listening()
            os.close(self._fd)
            self._fd = -1

    def listen(self) -> None:
        if self._fd >= 0:
            self._is_listening = True
            self._loop.add_reader(self._fd, self._on_readable)

    def _stop_listening(self) -> None:
        if self._is_listening:
            self._is_listening = False
            self._loop.remove_reader(self._fd)

    def _on_readable(self) -> None:
        began = self._loop.time()
        if self._read():
            ended = self._loop.time()
            self._busy_until = max(self._busy_until, began) + (ended - began) / _FLOOD_SHARE
            if self._busy_until > ended + 0.003:
                self._stop_listening()
                self._loop.call_at(min(self._busy_until, ended + 0.1), self.listen)

    def _read(self) -> bool:
        if self._fd < 0:
            return False
        try:
            data = os.read(self._fd, CHUNK)
        except BlockingIOError:
            return False
        if not data:
            self.close()
            if self.on_end:
                self.on_end()
            return False
        lines = self._lines.feed(data).rsplit(b"\n", 4 * _TAIL_LINES)[-4 * _TAIL_LINES :]
        self._tail += b"\n".join([masked(line)[:_LINE_BYTES] for line in lines])
        self._tail = self._tail[-_TAIL_BYTES:]
        for sink in self.sinks:
            sink(data)
        return True


class LateListeners:
    """Most steps are over in a moment, and reading their output then is cheaper than listening."""

    def __init__(self) -> None:
        self._waiting: list[Capture] = []

    def add(self, capture: Capture) -> None:
        if not self._waiting:
            asyncio.get_running_loop().call_later(_BEFORE_LISTENING, self._listen)
        self._waiting.append(capture)

    def _listen(self) -> None:
        for capture in self._waiting:
            capture.drain()
            capture.listen()
        self._waiting.clear()
