"""Reads logs back: whole, from the end, merged by time, or as they grow."""

import glob
import heapq
import os
import re
import time
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from typing import BinaryIO, NamedTuple

from revl.host.logs import log_path, rotated

_STAMPED = re.compile(rb"(\d+\.\d{6}) (.*?)\r?\n?", re.DOTALL)
_BYTES_A_TURN = 65536
_PATIENCE_FOR_LINE_END = 1.0


class Line(NamedTuple):
    time: float
    name: str
    text: bytes


def logged_names(folder: str) -> list[str]:
    names = set()
    for path in glob.glob("*.log*", root_dir=folder):
        with suppress(FileNotFoundError), open(f"{folder}/{path}", "rb") as stream:
            header = stream.readline()
            if header.startswith(b"#") and header.endswith(b"\n"):
                names.add(header[1:-1].decode(errors="replace"))
    return sorted(names)


def latest_line(folder: str, name: str, since: float) -> bytes:
    with suppress(FileNotFoundError), open(log_path(folder, name), "rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - 2048))
        for match in map(_STAMPED.fullmatch, reversed(stream.readlines())):
            if match and match[2].strip():
                return match[2] if float(match[1]) >= since else b""
    return b""


class _Cursor:
    """A place in one component's log. It holds no descriptor between reads."""

    def __init__(self, folder: str, name: str) -> None:
        self._path = log_path(folder, name)
        self._name = name
        self._file: tuple[int, bytes] | None = None
        self._offset = 0
        self._time = 0.0

    def skip_to_end(self) -> None:
        for path in (rotated(self._path), self._path):
            with suppress(FileNotFoundError), open(path, "rb") as stream:
                self._file = _identify(stream)
                self._offset = stream.seek(0, os.SEEK_END)

    def read(self, is_last: bool) -> list[Line]:
        """The next lines. One without its end is held for a moment, except in the last read."""
        with ExitStack() as closer:
            streams = []
            for path in (rotated(self._path), self._path):
                with suppress(FileNotFoundError):
                    streams.append(closer.enter_context(open(path, "rb")))
            files = [_identify(stream) for stream in streams]
            start = files.index(self._file) if self._file in files else 0
            for file, stream in list(zip(files, streams, strict=True))[start:]:
                if file != self._file:
                    self._file, self._offset = file, 0
                if lines := self._read_from(stream, is_last):
                    return lines
        return []

    def _read_from(self, stream: BinaryIO, is_last: bool) -> list[Line]:
        stream.seek(self._offset)
        if not self._offset:
            self._offset = len(stream.readline())
        lines = []
        for raw in stream.readlines(_BYTES_A_TURN):
            match = _STAMPED.fullmatch(raw)
            self._time = float(match[1]) if match else self._time
            is_fresh = time.time() - self._time < _PATIENCE_FOR_LINE_END
            if not raw.endswith(b"\n") and is_fresh and not is_last:
                break
            self._offset += len(raw)
            if match or raw.strip():
                lines.append(Line(self._time, self._name, match[2] if match else raw.rstrip()))
        return lines

    def read_until(self, end: float, is_last: bool) -> Iterator[Line]:
        """Stops at lines newer than `end`, or a flood would never let it return."""
        while lines := self.read(is_last):
            yield from lines
            if lines[-1].time > end:
                break


def _identify(stream: BinaryIO) -> tuple[int, bytes]:
    """Inodes are reused after a rotation, so the time of the first line counts too."""
    stream.readline()
    return os.fstat(stream.fileno()).st_ino, stream.read(17)


class LogReader:
    """Each read goes on from the last. Without names it covers every log, new ones too."""

    def __init__(self, folder: str, names: Collection[str] = ()) -> None:
        self._folder = folder
        self._names = names
        self._cursors: dict[str, _Cursor] = {}

    def skip_to_end(self) -> None:
        for cursor in self._current():
            cursor.skip_to_end()

    def read(self, tail: int | None = None, is_last: bool = False) -> Iterator[Line]:
        """Lines in time order; with `tail`, only that many from the end of each log."""
        end = time.time()
        logs = [cursor.read_until(end, is_last) for cursor in self._current()]
        if tail is not None:
            logs = [iter(deque(lines, maxlen=tail)) for lines in logs]
        return heapq.merge(*logs, key=lambda line: line.time)

    def _current(self) -> list[_Cursor]:
        for name in self._names or logged_names(self._folder):
            if name not in self._cursors:
                self._cursors[name] = _Cursor(self._folder, name)
        return list(self._cursors.values())
