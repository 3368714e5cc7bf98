"""What a line of output is: what a terminal would show of it, with its colours.

`safe` and `visible` are the two ways to make any text harmless to a terminal.
"""

import re
from unicodedata import category, east_asian_width

LONGEST_LINE = 64 * 1024

ESCAPE = r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_].*?(?:\x07|\x1b\\|$)|\x1b[ -/]*[0-~]"
COLOUR = re.compile(r"\x1b\[(?!0*8m)[0-9;:]*m")  # 8 hides the text
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

# These patterns are compiled on first use, which plain output never gets to.
_MOVE = rb"\x1b\[[0-9]*[CDGK`]"
_PIECE = rf"([^\x00-\x1f\x7f\x9b]+)|\x1b\[([0-9]{{0,9}})([CDGK`])|{ESCAPE}|."
_CUT_CODE = rb"\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b]*\x1b?|[ -/]*)\Z"
_CUT_CHARACTER = rb"(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})\Z"
_LONGEST_CODE = 2048
_RESET = "\x1b[0m"
_MOST_COLOURS = 8
_RIGHT_EDGE = 1000  # how far the cursor can be moved past the text
_TAB = 8


class Lines:
    """Takes output in pieces that may end anywhere, also inside a character or a code."""

    __slots__ = ("open",)

    def __init__(self, open_line: bytes = b"") -> None:
        # The line without an end yet. Old frames are gone, and codes put its cursor back.
        self.open = open_line

    def feed(self, data: bytes) -> bytes:
        """The lines that `data` finishes, each with its newline."""
        finished, newline, rest = (self.open[-LONGEST_LINE:] + data).rpartition(b"\n")
        finished += newline
        if b"\r" in finished:
            finished = finished.replace(b"\r\n", b"\n")
        if _is_redrawn(finished):
            finished = b"\n".join(map(shown, finished.split(b"\n")))
        self.open = rest
        if _is_redrawn(rest.removesuffix(b"\r")):  # which may be half of a CRLF
            whole = _without_cut_end(rest)
            self.open = _Row(whole).with_cursor() + rest[len(whole) :]
        return finished

    def break_line(self) -> bytes:
        """End the open line here, but not inside a character or a code."""
        whole = _without_cut_end(self.open)
        self.open = self.open[len(whole) :]
        return shown(whole) + b"\n"


def shown(line: bytes) -> bytes:
    """One line after its carriage returns, backspaces, erasures and moves of the cursor."""
    line = line.rstrip(b"\r")
    return _Row(line).text() if _is_redrawn(line) else line


def shown_so_far(open_line: bytes) -> bytes:
    return shown(_without_cut_end(open_line))


def safe(text: str, keep_colours: bool = False) -> str:
    """Without control codes. A line that was redrawn is as a terminal would show it."""
    if text.isprintable():
        return text
    lines = text.encode(errors="backslashreplace").split(b"\n")
    text = b"\n".join(map(shown, lines)).decode()
    if keep_colours and COLOUR.search(text):
        pieces = zip(COLOUR.split(text), [*COLOUR.findall(text), "\x1b[0m"], strict=True)
        return "".join(safe(piece) + colour for piece, colour in pieces)
    return "\n".join(_CONTROLS.sub("", without_codes(line)) for line in text.split("\n"))


def without_codes(text: str) -> str:
    """Without colours and other escape codes."""
    has_codes = "\x1b" in text or "\x9b" in text
    return re.sub(ESCAPE, "", text, flags=re.MULTILINE) if has_codes else text


def visible(text: str) -> str:
    """With its control codes spelled out, for text in which each character counts."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)


def _is_redrawn(data: bytes) -> bool:
    return b"\r" in data or b"\b" in data or (b"\x1b" in data and bool(re.search(_MOVE, data)))


def _without_cut_end(data: bytes) -> bytes:
    end = data[-_LONGEST_CODE:]
    cut = re.search(_CUT_CODE, end) if b"\x1b" in end else None
    if not cut and not end[-1:].isascii():
        cut = re.search(_CUT_CHARACTER, end[-3:])
    return data[: -len(cut[0])] if cut else data


class _Row:
    """A terminal's row. A wide character or a tab is followed by an empty cell for each column."""

    def __init__(self, line: bytes) -> None:
        self._cells: list[str] = []
        self._colours: list[tuple[str, ...]] = []
        self._colour: tuple[str, ...] = ()
        self._column = 0
        for piece in re.finditer(_PIECE, line.decode(errors="surrogateescape")):
            if text := piece[1]:
                self._print(text)
            elif piece[3]:
                self._obey(piece[3], int(piece[2] or 0))
            else:
                self._control(piece[0])

    def text(self) -> bytes:
        parts: list[str] = []
        last: tuple[str, ...] = ()
        for cell, colour in zip([*self._cells, ""], [*self._colours, self._colour], strict=True):
            if colour != last:
                if colour[: len(last)] == last:
                    parts += colour[len(last) :]
                else:
                    parts += colour if colour[:1] == (_RESET,) else (_RESET, *colour)
                last = colour
            parts.append(cell)
        return "".join(parts).encode(errors="surrogateescape")

    def with_cursor(self) -> bytes:
        is_at_end = self._column == len(self._cells)
        return self.text() + (b"" if is_at_end else b"\x1b[%dG" % (self._column + 1))

    def _print(self, text: str) -> None:
        if text.isascii():
            self._put(list(text))
            return
        for character in text:
            if category(character) not in ("Mn", "Me", "Cf"):
                self._put([character, ""] if east_asian_width(character) in "WF" else [character])
            elif 0 < self._column <= len(self._cells):
                wide = self._column > 1 and not self._cells[self._column - 1]
                self._cells[self._column - 1 - wide] += character

    def _put(self, cells: list[str]) -> None:
        start, end = self._column, self._column + len(cells)
        if (gap := start - len(self._cells)) > 0:
            self._cells += " " * gap
            self._colours += [()] * gap
        self._split_at(start)
        self._split_at(end)
        self._cells[start:end] = cells
        self._colours[start:end] = [self._colour] * len(cells)
        self._column = end

    def _split_at(self, column: int) -> None:
        """A wide character that loses a part turns into spaces."""
        cells = self._cells
        if column < len(cells) and not cells[column]:
            while not cells[column]:
                column -= 1
            cells[column] = " "
            while (column := column + 1) < len(cells) and not cells[column]:
                cells[column] = " "

    def _obey(self, code: str, number: int) -> None:
        column, steps = self._column, max(number, 1)
        if code != "K":
            column = {"C": column + steps, "D": column - steps}.get(code, steps - 1)
            self._column = max(0, min(column, max(len(self._cells), _RIGHT_EDGE)))
        elif number == 1 and column + 1 < len(self._cells):
            self._column = 0
            self._put([" "] * (column + 1))
            self._column = column
        else:
            start = 0 if number else column
            self._split_at(start)
            del self._cells[start:], self._colours[start:]

    def _control(self, code: str) -> None:
        if code == "\r":
            self._column = 0
        elif code == "\b":
            self._column = max(self._column - 1, 0)
        elif code == "\t":
            width = _TAB - self._column % _TAB
            if self._column < len(self._cells):
                self._column += width
            else:
                self._put(["\t", *[""] * (width - 1)])
        elif code in (_RESET, "\x1b[m"):
            self._colour = (_RESET,)
        elif code.startswith("\x1b[") and code.endswith("m"):
            self._colour = (*(old for old in self._colour if old != code), code)[-_MOST_COLOURS:]
