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
    """A working folder. The threads of a process share one."""

    def __init__(self, path: str = "") -> None:
        self.path = path


class Reader:
    """Holds only what live processes need, so a long trace takes no more memory than a short."""

    def __init__(self) -> None:
        self._folders: dict[int, _Folder] = {}
        self._unfinished: dict[int, tuple[float, str]] = {}
        # A child's lines can come before the line that tells whose child it is.
        self._held: list[tuple[int, float, str]] = []
        self._has_root = False

    def feed(self, line: str) -> Iterator[Syscall]:
        if found := _LINE.match(line):
            pid = int(found[1])
            if not self._has_root:
                self._has_root, self._folders[pid] = True, _Folder()
            self._held.append((pid, float(found[2]), found[3]))
            yield from self._release(_MOST_HELD_LINES)

    def finish(self) -> Iterator[Syscall]:
        yield from self._release(0)
        for pid in list(self._unfinished):
            yield from self._cut_off(pid)

    def _release(self, most_held: int) -> Iterator[Syscall]:
        while self._held:
            known = (n for n, (pid, _, _) in enumerate(self._held) if pid in self._folders)
            if (place := next(known, None)) is not None:
                yield from self._take(*self._held.pop(place))
            elif len(self._held) > most_held:  # its parent was killed in the fork
                self._folders[self._held[0][0]] = _Folder()
            else:
                return

    def _take(self, pid: int, time: float, text: str) -> Iterator[Syscall]:
        if text.startswith("+++"):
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
                self._folders[int(result)] = folder if is_shared else _Folder(folder.path)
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
