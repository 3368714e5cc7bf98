"""Searches lines for a user's pattern, which may take any time, without holding up the caller."""

import asyncio
import heapq
import os
import re
import select
import signal
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from revl.host.output.pipes import CHUNK

_FIRST_TRY = 0.002  # seconds for a line, before the lines after it get their turn
_SECOND_TRY = 0.1  # and from there on twice as long each time
_BETWEEN_READS = 0.02
_MOST_UNSENT = 64 * 1024 * 1024


class _OutOfTime(Exception):
    pass


def search_within(seconds: float, pattern: re.Pattern[str], lines: Iterable[str]) -> bool | None:
    """None if that much CPU time was too little. `re` runs signal handlers while it matches."""
    is_searching = True

    def interrupt(*_: object) -> None:
        if is_searching:
            raise _OutOfTime

    signal.signal(signal.SIGVTALRM, interrupt)
    try:
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
            return any(map(pattern.search, lines))
        finally:
            is_searching = False
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except _OutOfTime:
        return None


class BackgroundSearch:
    """A process that searches for as long as it takes. It exits once its socket is closed."""

    def __init__(self, pattern: re.Pattern[str], on_match: Callable[[], None]) -> None:
        self.is_open = True
        self._on_match = on_match
        self._unsent = bytearray()
        self._loop = asyncio.get_running_loop()
        self._socket, theirs = socket.socketpair()
        with theirs:
            if not os.fork():  # no exec: revl's files may have been removed
                try:
                    _Searcher(pattern, theirs.fileno()).run()
                finally:
                    os._exit(0)
        self._socket.setblocking(False)
        self._loop.add_reader(self._socket, self._take_answer)

    def add(self, lines: Iterable[str]) -> None:
        if len(self._unsent) < _MOST_UNSENT:
            self._unsent += "".join(f"{line}\n" for line in lines).encode()
            self._loop.add_writer(self._socket, self._send)

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            self._socket.close()

    def _send(self) -> None:
        with suppress(OSError):  # the reader learns that the process has ended
            del self._unsent[: self._socket.send(self._unsent)]
        if not self._unsent:
            self._loop.remove_writer(self._socket)

    def _take_answer(self) -> None:
        with suppress(OSError):
            if self._socket.recv(1):
                self._on_match()
        self.close()


class _Searcher:
    """Slow lines take turns, and new ones are tried meanwhile, so none hides a later match."""

    def __init__(self, pattern: re.Pattern[str], fd: int) -> None:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        os.dup2(fd, 0)
        for other in map(int, os.listdir("/dev/fd")) if os.path.isdir("/dev/fd") else range(CHUNK):
            if other:
                with suppress(OSError):
                    os.close(other)
        self._pattern = pattern
        self._unread = b""
        self._slow: list[tuple[float, str]] = []
        self._known: set[str] = set()
        self._turn_ends: float | None = None

    def run(self) -> None:
        os.nice(10)
        signal.signal(signal.SIGALRM, self._look_up)
        while True:
            if not self._slow:
                self._read()
                continue
            seconds, line = heapq.heappop(self._slow)
            try:
                self._turn_ends = time.process_time() + seconds
                signal.setitimer(signal.ITIMER_REAL, _BETWEEN_READS)
                is_match = self._pattern.search(line)
                self._turn_ends = None
            except _OutOfTime:
                heapq.heappush(self._slow, (seconds * 2, line))
            else:
                self._conclude(bool(is_match))

    def _look_up(self, *_: object) -> None:
        if self._turn_ends is None:
            return
        began = time.process_time()
        while select.select([0], [], [], 0)[0] and time.process_time() < began + _SECOND_TRY:
            self._read()
        self._turn_ends += time.process_time() - began
        if time.process_time() >= self._turn_ends:
            self._turn_ends = None
            raise _OutOfTime
        signal.setitimer(signal.ITIMER_REAL, _BETWEEN_READS)

    def _read(self) -> None:
        if not (data := os.read(0, CHUNK)):
            os._exit(0)
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in map(bytes.decode, lines):
            if line not in self._known:
                verdict = search_within(_FIRST_TRY, self._pattern, [line])
                self._conclude(bool(verdict))
                if verdict is None:
                    os.write(0, b"")  # fails, and so ends this process, once nobody is waiting
                    self._known.add(line)
                    heapq.heappush(self._slow, (_SECOND_TRY, line))

    def _conclude(self, is_match: bool) -> None:
        if is_match:
            os.write(0, b"!")
            os._exit(0)
