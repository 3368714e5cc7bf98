"""Words for messages: lists, counts, durations and colours."""

import re
from collections.abc import Iterable, Sequence
from zlib import crc32

from revl.host.output.lines import safe as safe

MOST_NAMES = 12
UNDER_WAY = ("waiting", "starting", "leaving", "stopping")  # the stages of an unfinished change
_NAME_COLOURS = ("cyan", "green", "yellow", "blue")
_STATE_STYLES = {"up": "green", "down": "dim", "failed": "red", "left": "red", "orphaned": "red"}


def listed(names: Iterable[str], most: int = MOST_NAMES) -> str:
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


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


def shown_url(url: str) -> str:
    """Without its password."""
    return one_line_of(re.sub(r"^(\w+://[^:/@]*:)[^/]*@", r"\1***@", url))
