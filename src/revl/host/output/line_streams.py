"""Lines to and from descriptors that stay blocking, as other processes share them."""

import asyncio
import os
import select
import selectors
from collections import deque
from collections.abc import AsyncIterator, Callable

from revl.core.engine.flags import await_descriptor
from revl.host.output.framing import LineBuffer

_CHUNK = 1 << 16


def new_loop() -> asyncio.AbstractEventLoop:
    """An event loop that can wait on any descriptor: epoll refuses files and /dev/null."""
    return asyncio.SelectorEventLoop(selectors.SelectSelector())


async def read_lines(fd: int) -> AsyncIterator[bytes]:
    """Each line ends with a newline, which is added to the last one if it is missing."""
    buffer = LineBuffer()
    while chunk := await _read(fd):
        for line in buffer.feed(chunk):
            yield line
    if buffer.rest:
        yield bytes(buffer.rest) + b"\n"


async def _read(fd: int) -> bytes:
    await await_descriptor(fd)
    try:
        return os.read(fd, _CHUNK)
    except OSError:  # a socket that was reset, or a terminal that has gone
        return b""


class LineWriter:
    """`write` never blocks. Once the reader has gone, lines are dropped."""

    def __init__(self, fd: int, on_broken: Callable[[], None] = lambda: None) -> None:
        self._fd = fd
        self._on_broken = on_broken
        self._loop = asyncio.get_running_loop()
        self._unwritten: deque[memoryview] = deque()
        self._caught_up = asyncio.Event()
        self._caught_up.set()
        self._is_closed = False

    @property
    def is_behind(self) -> bool:
        return not self._caught_up.is_set()

    def write(self, line: bytes) -> None:
        if self._is_closed:
            return
        self._unwritten.append(memoryview(line))
        if not self.is_behind:
            self._write_some()
            if self._unwritten:
                self._caught_up.clear()
                self._loop.add_writer(self._fd, self._on_writable)

    def close(self) -> None:
        """Close the descriptor once the waiting lines are written."""
        self._is_closed = True
        if not self.is_behind:
            os.close(self._fd)

    async def drain(self) -> None:
        await self._caught_up.wait()

    def _on_writable(self) -> None:
        self._write_some()
        if not self._unwritten:
            self._loop.remove_writer(self._fd)
            self._caught_up.set()
            if self._is_closed:
                os.close(self._fd)

    def _write_some(self) -> None:
        try:
            # A pipe that is writable takes PIPE_BUF bytes without blocking, and maybe no more.
            while self._unwritten and select.select([], [self._fd], [], 0)[1]:
                first = self._unwritten[0]
                if rest := first[os.write(self._fd, first[: select.PIPE_BUF]) :]:
                    self._unwritten[0] = rest
                else:
                    self._unwritten.popleft()
        except BlockingIOError:  # another writer was quicker, and had made it non-blocking
            pass
        except OSError:
            self._unwritten.clear()
            self._on_broken()
