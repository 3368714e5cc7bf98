"""Which files one of a step's `inputs` names: whether a path is among them, and a list of them."""

import errno
import fnmatch
import os
import re
import stat
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

# A file's name from the step's folder, and what tells that it is unchanged without reading it:
# mode, size, inode, and the times of its last write and of its last change of any kind.
Listing = dict[str, tuple[int, int, int, int, int]]
# The parts of a pattern that the next name of a path may match. Past the last, everything does.
_Places = frozenset[int]

# Python writes it beside the sources that a step imports, and it follows from them.
_BYTECODE = "__pycache__"
_LEADS_NOWHERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class Place(NamedTuple):
    """How far a path has come in a pattern."""

    prefix: str  # its name from the step's folder, with a slash
    parts: _Places


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


class Input:
    """A file, a folder or a glob. A folder that matches brings all that it holds.

    Links are followed, as a command would follow them. What the step itself creates is left out,
    unless the pattern starts inside it.
    """

    def __init__(self, folder: str, pattern: str, created: Iterable[str] = ()) -> None:
        parts = [part for part in pattern.split("/") if part not in ("", ".")]
        plain = next((n for n, part in enumerate(parts) if is_glob(part)), len(parts))
        if ".." in parts[plain:]:  # no folder lists it, so all that it could lead to counts
            parts[plain:] = [".."] * _most_levels_up(parts[plain:]) + ["**"]
            plain = len(parts) - 1
        self._pattern, self._parts = pattern, tuple(parts[plain:])
        self._start = "/" * pattern.startswith("/") + "".join(f"{part}/" for part in parts[:plain])
        self.top = os.path.join(folder, self._start).rstrip("/") or "/"  # all of it is in here
        real = os.path.realpath(self.top)
        self._created = {self._start + os.path.relpath(path, real) for path in created}

    def matches(self, path: str) -> bool:
        """For an absolute path, which need not exist."""
        names = [name for name in os.path.relpath(path, self.top).split("/") if name != "."]
        place = self.start
        for name in names:
            if name == ".." or not (inner := self.enter(place, name)):
                return False
            place = inner
        return self.is_match(place)

    @property
    def start(self) -> Place:
        """That of `top`."""
        return Place(self._start, _reached(self._parts, 0))

    def enter(self, place: Place, name: str) -> Place | None:
        """None if neither that name nor anything beneath it can match."""
        if self._is_left_out(place.prefix, name):
            return None
        parts = _after(self._parts, place.parts, name)
        return Place(f"{place.prefix}{name}/", parts) if parts else None

    def is_match(self, place: Place) -> bool:
        return len(self._parts) in place.parts

    def test_for_files(self, place: Place) -> Callable[[str], object]:
        """Whether a file in that folder matches. For many files, it is quicker than `enter`."""
        is_all, last = self.is_match(place), _last_name(self._parts, place.parts)
        return lambda name: (is_all or last(name)) and not self._is_left_out(place.prefix, name)

    def parts_matching(self, name: str) -> Iterable[str]:
        """Those of the pattern, beneath `top`."""
        return (part for part in self._parts if _matcher(part)(name))

    def list(self) -> Listing:
        """Raises OSError, which has the pattern for its file name if a plain path is missing."""
        if not self._parts and not os.path.exists(self.top):
            raise FileNotFoundError(errno.ENOENT, "it does not exist", self._pattern)
        listing: Listing = {}
        self._add(listing, self.top, self._start, _reached(self._parts, 0), ())
        return listing

    def _is_left_out(self, prefix: str, name: str) -> bool:
        return name == _BYTECODE or prefix + name in self._created

    def _add(
        self, listing: Listing, path: str, prefix: str, places: _Places, above: tuple[object, ...]
    ) -> None:
        """`prefix` is its name with a slash."""
        name, is_match = prefix.rstrip("/") or ".", len(self._parts) in places
        try:
            seen = os.stat(path)
            if not stat.S_ISDIR(mode := seen.st_mode):
                if is_match:
                    listing[name] = mode, seen[6], seen[1], seen.st_mtime_ns, seen.st_ctime_ns
                return
            # The step may make the folders on the way to its result.
            if is_match and above and not any(one.startswith(prefix) for one in self._created):
                listing[name] = (stat.S_IFDIR | mode & 0o777, 0, 0, 0, 0)
            if (identity := (seen.st_dev, seen.st_ino, places)) in above:  # a loop of links
                return
            others = sorted(self._add_files(listing, path, prefix, places))
        except OSError as error:
            if is_match and error.errno in _LEADS_NOWHERE:
                listing[name] = (stat.S_IFLNK, 0, 0, 0, 0)
            elif is_match or error.errno not in (*_LEADS_NOWHERE, errno.EACCES):
                raise
            return
        for inner in others:
            if not self._is_left_out(prefix, inner) and (on := _after(self._parts, places, inner)):
                self._add(listing, f"{path}/{inner}", f"{prefix}{inner}/", on, (*above, identity))

    def _add_files(self, listing: Listing, path: str, prefix: str, places: _Places) -> set[str]:
        """Those of one folder, which is where the time goes. Returns the rest of its names."""
        is_all, last = len(self._parts) in places, _last_name(self._parts, places)
        created, others = self._created, set()
        fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            with os.scandir(fd) as entries:  # by descriptor, so the kernel looks up one name each
                for entry in entries:
                    name = entry.name
                    if not entry.is_file(follow_symlinks=False):
                        others.add(name)
                    elif (is_all or last(name)) and (inner := prefix + name) not in created:
                        try:
                            one = entry.stat()
                        except FileNotFoundError:  # it was removed just now
                            continue
                        listing[inner] = one[0], one[6], one[1], one.st_mtime_ns, one.st_ctime_ns
        finally:
            os.close(fd)
        return others


def _most_levels_up(parts: list[str]) -> int:
    depth = lowest = 0
    for part in parts:
        depth += -1 if part == ".." else part != "**"
        lowest = min(lowest, depth)
    return -lowest


@cache
def _matcher(part: str) -> Callable[[str], object]:
    """A part also matches as it is written, since folders are named like `[id]`."""
    return re.compile(rf"{fnmatch.translate(part)}|{re.escape(part)}\Z").match


@cache
def _reached(parts: tuple[str, ...], place: int) -> _Places:
    """`**` may stand for no folder at all."""
    is_optional = parts[place : place + 1] == ("**",)
    return frozenset({place}).union(_reached(parts, place + 1) if is_optional else ())


def _after(parts: tuple[str, ...], places: _Places, name: str) -> _Places:
    if len(parts) in places:
        return frozenset({len(parts)})
    matched = (n + (parts[n] != "**") for n in places if _matcher(parts[n])(name))
    return frozenset().union(*(_reached(parts, n) for n in matched))


@cache
def _last_name(parts: tuple[str, ...], places: _Places) -> Callable[[str], object]:
    """The test of a name that would complete the pattern from these places."""
    ends = (n for n in places if n < len(parts) and len(parts) in _reached(parts, n + 1))
    return next((_matcher(parts[n]) for n in ends), lambda _: False)
