"""Lines to and from descriptors that stay blocking, as others share them, for an asyncio loop."""

import asyncio
import os
import select
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from queue import SimpleQueue

_CHUNK = 1 << 16
_BACKLOG = 1 << 22
_PAUSE = 0.005


async def read_lines(fd: int) -> AsyncIterator[bytes]:
    """Each of any length, and with its newline, which the last is given if it has none."""
    loop = asyncio.get_running_loop()
    chunks: asyncio.Queue[bytes] = asyncio.Queue()
    room = threading.Semaphore(_BACKLOG // _CHUNK)

    def read() -> None:
        with suppress(RuntimeError):  # the loop has closed
            with suppress(OSError):
                while room.acquire() and (chunk := _read(fd)):
                    loop.call_soon_threadsafe(chunks.put_nowait, chunk)
            loop.call_soon_threadsafe(chunks.put_nowait, b"")

    threading.Thread(target=read, daemon=True).start()
    begun: list[bytes] = []
    while chunk := await chunks.get():
        room.release()
        *ended, rest = chunk.split(b"\n")
        for ending in ended:
            yield b"".join([*begun, ending, b"\n"])
            begun.clear()
        if rest:
            begun.append(rest)
    if begun:
        yield b"".join([*begun, b"\n"])


def _read(fd: int) -> bytes:
    while True:
        try:
            return os.read(fd, _CHUNK)
        except BlockingIOError:  # another holder has made it non-blocking
            select.select([fd], [], [])


class LineWriter:
    """`write` never blocks. Once the reader has gone, lines are dropped."""

    def __init__(self, fd: int, on_broken: Callable[[], None] = lambda: None) -> None:
        self._fd = fd
        self._on_broken = on_broken
        self._loop = asyncio.get_running_loop()
        self._lines: SimpleQueue[bytes | None] = SimpleQueue()
        self._given = self._done = 0  # bytes, each counted by one thread
        threading.Thread(target=self._run, daemon=True).start()

    @property
    def is_behind(self) -> bool:
        return self._given > self._done

    def write(self, line: bytes) -> None:
        self._given += len(line)
        self._lines.put(line)

    def close(self) -> None:
        """After the lines that wait."""
        self._lines.put(None)

    async def drain(self, down_to: int = _BACKLOG) -> None:
        while self._given - self._done > down_to:
            await asyncio.sleep(_PAUSE)

    def _run(self) -> None:
        is_open = True
        while True:
            line = self._lines.get()
            if is_open and line is None:
                is_open = False
                os.close(self._fd)
            elif is_open and line and not self._write(line):
                with suppress(RuntimeError):  # the loop has closed
                    self._loop.call_soon_threadsafe(self._on_broken)
            self._done += len(line or b"")

    def _write(self, line: bytes) -> bool:
        unwritten = memoryview(line)
        while unwritten:
            try:
                unwritten = unwritten[os.write(self._fd, unwritten) :]
            except BlockingIOError:  # Node does this to a descriptor that it inherits
                select.select([], [self._fd], [])
            except OSError:
                return False
        return True
