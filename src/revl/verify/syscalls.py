"""Reads strace's output a line at a time, and gives whole calls with their working folder."""

import os
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

# With -xx every byte of a path is escaped, so no path can hold a quote, a bracket or a newline.
FORMAT_OPTIONS = ("-f", "-q", "-y", "-xx", "-ttt", "-s", "0", "-e", "signal=none")
FORKS = ("clone", "clone3", "fork", "vfork")

_LINE = re.compile(r"(\d+) +(\d+\.\d+) (.*)")
_RESUMED = re.compile(r"<\.\.\. \w+ resumed>(.*)")
_CALL = re.compile(r"(\w+)\((.*?)(?:\) += (\?|-?\w+)(?:<([^>]*)>\S*)?(?: (E[A-Z]+))?.*)?")
_PATH = re.compile(r'(?:(?:AT_FDCWD|\d+)<([^>]*)>(?:\(deleted\))?, )?"([^"]*)"')
_OWN_FOLDER = re.compile(r"AT_FDCWD<([^>]*)>")
_DESCRIPTOR = re.compile(r"\d+<([^>]*)>")
_UNFINISHED = " <unfinished ...>"
_MOST_HELD_LINES = 200


def unescape(text: str) -> str:
    return os.fsdecode(text.encode("latin-1").decode("unicode_escape").encode("latin-1"))


def absolute(base: str, path: str) -> str:
    """Empty if the path is, or if it is relative to a folder that is not known."""
    joined = posixpath.normpath(posixpath.join(base, path)) if path else ""
    return "/" + joined.lstrip("/") if joined.startswith("/") else ""


class Syscall(NamedTuple):
    time: float
    name: str
    arguments: str
    error: str  # empty after a success, and "?" if it never returned
    opened: str  # the real path of the descriptor that it returned
    cwd: str

    def paths(self) -> list[str]:
        return [
            absolute(unescape(base) or self.cwd, unescape(path))
            for base, path in _PATH.findall(self.arguments)
        ]

    def descriptor(self) -> str:
        """The path of its first argument."""
        found = _DESCRIPTOR.match(self.arguments)
        return absolute("", unescape(found[1])) if found else ""


class _Folder:
    """Threads share one."""

    def __init__(self, path: str = "") -> None:
        self.path = path


class Reader:
    """Holds only what live processes need, so a long trace takes no more memory than a short."""

    def __init__(self) -> None:
        self._folders: dict[int, _Folder] = {}
        self._unfinished: dict[int, tuple[float, str]] = {}
        # A child's lines can come before the line that tells whose child it is.
        self._held: dict[int, list[tuple[float, str]]] = {}
        self._has_root = False

    def feed(self, line: str) -> Iterator[Syscall]:
        if found := _LINE.match(line):
            pid = int(found[1])
            if not self._has_root:
                self._has_root, self._folders[pid] = True, _Folder()
            yield from self._take(pid, float(found[2]), found[3])

    def finish(self) -> Iterator[Syscall]:
        while self._held:
            yield from self._adopt(next(iter(self._held)), _Folder())
        for pid in list(self._unfinished):
            yield from self._cut_off(pid)

    def _take(self, pid: int, time: float, text: str) -> Iterator[Syscall]:
        if pid not in self._folders:
            self._held.setdefault(pid, []).append((time, text))
            if len(self._held[pid]) > _MOST_HELD_LINES:  # its parent was killed in the fork
                yield from self._adopt(pid, _Folder())
        elif text.startswith("+++"):
            yield from self._cut_off(pid)
            if "superseded" not in text:  # by one of its threads, which takes over its pid
                del self._folders[pid]
        elif text.endswith(_UNFINISHED):
            self._unfinished[pid] = (time, text.removesuffix(_UNFINISHED))
        elif resumed := _RESUMED.match(text):
            if pid in self._unfinished:
                time, start = self._unfinished.pop(pid)
                yield from self._complete(pid, time, start + resumed[1])
        else:
            yield from self._complete(pid, time, text)

    def _adopt(self, pid: int, folder: _Folder) -> Iterator[Syscall]:
        self._folders[pid] = folder
        for time, text in self._held.pop(pid, ()):
            yield from self._take(pid, time, text)

    def _cut_off(self, pid: int) -> Iterator[Syscall]:
        if pid in self._unfinished:
            yield from self._complete(pid, *self._unfinished.pop(pid))

    def _complete(self, pid: int, time: float, text: str) -> Iterator[Syscall]:
        found = _CALL.fullmatch(text)
        if not found:
            return
        name, arguments, result, opened, error = found.groups("")
        folder = self._folders[pid]
        if name in FORKS:
            if result.isdigit():
                is_shared = "CLONE_FS" in arguments
                yield from self._adopt(int(result), folder if is_shared else _Folder(folder.path))
            return
        if own := _OWN_FOLDER.search(arguments):  # exact, even after a link or a rename
            folder.path = unescape(own[1])
        error = "?" if result in ("", "?") else error
        call = Syscall(time, name, arguments, error, absolute("", unescape(opened)), folder.path)
        if name == "chdir" and not error:
            folder.path = next(iter(call.paths()), "")
        elif name == "fchdir" and not error:
            folder.path = call.descriptor()
        yield call
