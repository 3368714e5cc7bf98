"""The logs: they follow until the user scrolls back or searches, and then hold still."""

import re
from collections import deque
from collections.abc import Sequence
from functools import lru_cache

from rich.cells import cell_len, chop_cells
from rich.text import Text

from revl.client.feed.log_feed import Batch
from revl.client.reports.text import colour_of
from revl.host.output.lines import COLOUR, safe
from revl.host.output.log_reader import Line
from revl.ui.pane import Pane, button, rule

MOST_LINES = 5000
LONGEST_LINE = 4000  # in bytes
_GAP = b"\x1b[2m(it writes too fast for the screen, so lines are left out here)"
_CURRENT_MATCH = "underline black on bright_yellow"
_WIDEST_NAME = 16


class LogPane(Pane):
    def __init__(self) -> None:
        super().__init__("logs")
        self.subject = ""
        self.search = ""
        self._has_names = True
        self._name_width = 0
        self._latest: deque[Line] = deque(maxlen=MOST_LINES)
        self._held: list[Line] | None = None  # a copy, so that a flood cannot move what is read
        self._end = (0, 0)  # in the copy: the last line in view, and its rows that are cut off
        self._pattern: re.Pattern[str] | None = None
        self._matches: list[int] = []
        self._match = 0

    @property
    def _shown(self) -> Sequence[Line]:
        return self._latest if self._held is None else self._held

    def begin(self, subject: str, has_names: bool) -> None:
        self.subject, self._has_names, self._name_width = subject, has_names, 0
        self._latest.clear()
        self.follow()

    def add(self, batch: Batch) -> None:
        names = set()
        self._latest.extend(Line(0.0, name, _GAP) for name in batch.skipped)
        for line in batch.lines:
            if len(line.text) > LONGEST_LINE:
                line = line._replace(text=line.text[:LONGEST_LINE] + "…".encode())
            self._latest.append(line)
            names.add(line.name)
        self._name_width = min(max([self._name_width, *map(cell_len, names)]), _WIDEST_NAME)
        if self._held == []:  # a search was quicker than the first lines
            self._held = None
            self.find(self.search)
        elif self._held is None:
            self.redraw()

    def follow(self) -> None:
        self._held, self.search, self._pattern, self._matches = None, "", None, []
        self.redraw()

    def scroll_rows(self, rows: int) -> None:
        """Back for a negative number. At the end it follows again, unless a search is on."""
        if not self._shown or (self._held is None and rows > 0):
            return
        self._hold()
        self._move(rows)
        if self._end == (len(self._shown) - 1, 0) and not self.search:
            self._held = None
        self.redraw()

    def scroll_to_start(self) -> None:
        self._hold()
        self._end = (0, 0)
        self.scroll_rows(-1)

    def find(self, text: str) -> None:
        """Go to the latest line that holds the text. Case counts only if it has a capital."""
        if not text:
            return self.follow()
        self._hold()
        self.search = text
        pattern = self._pattern = re.compile(re.escape(text), 0 if text != text.lower() else re.I)
        self._matches = [
            number for number, line in enumerate(self._shown) if pattern.search(_plain(line.text))
        ]
        self._match = 0
        return self.go_to_match(-1)

    def go_to_match(self, by: int) -> None:
        if self._matches:
            self._match = (self._match + by) % len(self._matches)
            self._end = (self._matches[self._match], 0)
            self._move(self.size.height // 3)
        self.redraw()

    def lines(self, width: int, height: int) -> list[Text]:
        last, cut = (len(self._latest) - 1, 0) if self._held is None else self._end
        rows: list[Text] = []
        while last >= 0 and len(rows) < height - 1 + cut:
            rows[:0] = self._rows(last)
            last -= 1
        rows = rows[: len(rows) - cut][1 - height :]
        return [self._title(width), *(rows or [Text("There is no output yet.", "dim")])]

    def _hold(self) -> None:
        if self._held is None:
            self._held, self._end = list(self._latest), (len(self._latest) - 1, 0)

    def _move(self, rows: int) -> None:
        (last, cut), count = self._end, len(self._shown)
        cut -= rows
        while last > 0 and cut >= (size := len(self._rows(last))):
            last, cut = last - 1, cut - size
        while cut < 0 and last < count - 1:
            last += 1
            cut += len(self._rows(last))
        # It goes back no further than to a first page that is full.
        first, spare = 0, len(self._rows(0)) - (self.size.height - 1)
        while spare < 0 and first < count - 1:
            first += 1
            spare += len(self._rows(first))
        last, negated = max((last, -max(cut, 0)), (first, -max(spare, 0)))
        self._end = (last, -negated)

    def _rows(self, number: int) -> tuple[Text, ...]:
        line = self._shown[number]
        is_current = bool(self._matches) and self._matches[self._match] == number
        name_width = self._name_width if self._has_names else 0
        return _rows_of(
            line.name, line.text, name_width, self.size.width, self._pattern, is_current
        )

    def _title(self, width: int) -> Text:
        parts = [Text("following", "dim")]
        if self._held is not None:
            where, count = f"line {self._end[0] + 1} of {len(self._held)}", len(self._matches)
            if self.search:
                where = f"match {self._match + 1} of {count}" if count else "no match"
            parts = [Text(where, "bold"), button("Esc", "follow", "app.follow")]
            if count > 1:
                older, newer = "app.match(-1)", "app.match(1)"
                parts[1:1] = [button("n", "older", older), button("N", "newer", newer)]
        return rule(f"Logs: {self.subject}", width, Text("  ").join(parts))


def _plain(raw: bytes) -> str:
    """With its colours gone first, most lines need no more cleaning."""
    return safe(COLOUR.sub("", raw.decode(errors="replace")))


@lru_cache(maxsize=256)
def _rows_of(
    name: str,
    raw: bytes,
    name_width: int,
    width: int,
    pattern: re.Pattern[str] | None,
    is_current: bool,
) -> tuple[Text, ...]:
    """A line as the rows that it fills."""
    coloured = safe(raw.decode(errors="replace"), keep_colours=True)
    text = Text.from_ansi(coloured) if "\x1b" in coloured else Text(coloured)
    text.expand_tabs()
    if pattern:
        text.highlight_regex(pattern, _CURRENT_MATCH if is_current else "reverse")
    label, gap = Text(), Text()
    if name_width:
        label = Text(name, colour_of(name))
        label.truncate(name_width, overflow="ellipsis", pad=True)
        label.append(" │ ")
        gap = Text("│ ".rjust(name_width + 3), label.style)
    offsets = [0]
    for piece in chop_cells(text.plain, max(width - label.cell_len, 2))[:-1]:
        offsets.append(offsets[-1] + len(piece))
    rows = text.divide(offsets[1:])
    return tuple(Text.assemble(gap if number else label, row) for number, row in enumerate(rows))
