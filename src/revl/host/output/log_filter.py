"""Which lines of a log are wanted: those that match a pattern, from a time on."""

import re
from itertools import compress

from revl.core.errors import RevlError
from revl.host.output.lines import without_codes
from revl.host.output.pattern_search import compile_search

_MOST_SECONDS = 10.0  # for one line
_SPECIAL = frozenset(".^$*+?{}[]\\|()\ufffd")


def plain_text(line: bytes) -> str:
    return without_codes(line.decode(errors="replace"))


def may_be_redrawn(block: bytes) -> bool:
    """False if it has no control code but colours, so that each line is shown as it is written."""
    has_other_codes = b"\x1b" in block and re.search(rb"\x1b(?!\[[0-9;:]*m)", block)
    return bool(has_other_codes) or b"\r" in block or b"\b" in block


class LogFilter:
    def __init__(self, pattern: str = "", since: float = 0.0) -> None:
        self.pattern = pattern
        self.since = since
        self._search = compile_search(pattern)
        self._literal = pattern if _SPECIAL.isdisjoint(pattern) else ""

    def accepts(self, when: float, line: bytes) -> bool:
        return when >= self.since and (not self.pattern or self._matches(plain_text(line)))

    def _matches(self, text: str) -> bool:
        try:
            return self._search([text], _MOST_SECONDS)
        except TimeoutError:
            raise RevlError(
                f"--grep: '{self.pattern}' took more than {_MOST_SECONDS:g}s on one line; "
                "write it with fewer repeats, and with none inside another"
            ) from None

    def candidates(self, block: bytes) -> list[bytes]:
        """The stamped lines of a block, without most of those that `accepts` would refuse.

        That takes a fraction of the time that parsing each of them would.
        """
        # Only a line that was left open can still hold a move of the cursor.
        if not self.pattern or may_be_redrawn(block):
            return block.split(b"\n")
        text = plain_text(block)
        if self._literal not in text:
            return []
        found = [self._matches(line.partition(" ")[2]) for line in text.split("\n")]
        return list(compress(block.split(b"\n"), found))
