"""Makes names, and what users and their commands wrote, fit for a message."""

import re
from collections.abc import Iterable

from revl.host.lines import ESCAPE, shown

COLOUR = re.compile(r"\x1b\[(?!0*8m)[0-9;:]*m")  # 8 hides the text
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
MOST_NAMES = 12


def safe(text: str, keep_colours: bool = False) -> str:
    """Without control codes. A line that was redrawn is as a terminal would show it."""
    if text.isprintable():
        return text
    lines = text.encode(errors="backslashreplace").split(b"\n")
    text = b"\n".join(map(shown, lines)).decode()
    if keep_colours and COLOUR.search(text):
        pieces = zip(COLOUR.split(text), [*COLOUR.findall(text), "\x1b[0m"], strict=True)
        return "".join(safe(piece) + colour for piece, colour in pieces)
    return "\n".join(_CONTROLS.sub("", re.sub(ESCAPE, "", line)) for line in text.split("\n"))


def listed(names: Iterable[str], most: int = MOST_NAMES) -> str:
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
