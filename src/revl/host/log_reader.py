"""Reads logs back: whole, from the end, merged in the order written, or as they grow."""

import glob
import heapq
import os
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from operator import attrgetter
from typing import BinaryIO, NamedTuple

from revl.host.lines import shown, shown_so_far
from revl.host.logs import last_line, log_path, parse_line, rotated, start_of_last

_BYTES_A_TURN = 65536
_PATIENCE_FOR_LINE_END = 1.0
_RECENT_LINES = 20

_File = tuple[int, bytes]  # inodes are reused after a rotation, so the first line's time counts too
_Place = tuple[_File, int]


class Line(NamedTuple):
    time: float
    name: str
    text: bytes
    order: int = 0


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
        stream.seek(start_of_last(_RECENT_LINES, stream, stream.seek(0, os.SEEK_END))[0])
        for when, _, raw in filter(None, map(parse_line, reversed(stream.read().split(b"\n")))):
            if (text := shown_so_far(raw)).strip():
                return text if when >= since else b""
    return b""


class _OpenLine:
    """Decides what a follower sees of a line without its end: a prompt, but not every frame."""

    def __init__(self, given: bytes = b"") -> None:
        self._given = self._seen = given
        self._since = time.monotonic()
        self._patience = _PATIENCE_FOR_LINE_END

    def is_due(self, text: bytes) -> bool:
        if self._seen == self._given or not text.startswith(self._seen):
            self._since = time.monotonic()
        self._seen = text
        return time.monotonic() - self._since >= self._patience

    def take(self, text: bytes) -> bytes | None:
        """What is new in it, if anything."""
        given, self._given, self._seen = self._given, text, text
        if not text.startswith(given):
            self._patience *= 2
            return text or None
        return text[len(given) :] or (None if given else b"")


class _Cursor:
    """A place in one component's log, at a line's start. It holds no descriptor between reads."""

    def __init__(self, folder: str, name: str) -> None:
        self._path = log_path(folder, name)
        self._name = name
        self._file: _File | None = None
        self._offset = 0
        self._stamp = (0.0, 0)
        self._open: _OpenLine | None = None

    def end(self, tail: int | None = None) -> _Place | None:
        """Where the log ends now. With `tail`, the cursor moves to that many lines before."""
        with self._files() as files:
            sizes = [(file, stream.seek(0, os.SEEK_END)) for file, stream in files.items()]
            for file, size in reversed(sizes) if tail is not None else ():
                self._file, self._open = file, None
                if tail:
                    self._offset, tail = start_of_last(tail, files[file], size)
                else:
                    self._skip(files[file])
                if not tail:
                    break
        return sizes[-1] if sizes else None

    def read_until(self, end: _Place | None, is_last: bool) -> Iterator[Line]:
        """Stops at `end`, or a flood would never let it return."""
        while end and (lines := self._read(end, is_last)):
            yield from lines

    def _skip(self, stream: BinaryIO) -> None:
        last = last_line(stream)
        self._offset = stream.tell()
        if not last.endswith(b"\n") and (parsed := parse_line(last)):
            self._offset -= len(last)
            self._open = _OpenLine(shown_so_far(parsed[2]))

    @contextmanager
    def _files(self) -> Iterator[dict[_File, BinaryIO]]:
        """Oldest first. They are opened newest first, so that a rotation meanwhile hides none."""
        with ExitStack() as closer:
            files: dict[_File, BinaryIO] = {}
            for path in (self._path, rotated(self._path)):
                with suppress(FileNotFoundError):
                    stream = closer.enter_context(open(path, "rb"))
                    stream.readline()
                    if first_time := stream.read(17):
                        files[os.fstat(stream.fileno()).st_ino, first_time] = stream
            yield dict(reversed(files.items()))

    def _read(self, end: _Place, is_last: bool) -> list[Line]:
        with self._files() as files:
            order = list(files)
            start = order.index(self._file) if self._file in files else 0
            for file in order[start : order.index(end[0]) + 1] if end[0] in files else ():
                if file != self._file:
                    self._file, self._offset, self._open = file, 0, None
                size = end[1] if file == end[0] else os.fstat(files[file].fileno()).st_size
                if lines := self._read_from(files[file], size, is_last or file != end[0]):
                    return lines
        return []

    def _read_from(self, stream: BinaryIO, size: int, is_last: bool) -> list[Line]:
        if not self._offset:
            stream.seek(0)
            self._offset = len(stream.readline())
        lines: list[Line] = []
        turn = _BYTES_A_TURN
        while not lines and self._offset < size:
            # A line comes from one read, as its writer may redraw it between two.
            block = os.pread(stream.fileno(), turn, self._offset)
            *finished, rest = block.split(b"\n")
            if not finished and len(block) == turn:
                turn *= 4
                continue
            if not finished:
                return self._unfinished(rest, is_last)
            for raw in finished:
                if self._offset >= size:
                    break
                self._offset += len(raw) + 1
                if (text := self._finished(raw)) is not None:
                    lines.append(Line(self._stamp[0], self._name, text, self._stamp[1]))
        return lines

    def _finished(self, raw: bytes) -> bytes | None:
        begun, self._open = self._open, None
        if not (parsed := parse_line(raw)):
            return shown(raw) if raw.strip() else None
        self._stamp = parsed[:2]
        return begun.take(shown(parsed[2])) if begun else shown(parsed[2])

    def _unfinished(self, raw: bytes, is_last: bool) -> list[Line]:
        if parsed := parse_line(raw):
            self._open = self._open or _OpenLine()
            text = shown_so_far(parsed[2])
            if (is_last or self._open.is_due(text)) and text and (new := self._open.take(text)):
                return [Line(parsed[0], self._name, new, parsed[1])]
        return []


class LogReader:
    """Each read goes on from the last. Without names it covers every log, new ones too."""

    def __init__(self, folder: str, names: Collection[str] = ()) -> None:
        self._folder = folder
        self._names = names
        self._cursors: dict[str, _Cursor] = {}

    def skip_to_end(self) -> None:
        for cursor in self._current():
            cursor.end(tail=0)

    def read(self, tail: int | None = None, is_last: bool = False) -> Iterator[Line]:
        """Lines in the order written; with `tail`, only that many from the end of each log.

        A line without its end is held for a moment, except in the last read.
        """
        logs = [cursor.read_until(cursor.end(tail), is_last) for cursor in self._current()]
        return heapq.merge(*logs, key=attrgetter("order"))

    def _current(self) -> list[_Cursor]:
        for name in self._names or logged_names(self._folder):
            if name not in self._cursors:
                self._cursors[name] = _Cursor(self._folder, name)
        return list(self._cursors.values())
