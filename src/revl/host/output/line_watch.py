"""The `log` probe: watches what a service prints for a line that matches."""

import asyncio
from contextlib import suppress
from queue import PriorityQueue, SimpleQueue
from threading import Thread

from revl.core.engine.flags import Flag
from revl.host.output.lines import Lines, shown_so_far, without_codes
from revl.host.output.pattern_search import Search, compile_search

_MOST_SECONDS = 0.025  # for one read; a pattern that needs more moves to threads
_FIRST_TRY = 0.005  # seconds for a line, before the lines after it are tried
_SECOND_TRY = 0.1  # each later try is twice as long
_MOST_BEHIND = 64 * 1024 * 1024  # characters
# A line that has not ended must also match with this after it. So `$` and `\b` wait for the rest.
_SEQUEL = "x \0"

Texts = tuple[str, ...]  # of one line, which must all match


class LineWatch:
    """A sink for output. A line counts before its end has come, as a prompt never gets one."""

    def __init__(self, pattern: str, seen: Flag) -> None:
        self._search = compile_search(pattern)
        self._seen = seen
        self._lines = Lines()
        self._background: _BackgroundSearch | None = None
        self._is_closed = False

    def __call__(self, data: bytes) -> None:
        if self._seen or self._is_closed:
            return
        ended = _lines_in(self._lines.feed(data))
        unended = [(x, x + _SEQUEL) for x in _lines_in(shown_so_far(self._lines.open))]
        try:
            if not self._background:
                if self._search(ended, _MOST_SECONDS) or any(
                    _all_match(self._search, texts, _MOST_SECONDS) for texts in unended
                ):
                    self._seen.set()
                return
        except TimeoutError:
            with suppress(RuntimeError):  # no thread can start now; the next read tries again
                self._background = _BackgroundSearch(self._search, self._seen)
        if self._background:
            self._background.add([*zip(ended), *unended])

    def close(self) -> None:
        """Call this once nobody waits for the line, or a slow search would go on."""
        self._is_closed = True
        if self._background:
            self._background.close()


def _lines_in(data: bytes) -> list[str]:
    text = data.decode(errors="replace")
    lines = text.removesuffix("\n").split("\n") if text else []
    if "\x1b" in text:
        # Colours come between the words that a user sees, and writes into the pattern.
        lines += [without_codes(line) for line in lines if "\x1b" in line]
    return lines


def _all_match(search: Search, texts: Texts, seconds: float) -> bool:
    return all(search([text], seconds) for text in texts)


class _BackgroundSearch:
    """One thread tries each line briefly. Another retries the slow lines, each time for longer.

    So no slow line hides a later match. Nothing can interrupt a try, but each has a time limit.
    """

    def __init__(self, search: Search, seen: Flag) -> None:
        self._search = search
        self._seen = seen
        self._loop = asyncio.get_running_loop()
        self._new: SimpleQueue[Texts] = SimpleQueue()
        self._slow: PriorityQueue[tuple[float, Texts]] = PriorityQueue()
        self._added = self._tried = 0  # characters; only one thread writes each count
        self._is_closed = False
        for work in (self._try_new_lines, self._retry_slow_lines):
            Thread(target=work, daemon=True).start()

    def add(self, lines: list[Texts]) -> None:
        if self._added - self._tried < _MOST_BEHIND:
            self._added += sum(len(line[0]) + 1 for line in lines)
            for line in lines:
                self._new.put(line)

    def close(self) -> None:
        self._is_closed = True
        self._new.put(("",))  # these wake the threads
        self._slow.put((0, ("",)))

    def _try_new_lines(self) -> None:
        known_slow = set()
        while not self._is_closed:
            line = self._new.get()
            self._tried += len(line[0]) + 1
            if line not in known_slow and self._times_out(line, _FIRST_TRY):
                known_slow.add(line)
                self._slow.put((_SECOND_TRY, line))

    def _retry_slow_lines(self) -> None:
        while not self._is_closed:
            seconds, line = self._slow.get()
            if self._times_out(line, seconds):
                self._slow.put((seconds * 2, line))

    def _times_out(self, line: Texts, seconds: float) -> bool:
        try:
            if _all_match(self._search, line, seconds) and not self._is_closed:
                self._loop.call_soon_threadsafe(self._seen.set)
                self.close()
        except TimeoutError:
            return True
        return False
