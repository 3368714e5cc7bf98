"""Makes names, and what users and their commands wrote, fit for a message."""

import re
from collections.abc import Iterable, Sequence
from zlib import crc32

from revl.host.output.lines import ESCAPE, shown

COLOUR = re.compile(r"\x1b\[(?!0*8m)[0-9;:]*m")  # 8 hides the text
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
MOST_NAMES = 12
_NAME_COLOURS = ("cyan", "green", "yellow", "blue")
_STATE_STYLES = {"up": "green", "down": "dim", "failed": "red", "left": "red", "orphaned": "red"}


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


def visible(text: str) -> str:
    """With its control codes spelled out, for text in which each character counts."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def chain(names: Sequence[str]) -> str:
    return " -> ".join(names if len(names) <= MOST_NAMES else [*names[:6], "...", *names[-5:]])


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.2f}s" if seconds < 9.995 else f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{rest:02}s"
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours < 48 else f"{hours // 24}d{hours % 24:02}h"


def one_line_of(text: str) -> str:
    return safe(" ".join(text.split()))


def colour_of(name: str) -> str:
    """For a component's name before its log lines."""
    return _NAME_COLOURS[crc32(name.encode()) % len(_NAME_COLOURS)]


def style_of(state: str) -> str:
    """For the state of a stack or a component."""
    return _STATE_STYLES.get(state, "yellow")
