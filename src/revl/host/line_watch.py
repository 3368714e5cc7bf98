"""The `log` probe: watches what a service prints for a line that matches."""

import re

from revl.engine.flags import Flag
from revl.host.logs import LONGEST_LINE

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class LineWatch:
    """A sink for output. A line counts before its end has come, as a prompt never gets one."""

    def __init__(self, pattern: str, seen: Flag) -> None:
        self._pattern = re.compile(pattern)
        self._seen = seen
        self._open_line = b""

    def __call__(self, data: bytes) -> None:
        if self._seen:
            return
        data = self._open_line + data
        self._open_line = data[data.rfind(b"\n") + 1 :][-LONGEST_LINE:]
        text = data.decode(errors="replace")
        # Colours come between the words that a user sees, and writes into the pattern.
        for variant in {text, _COLOURS.sub("", text)}:
            if any(map(self._pattern.search, variant.splitlines())):
                self._seen.set()
