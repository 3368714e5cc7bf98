"""Prints log lines, each after its component's name."""

import json
import sys
import time
from collections.abc import Iterable
from functools import lru_cache

from revl.cli.views.text import Painter, is_terminal, safe, width_of
from revl.client.reports.text import colour_of
from revl.host.output.log_filter import plain_text
from revl.host.output.log_reader import Line

_WIDEST_NAME = 32


@lru_cache(maxsize=1)
def _local_time(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(seconds))


@lru_cache(maxsize=1)  # the lines of one write share it
def _json_start(name: str, when: float) -> str:
    return f'{{"name": {json.dumps(name)}, "time": {when:.6f}, "text": '


class JsonLogView:
    """An object a line. `time` is in seconds since 1970, and `text` has no colours."""

    def show(self, lines: Iterable[Line]) -> None:
        quoted = json.encoder.encode_basestring_ascii
        sys.stdout.buffer.writelines(
            f"{_json_start(name, when)}{quoted(plain_text(text))}}}\n".encode()
            for when, name, text, _ in lines
        )
        sys.stdout.buffer.flush()


class LogView:
    """A pipe gets each line's bytes as they are. A terminal gets no control code but colour."""

    def __init__(self, names: Iterable[str] | None, timestamps: bool = False) -> None:
        self._has_names = names is not None
        self._width = min(max(map(width_of, names or ()), default=0), _WIDEST_NAME)
        self._timestamps = timestamps
        self._paint = Painter(sys.stdout)
        self._is_terminal = is_terminal(sys.stdout)
        self._prefixes: dict[str, bytes] = {}

    def render(self, line: Line) -> bytes:
        text = line.text
        if self._is_terminal:
            text = safe(text.decode(errors="replace"), self._paint.is_on).encode()
        stamp = b""
        if self._timestamps:
            seconds = _local_time(int(line.time))
            stamp = self._paint(f"{seconds}.{int(line.time % 1 * 1000):03} ", "dim").encode()
        return b"%b%b%b\n" % (stamp, self._prefix(line.name), text)

    def show(self, lines: Iterable[Line]) -> None:
        sys.stdout.buffer.writelines(map(self.render, lines))
        sys.stdout.buffer.flush()

    def _prefix(self, name: str) -> bytes:
        if self._has_names and name not in self._prefixes:
            padded = name + " " * (self._width - width_of(name))
            colour = colour_of(name)
            self._prefixes[name] = self._paint(f"{padded} | ", colour).encode()
        return self._prefixes.get(name, b"")
