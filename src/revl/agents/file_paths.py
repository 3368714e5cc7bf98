"""What a file path leads to just now, as the segments of capabilities."""

import os
from stat import S_ISDIR, S_ISLNK
from typing import NamedTuple

from revl.agents.templates import Segments
from revl.core.planner import fold

Folder = str | os.PathLike[str] | None  # None is the working folder

# No literal segment can be this, so it keeps what is outside the root apart from what is inside.
_OUTSIDE = ".."
_MOST_LINKS = 40  # as Linux follows
MOST_ENTRIES = 100  # a larger folder is not searched for links, and is taken to hold some


class ResolvedPath(NamedTuple):
    names: list[Segments]  # the file, links to it, and missing folders that a write may create
    passed: list[Segments]  # links and folders that only decide where the path leads
    is_plain: bool  # neither a link nor a folder
    identity: tuple[int, ...] | None = None  # of a file that was reached through no link


class Root:
    """The folder that paths start from. None is the working folder, wherever that is by then.

    Files are always named from the first folder, so a file keeps its name across a `chdir`.
    """

    def __init__(self, folder: Folder = None) -> None:
        self.folder = os.path.realpath(folder) if folder else None
        self._prefix = (self.folder or os.getcwd()).rstrip("/") + "/"
        self._folded_prefix = fold(self._prefix)

    def locate(self, path: str) -> ResolvedPath | None:
        """None for a path that may lead to any file."""
        try:
            found = self._follow(path)
            if found and path.startswith("~"):  # some tools expand it, and some do not
                home = self._follow(os.path.expanduser(path))
                return home and ResolvedPath(
                    found.names + home.names, found.passed + home.passed, False
                )
        except (OSError, ValueError):  # such as a deleted working folder, or a NUL
            return None
        return found

    def absolute(self, name: Segments) -> Segments:
        """The name that a file has under every root."""
        if name[0] == _OUTSIDE:
            return name[1:]
        return (*self._folded_prefix.split("/")[:-1], *name)

    def still_leads_to(self, path: str, resolved: ResolvedPath | None) -> bool:
        if resolved and resolved.identity:  # one system call, in place of a walk
            seen = _lstat(self._prefix + path if self.folder and path[0] != "/" else path)
            if seen and seen[:4] == resolved.identity:
                return True
        return self.locate(path) == resolved

    def _follow(self, path: str) -> ResolvedPath | None:
        """Walks as the kernel does, as `realpath` does not tell which links it passed."""
        if path.startswith(self._prefix):
            here, path = self._prefix[:-1], path[len(self._prefix) :]
        elif path.startswith("/"):
            here = ""
        else:
            here = self._prefix[:-1] if self.folder else os.getcwd().rstrip("/")
        ahead = _steps(path)
        touched: list[str] = []
        passed: list[str] = []
        links = 0
        is_plain = True
        seen = None if ahead else _lstat(here)
        while ahead:
            step = ahead.pop()
            if step == "..":
                passed.append(here)
                here = here.rpartition("/")[0]
                seen = _lstat(here)
                continue
            entry = f"{here}/{step}"
            seen = _lstat(entry)
            if seen and S_ISLNK(seen.st_mode):
                if (links := links + 1) > _MOST_LINKS:
                    return None
                (passed if ahead else touched).append(entry)
                is_plain = is_plain and bool(ahead)
                target = os.readlink(entry)
                here = "" if target.startswith("/") else here
                ahead += _steps(target)
                seen = _lstat(here)
                continue
            if ahead and not (seen and S_ISDIR(seen.st_mode)):
                touched.append(entry)
            here = entry
        if (name := self._name(here)) is None:
            return None
        names = [name, *self._names(touched)] if touched else [name]
        if seen and S_ISDIR(seen.st_mode):
            if _may_hold_links(here):
                return None
            is_plain = False
        elif seen and seen.st_nlink > 1:
            names.append((_OUTSIDE, f"inode {seen.st_dev}:{seen.st_ino}"))
        if passed or not is_plain or not seen:
            return ResolvedPath(names, self._names(passed), is_plain)
        return ResolvedPath(names, [], True, seen[:4])  # mode, inode, device and number of links

    def _names(self, entries: list[str]) -> list[Segments]:
        return [name for entry in entries if (name := self._name(entry)) is not None]

    def _name(self, entry: str) -> Segments | None:
        """None for the root, or a folder that holds it."""
        folded = fold(entry)
        if folded.startswith(self._folded_prefix):
            return tuple(folded[len(self._folded_prefix) :].split("/"))
        if self._folded_prefix.startswith(folded + "/"):
            return None
        return (_OUTSIDE, *folded.split("/"))


def _steps(path: str) -> list[str]:
    """Returns the segments in reverse order."""
    steps = path.split("/")[::-1]
    if "" in steps or "." in steps:
        return [step for step in steps if step not in ("", ".")]
    return steps


def _lstat(entry: str) -> os.stat_result | None:
    try:
        return os.lstat(entry or "/")
    except OSError:
        return None


def _may_hold_links(folder: str) -> bool:
    folders, left = [folder], MOST_ENTRIES
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in entries:
                if (left := left - 1) < 0 or entry.is_symlink():
                    return True
                if entry.is_dir():
                    folders.append(entry.path)
                elif entry.stat().st_nlink > 1:
                    return True
    return False
