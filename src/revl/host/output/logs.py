"""Writes a component's log: a header with its name, then lines that each start with a time."""

import hashlib
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, BinaryIO

from revl.host.output.lines import LONGEST_LINE, Lines
from revl.host.output.secrets import masked, unfinished_secret

if TYPE_CHECKING:
    from revl.host.output.log_file import LogFile

ROTATE_BYTES = 10 * 1024 * 1024

# The wall clock's time. Once that has stepped back, `+N` microseconds keep the lines in order.
_STAMP = re.compile(rb"(\d{1,12})\.(\d{6})(?:\+(\d{1,18}))? ")
_MICROSECONDS = 10**6
_BLOCK = 8192


def log_path(folder: str, name: str) -> str:
    digest = hashlib.sha256(name.encode()).hexdigest()[:12]
    return f"{folder}/{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:40]}.{digest}.log"


def rotated(path: str) -> str:
    return f"{path}.1"


def parse_line(raw: bytes) -> tuple[float, int, bytes] | None:
    """Its time, its place among the lines of all the logs, and its text."""
    if not (stamp := _STAMP.match(raw)):
        return None
    when = int(stamp[1] + stamp[2])
    return when / _MICROSECONDS, when + int(stamp[3] or 0), raw[stamp.end() :]


def start_of_last(count: int, stream: BinaryIO, end: int) -> tuple[int, int]:
    """Where the last `count` lines before `end` start, and how many of them the file lacks."""
    position = end - 1  # a newline there starts no line
    while position > 0 and count:
        start = stream.seek(max(0, position - _BLOCK))
        block = stream.read(position - start)
        found = len(block)
        while (found := block.rfind(b"\n", 0, found)) >= 0:
            if not (count := count - 1):
                return start + found + 1, 0
        position = start
    return (0 if count else end), count


def last_line(stream: BinaryIO) -> bytes:
    stream.seek(start_of_last(1, stream, stream.seek(0, os.SEEK_END))[0])
    return stream.readline()


class _Clock:
    """Stamps the lines of a folder's logs, each later than all that are there already."""

    def __init__(self, folder: str) -> None:
        self.latest = 0
        with suppress(OSError):
            for name in os.listdir(folder):
                with suppress(OSError), open(f"{folder}/{name}", "rb") as stream:
                    self.go_past(last_line(stream))

    def go_past(self, raw: bytes) -> None:
        if parsed := parse_line(raw):
            self.latest = max(self.latest, parsed[1])

    def stamp(self) -> bytes:
        now = round(time.time() * _MICROSECONDS)
        self.latest = max(self.latest + 1, now)
        ahead = b"+%d" % (self.latest - now) if self.latest > now else b""
        return b"%d.%06d%b " % (*divmod(now, _MICROSECONDS), ahead)


_clock_of = cache(_Clock)


class Log:
    """Holds no descriptor, so thousands cost nothing. An open line is redrawn in the file."""

    def __init__(self, folder: str, name: str) -> None:
        self._folder = folder
        self._path = ""  # until it is used
        self._name = name
        self._open_line: bytes | None = None  # the text that the file ends with, after a stamp
        self._size = 0  # any other size means that another process has written
        self._file: LogFile | None = None
        self._problem = ""  # with that file
        self._on_problem: Callable[[str], object] | None = None

    def copy_to(
        self, file: "LogFile | None", on_problem: Callable[[str], object] | None = None
    ) -> None:
        """Each line goes there too, once it has ended."""
        self._file, self._on_problem, self._problem = file, on_problem, ""

    def rename(self, name: str) -> None:
        """What it has written stays under the old name."""
        self.end_own_line()
        self._name, self._path, self._size = name, "", 0

    def make_copy(self) -> None:
        """So that the file can be followed from the start, and a problem with it shows at once."""
        self._report(self._copy(b""))

    @property
    def place(self) -> int:
        """Every line that is still to come has a later one, whatever the clock does."""
        return _clock_of(self._folder).latest

    def write(self, data: bytes) -> None:
        self._append(data)

    def end_line(self) -> None:
        """End the open line, also one that an earlier supervisor or its keeper left open."""
        if self._open_line is not None or (not self._path and os.path.exists(self._locate())):
            self._append(b"", ends_line=True)

    def end_own_line(self) -> None:
        """Costs nothing after a command that printed nothing."""
        if self._open_line is not None:
            self._append(b"", ends_line=True)

    def note(self, text: str) -> None:
        self._append(b"", ends_line=True)
        self._append(f"revl: {text}\n".encode(errors="replace"))

    def _locate(self) -> str:
        self._path = self._path or log_path(self._folder, self._name)
        return self._path

    def _append(self, data: bytes, ends_line: bool = False) -> None:
        problem = ""
        try:
            with open(self._locate(), "a+b", buffering=_BLOCK) as stream:
                if stream.tell() != self._size:
                    self._resume(stream)
                lines = Lines(self._open_line or b"")
                finished = lines.feed(b"\n" if ends_line and self._open_line is not None else data)
                # The open line is in these, so a password that came in pieces is whole here.
                finished, lines.open = masked(finished), masked(lines.open)
                if len(lines.open) >= LONGEST_LINE:
                    begun = unfinished_secret(lines.open)
                    lines.open = lines.open.removesuffix(begun)
                    finished += lines.break_line()
                    lines.open += begun
                problem = self._copy(finished) if finished else ""
                is_full = bool(finished) and self._size + len(finished) >= ROTATE_BYTES
                self._put(stream, finished if is_full else finished + lines.open)
            if is_full:
                os.replace(self._path, rotated(self._path))
                self._size = 0
                self._append(lines.open)
        except OSError:
            self._size = -1  # on a full disk the output is dropped, so that its writer never blocks
        self._report(problem)

    def _copy(self, lines: bytes) -> str:
        """Returns a problem only the first time that it comes."""
        if not self._file:
            return ""
        before, self._problem = self._problem, ""
        try:
            self._file.append(lines)
        except OSError as error:
            self._problem = f"its `log_file` cannot be written: {error.strerror}"
        return "" if before else self._problem

    def _report(self, problem: str) -> None:
        if problem:
            file, self._file = self._file, None  # or the note's own copy could fail anew
            self.note(problem)
            self._file = file
            if self._on_problem:
                self._on_problem(problem)

    def _resume(self, stream: BinaryIO) -> None:
        last = last_line(stream)
        _clock_of(self._folder).go_past(last)
        self._open_line = None
        if last and not last.endswith(b"\n"):
            if parsed := parse_line(last):
                self._open_line = parsed[2]
            else:  # cut off inside its stamp or the header
                stream.truncate(stream.tell() - len(last))
        self._size = stream.seek(0, os.SEEK_END)

    def _put(self, stream: BinaryIO, text: bytes) -> None:
        """`text` takes the place of the open line."""
        old, stamp = self._open_line, _clock_of(self._folder).stamp()
        start = b"" if self._size else f"#{self._name}\n".encode()
        if old is None and not text:
            added = b""
        elif old is None:
            start, added = start + stamp, text
        elif text.startswith(old):
            added = text[len(old) :]
        else:
            self._size = stream.truncate(self._size - len(old))
            added = text
        self._size += stream.write(start + added[:-1].replace(b"\n", b"\n" + stamp) + added[-1:])
        if text or old is not None:
            self._open_line = None if text.endswith(b"\n") else text[text.rfind(b"\n") + 1 :]
