"""Words and colours. What users and their commands wrote passes through `safe` first."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TextIO

from revl.client.text import COLOUR, MOST_NAMES
from revl.client.text import listed as listed
from revl.client.text import safe as safe

_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}


def visible(text: str) -> str:
    """With its control codes spelled out, for text in which each character counts."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)


def is_terminal(stream: TextIO | None) -> bool:
    return bool(stream and stream.isatty() and os.environ.get("TERM") != "dumb")


class Painter:
    def __init__(self, stream: TextIO | None) -> None:
        self.is_on = is_terminal(stream) and not os.environ.get("NO_COLOR")

    def __call__(self, text: str, style: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self.is_on and text else text


def say(text: str) -> None:
    """To standard error. A terminal that has gone must not stop a teardown."""
    if sys.stderr:
        with suppress(OSError):
            sys.stderr.write(text + "\n")
            sys.stderr.flush()


def complain(message: str) -> None:
    say(f"{Painter(sys.stderr)('error:', 'red')} {safe(message)}")


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2 if is_terminal(sys.stdout) else None))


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


def width_of(text: str) -> int:
    if text.isascii():
        return len(COLOUR.sub("", text))
    from rich.cells import cell_len

    return cell_len(COLOUR.sub("", text))


def table(rows: Sequence[Sequence[str]], widest: int = 32) -> list[str]:
    """Aligned lines. One very long cell pushes its own row out, and no other."""
    columns = [[width_of(cell) for cell in column] for column in zip(*rows, strict=True)]
    widths = [max((size for size in column if size <= widest), default=0) for column in columns]
    return [
        "  ".join(
            cell + " " * (width - column[number])
            for cell, width, column in zip(row, widths, columns, strict=True)
        ).rstrip()
        for number, row in enumerate(rows)
    ]


def one_line_of(text: str) -> str:
    return safe(" ".join(text.split()))
