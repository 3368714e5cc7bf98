"""Words and colours. What users and their commands wrote passes through `safe` first."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TextIO

from revl.client.reports.text import chain as chain
from revl.client.reports.text import counted as counted
from revl.client.reports.text import duration as duration
from revl.client.reports.text import listed as listed
from revl.client.reports.text import one_line_of as one_line_of
from revl.host.output.lines import COLOUR
from revl.host.output.lines import safe as safe
from revl.host.output.lines import visible as visible

_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}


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


def size(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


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
