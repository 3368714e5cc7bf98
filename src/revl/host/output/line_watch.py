"""The `log` probe: watches what a service prints for a line that matches."""

import re
import signal
from contextlib import suppress

from revl.core.engine.flags import Flag
from revl.host.output.lines import ESCAPE, Lines, shown_so_far
from revl.host.output.pattern_search import BackgroundSearch, search_within

_MOST_SECONDS = 0.025  # for one read; a pattern that needs more moves to a process of its own


class LineWatch:
    """A sink for output. A line counts before its end has come, as a prompt never gets one."""

    def __init__(self, pattern: str, seen: Flag) -> None:
        self._pattern = re.compile(pattern)
        self._seen = seen
        self._lines = Lines()
        self._background: BackgroundSearch | None = None
        self._is_closed = False
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGVTALRM])

    def __call__(self, data: bytes) -> None:
        if self._seen or self._is_closed:
            return
        text = (self._lines.feed(data) + shown_so_far(self._lines.open)).decode(errors="replace")
        lines = text.removesuffix("\n").split("\n") if text else []
        if "\x1b" in text:
            # Colours come between the words that a user sees, and writes into the pattern.
            lines += [re.sub(ESCAPE, "", line) for line in lines if "\x1b" in line]
        if self._background and self._background.is_open:
            self._background.add(lines)
        elif (verdict := search_within(_MOST_SECONDS, self._pattern, lines)) is None:
            with suppress(OSError):  # no process can be made now; the next read tries again
                self._background = BackgroundSearch(self._pattern, self._seen.set)
                self._background.add(lines)
        elif verdict:
            self._seen.set()

    def close(self) -> None:
        """Once nobody waits for the line, or a slow search would go on."""
        self._is_closed = True
        if self._background:
            self._background.close()
