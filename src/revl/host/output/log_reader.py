"""Reads logs back: whole, from the end, merged in the order written, or as they grow."""

import heapq
import os
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from itertools import islice
from operator import attrgetter
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from revl.host.files.small_files import Signature, signature_of
from revl.host.output.lines import shown, shown_so_far
from revl.host.output.log_filter import LogFilter, may_be_redrawn
from revl.host.output.logs import last_line, log_path, parse_line, rotated, start_of_last

if TYPE_CHECKING:
    from revl.host.files.path_changes import PathChanges

_BYTES_A_TURN = 65536
_PATIENCE_FOR_LINE_END = 1.0
_RECENT_LINES = 20
_FIRST_TURN_BACK = 4096
_SHORTEST_LINE = 19  # a stamp and a newline
_CLOCK_TICK = 0.02  # within which two writes may leave a file with the same time
_SECONDS_BETWEEN_LOOKS = 0.1  # at a line without its end

_File = tuple[int, bytes]  # inodes are reused after a rotation, so the first line's time counts too
_Place = tuple[_File, int]


class Line(NamedTuple):
    time: float
    name: str
    text: bytes
    order: int = 0


def logged_names(folder: str) -> list[str]:
    return sorted(set(_names_in(folder, {})))


def _names_in(folder: str, known: dict[str, str]) -> Iterator[str]:
    """Those of the files that are not in `known`, to which they are added."""
    with suppress(FileNotFoundError, NotADirectoryError):
        for file in os.listdir(folder):
            if file not in known and file.endswith((".log", ".log.1")):
                with suppress(FileNotFoundError), open(f"{folder}/{file}", "rb") as stream:
                    header = stream.readline()
                    if header.startswith(b"#") and header.endswith(b"\n"):
                        known[file] = header[1:-1].decode(errors="replace")
                        yield known[file]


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

    @property
    def is_held(self) -> bool:
        return self._seen != self._given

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

    def __init__(self, folder: str, name: str, wanted: LogFilter) -> None:
        self.name = name
        self._path = log_path(folder, name)
        self._wanted = wanted
        self._file: _File | None = None
        self._offset = 0
        self._stamp = (0.0, 0)
        self._open: _OpenLine | None = None
        self._looked_at: Signature = None
        self.is_pending = True  # a read may give more, even if nothing is written

    def has_news(self) -> bool:
        """Costs one system call. After True, it stays so until a read has gone to the end."""
        now = signature_of(self._path)
        self.is_pending |= now != self._looked_at
        self._looked_at = now
        return self.is_pending

    def end(self, tail: int | None = None) -> _Place | None:
        """Where the log ends now. With `tail`, the cursor moves to that many lines before."""
        with self._files() as files:
            sizes = [(file, stream.seek(0, os.SEEK_END)) for file, stream in files.items()]
            if tail and self._wanted.pattern:
                self._move_to_last_matches(tail, files)
            elif tail is not None:
                self._move_to_last(tail, files, sizes)
            if self._wanted.since and (tail is not None or self._file is None):
                self._skip_earlier(files)
        return sizes[-1] if sizes else None

    def skip_all_but(self, count: int) -> tuple[_Place | None, bool]:
        """Leave `count` lines unread. Returns where the log ends, and whether any was skipped."""
        with self._files() as files:
            sizes = [(file, stream.seek(0, os.SEEK_END)) for file, stream in files.items()]
            if not sizes:
                return None, False
            file, size = end = sizes[-1]
            if file != self._file or size - self._offset > count * _SHORTEST_LINE:
                before, rank = (self._file, self._offset, self._open), self._rank(files)
                self._move_to_last(count, files, sizes)
                if self._rank(files) > rank:
                    return end, True
                self._file, self._offset, self._open = before
        return end, False

    def orders_back(self) -> Iterator[tuple[int, str]]:
        """The place among all logs of each line, the last first, with this log's name."""
        given = 0
        while True:  # in turns, so that a merge of many logs holds no descriptors
            with self._files() as files:
                blocks = (block for _, _, block in _blocks_back(files))
                lines = (raw for block in blocks for raw in reversed(block.split(b"\n")))
                turn = list(islice(lines, given, 4 * given + _RECENT_LINES))
            if not turn:
                return
            given += len(turn)
            yield from ((parsed[1], self.name) for parsed in map(parse_line, turn) if parsed)

    def read_until(self, end: _Place | None, is_last: bool) -> Iterator[Line]:
        """Stops at `end`, or a flood would never let it return."""
        is_recent = self._looked_at and abs(time.time() - self._looked_at[2] / 1e9) < _CLOCK_TICK
        while end and (lines := self._read(end, is_last)):
            yield from lines
        self.is_pending = bool(is_recent or (end and self._open and self._open.is_held))

    def _rank(self, files: dict[_File, BinaryIO]) -> tuple[int, int]:
        """The cursor's place, as a key that sorts later places higher."""
        order = list(files)
        number, offset = (order.index(self._file), self._offset) if self._file in files else (0, 0)
        return number, max(offset, len(self.name.encode()) + 2)  # past the header

    def _move_to_last(self, tail: int, files: dict[_File, BinaryIO], sizes: list[_Place]) -> None:
        for file, size in reversed(sizes):
            self._file, self._open = file, None
            if tail:
                self._offset, tail = start_of_last(tail, files[file], size)
            else:
                self._skip(files[file])
            if not tail:
                break

    def _move_to_last_matches(self, tail: int, files: dict[_File, BinaryIO]) -> None:
        wanted = self._wanted
        for file, start, block in _blocks_back(files):
            self._file, self._offset, self._open = file, start, None
            padded = b"\n%b\n" % block
            place = len(padded)
            for raw in reversed(wanted.candidates(block)):
                place = padded.rfind(b"\n%b\n" % raw, 0, place + 1)
                if (parsed := parse_line(raw)) and wanted.accepts(parsed[0], shown(parsed[2])):
                    tail -= 1
                if not tail:
                    self._offset += place
                    return
            if (parsed := parse_line(block)) and parsed[1] < wanted.since * 1e6 - 1:
                return

    def _skip_earlier(self, files: dict[_File, BinaryIO]) -> None:
        """By bisection. A line's order never falls, and is never less than its time."""
        for number, (file, stream) in enumerate(files.items()):

            def is_late(offset: int, stream: BinaryIO = stream) -> bool:
                stream.seek(offset)
                stream.readline()
                parsed = parse_line(stream.read(64))
                return not parsed or parsed[1] >= self._wanted.since * 1e6 - 1

            stream.seek(bisect_left(range(stream.seek(0, os.SEEK_END)), True, key=is_late))
            start = stream.tell()
            # That is the last line that is too early. It may still be open, so it is not passed.
            if start and (number, start) > self._rank(files):
                self._file, self._offset, self._open = file, start, None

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
            if end[0] not in files:
                return []
            order = list(files)
            start = order.index(self._file) if self._file in files else 0
            for file in order[start : order.index(end[0]) + 1]:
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
            whole = block.rfind(b"\n") + 1
            if not whole and len(block) == turn:
                turn *= 4
                continue
            if not whole:
                return self._unfinished(block, is_last)
            if self._offset + whole > size:
                whole = block.index(b"\n", size - self._offset - 1) + 1
            if self._open:
                whole = block.index(b"\n") + 1
            self._offset += whole
            lines = self._finished(block[: whole - 1])
        return lines

    def _finished(self, block: bytes) -> list[Line]:
        """After an open line, the block is that line alone."""
        begun, self._open = self._open, None
        wanted, name, is_redrawn = self._wanted, self.name, may_be_redrawn(block)
        is_filtered = wanted.pattern or wanted.since
        lines, last_stamp = [], None
        when, order = self._stamp
        for raw in wanted.candidates(block):
            stamp, _, text = raw.partition(b" ")
            if stamp != last_stamp:  # the lines of one write share theirs
                if parsed := parse_line(raw):
                    last_stamp, (when, order, _) = stamp, parsed
                elif (text := raw).strip():
                    begun = None
                else:
                    continue
            if is_redrawn:
                text = shown(text)
            if is_filtered and not wanted.accepts(when, text):
                continue
            if (new := begun.take(text) if begun else text) is not None:
                lines.append(Line(when, name, new, order))
        self._stamp = when, order
        return lines

    def _unfinished(self, raw: bytes, is_last: bool) -> list[Line]:
        if parsed := parse_line(raw):
            self._open = self._open or _OpenLine()
            text = shown_so_far(parsed[2])
            if not self._wanted.accepts(parsed[0], text):
                return []
            if (is_last or self._open.is_due(text)) and text and (new := self._open.take(text)):
                return [Line(parsed[0], self.name, new, parsed[1])]
        return []


def _blocks_back(files: dict[_File, BinaryIO]) -> Iterator[tuple[_File, int, bytes]]:
    """Whole lines without the last one's newline, and where they start. The latest come first."""
    for file, stream in reversed(files.items()):
        end, turn = stream.seek(0, os.SEEK_END), _FIRST_TURN_BACK
        while end:
            start = max(end - turn, 0)
            data = os.pread(stream.fileno(), end - start, start).removesuffix(b"\n")
            cut, newline, block = data.partition(b"\n")  # the header, or part of a line
            if newline:
                end = start + len(cut) + 1
                yield file, end, block
            if not start:
                break
            turn = min(2 * turn, _BYTES_A_TURN) if newline else 2 * turn


def _merged(logs: Iterable[Iterator[Line]]) -> Iterator[Line]:
    return heapq.merge(*logs, key=attrgetter("order"))


class LogReader:
    """Each read goes on from the last. Without names it covers every log, new ones too."""

    def __init__(
        self, folder: str, names: Collection[str] = (), wanted: LogFilter | None = None
    ) -> None:
        self._folder = folder
        self._names = names
        self._wanted = wanted or LogFilter()
        self._cursors: dict[str, _Cursor] = {}
        self._known_files: dict[str, str] = {}

    def skip_to_end(self) -> None:
        for cursor in self._current():
            cursor.end(tail=0)

    def read_last(self, count: int) -> list[Line]:
        """The last lines of all the logs taken together."""
        cursors = self._current()
        latest = heapq.merge(*(cursor.orders_back() for cursor in cursors), reverse=True)
        shares = Counter(name for _, name in islice(latest, count))
        return list(_merged(one.read_until(one.end(shares[one.name]), True) for one in cursors))

    def read_latest(self, most: int) -> tuple[list[Line], list[str]]:
        """About this many unread lines, shared among the logs, and the logs that had more."""
        busy = [cursor for cursor in self._current() if cursor.has_news()]
        loud = sum(copy(cursor).skip_all_but(_RECENT_LINES)[1] for cursor in busy)
        share = max(most // max(loud, 1), _RECENT_LINES)
        ends = {cursor: cursor.skip_all_but(share) for cursor in busy}
        lines = _merged(cursor.read_until(end, False) for cursor, (end, _) in ends.items())
        return list(lines), [cursor.name for cursor, (_, had_more) in ends.items() if had_more]

    def read(self, tail: int | None = None, is_last: bool = False) -> Iterator[Line]:
        """Lines in the order written; with `tail`, only that many from the end of each log.

        A line without its end is held for a moment, except in the last read.
        """
        due = (one for one in self._current() if one.has_news() or is_last or tail is not None)
        return _merged(cursor.read_until(cursor.end(tail), is_last) for cursor in due)

    def wait(self, changes: "PathChanges", also: Iterable[tuple[int, int]] = ()) -> set[int]:
        """Sleep until there may be more to read. `also` and the result are as for `changes`."""
        changes.watch([self._folder])
        is_pending = any(cursor.has_news() for cursor in self._current())
        return changes.wait(_SECONDS_BETWEEN_LOOKS if is_pending else None, also)

    def _current(self) -> list[_Cursor]:
        for name in self._names or sorted(_names_in(self._folder, self._known_files)):
            if name not in self._cursors:
                self._cursors[name] = _Cursor(self._folder, name, self._wanted)
        return list(self._cursors.values())
