"""The files that a pattern of `inputs` or `watch` names, and the walk that finds them."""

import errno
import fnmatch
import glob
import os
import re
import stat
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from revl.host.files.own_folders import is_own, lies_in_own
from revl.manifest.syntax.path_patterns import expand

# What tells that a file is unchanged without reading it: mode, size, inode, and the times of its
# last write and of its last change of any kind.
FileStamp = tuple[int, int, int, int, int]
Listing = dict[str, FileStamp]  # by name from the step's folder
Entries = list[os.DirEntry[str]]  # of one folder
# The parts of a pattern that are still to be matched, for each way of matching a path so far.
_Rests = frozenset[tuple[str, ...]]

# Python writes it beside the sources that a step imports, and it follows from them.
_BYTECODE = "__pycache__"
LEADS_NOWHERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class Place(NamedTuple):
    """How far a path has come in a pattern."""

    prefix: str  # its name from the step's folder, with a slash
    rests: _Rests
    excluded: _Rests  # of the exclusions

    @property
    def name(self) -> str:
        return self.prefix.rstrip("/") or "."

    @property
    def is_match(self) -> bool:
        return () in self.rests


class Input:
    """A file, a folder or a glob. A folder that matches brings all that it holds.

    Links are followed, as a command would follow them. What the step itself creates is left out,
    unless the pattern starts inside it. A watch overrides the methods that steer the walk.
    """

    def __init__(
        self, folder: str, pattern: str, created: Sequence[str] = (), excluded: Sequence[str] = ()
    ) -> None:
        self.listing: Listing = {}
        self._folder, self._pattern = folder, pattern
        self._parts: set[str] = set()  # those that come after a start
        self._created: set[str] = set()
        self._starts: list[tuple[str, Place]] = []  # each with its path; braces may give several
        rests: dict[str, _Rests] = {}
        for prefix, parts in map(_split, expand(pattern)):
            self._parts.update(parts)
            rests[prefix] = rests.get(prefix, frozenset()) | _reached(parts)
        exclusions = [_split(one) for exclusion in excluded for one in expand(exclusion)]
        for prefix in rests:
            top = os.path.join(folder, prefix).rstrip("/") or "/"
            real = os.path.realpath(top)
            self._created.update(prefix + os.path.relpath(path, real) for path in created)
            left = frozenset().union(*(_exclusion_at(top, folder, *one) for one in exclusions))
            if () not in left and not lies_in_own(real, folder):
                self._starts.append((top, Place(prefix, rests[prefix], left)))

    def list(self) -> Listing:
        """Raises OSError, which has the pattern for its file name if a plain path is missing."""
        is_plain = not self._parts and expand(self._pattern) == [self._pattern]
        for top, place in self._starts:
            if is_plain and not os.path.exists(top):
                raise FileNotFoundError(errno.ENOENT, "it does not exist", self._pattern)
            self._walk(top, place)
        return self.listing

    def enter(self, place: Place, name: str) -> Place | None:
        """None if neither that name nor anything beneath it can match."""
        if name == _BYTECODE or place.prefix + name in self._created:
            return None
        rests, excluded = _after(place.rests, name), _after(place.excluded, name)
        if not rests or () in excluded:
            return None
        return Place(f"{place.prefix}{name}/", rests, excluded)

    def _walk(self, path: str, place: Place, above: tuple[object, ...] = ()) -> None:
        try:
            seen = os.stat(path)
            if not stat.S_ISDIR(seen.st_mode):
                if place.is_match:
                    self.listing[place.name] = stamp_of(seen)
                return
            if above and is_own(path):
                return
            if place.is_match and above:
                self._add_folder(place, seen.st_mode)
            if (identity := (seen.st_dev, seen.st_ino, place.rests)) in above:  # a loop of links
                return
            others = self._add_files(path, place)
        except OSError as error:
            self._on_error(place, error)
            return
        for name, is_link in sorted(others):
            if inner := self.enter(place, name):
                way = f"{path.rstrip('/')}/{name}"
                self._walk(self._follow(way, inner) if is_link else way, inner, (*above, identity))

    def _add_files(self, path: str, place: Place) -> set[tuple[str, bool]]:
        """This is where the time goes. Returns the folder's other names, and which are links."""
        listing, created, prefix, others = self.listing, self._created, place.prefix, set()
        fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            with os.scandir(fd) as scan:  # by descriptor, so the kernel looks up one name each
                entries = self._choose(path, place, list(scan))
            if place.excluded:
                is_excluded = _last_name(place.excluded)
                entries = [entry for entry in entries if not is_excluded(entry.name)]
            is_all, is_last = place.is_match, _last_name(place.rests)
            for entry in entries:
                name = entry.name
                if not entry.is_file(follow_symlinks=False):
                    others.add((name, entry.is_symlink()))
                elif (is_all or is_last(name)) and (inner := prefix + name) not in created:
                    try:
                        one = entry.stat()
                    except FileNotFoundError:  # it was removed just now
                        continue
                    listing[inner] = one[0], one[6], one[1], one.st_mtime_ns, one.st_ctime_ns
        finally:
            os.close(fd)
        return others

    def _choose(self, path: str, place: Place, entries: Entries) -> Entries:
        """Those of a folder's entries that the walk looks at."""
        return entries

    def _follow(self, link: str, place: Place) -> str:
        """The path by which the walk goes on."""
        return link

    def _add_folder(self, place: Place, mode: int) -> None:
        # The step may make the folders on the way to its result.
        if not any(one.startswith(place.prefix) for one in self._created):
            self.listing[place.name] = (stat.S_IFDIR | mode & 0o777, 0, 0, 0, 0)

    def _on_error(self, place: Place, error: OSError) -> None:
        if place.is_match and error.errno in LEADS_NOWHERE:
            self.listing[place.name] = (stat.S_IFLNK, 0, 0, 0, 0)
        elif place.is_match or error.errno not in (*LEADS_NOWHERE, errno.EACCES):
            raise error


def stamp_of(seen: os.stat_result) -> FileStamp:
    return seen.st_mode, seen.st_size, seen.st_ino, seen.st_mtime_ns, seen.st_ctime_ns


def _split(pattern: str) -> tuple[str, tuple[str, ...]]:
    """The plain path that it starts with, as a prefix, and its other parts."""
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    plain = next((n for n, part in enumerate(parts) if re.search(r"[*?[]", part)), len(parts))
    if ".." in parts[plain:]:  # no folder lists it, so all that it could lead to counts
        parts[plain:] = [".."] * _most_levels_up(parts[plain:]) + ["**"]
        plain = len(parts) - 1
    prefix = "/" * pattern.startswith("/") + "".join(f"{part}/" for part in parts[:plain])
    return prefix, tuple(parts[plain:])


def _exclusion_at(top: str, folder: str, prefix: str, parts: tuple[str, ...]) -> _Rests:
    """What is left of an exclusion at the path where a walk starts."""
    top, start = os.path.abspath(top), os.path.abspath(os.path.join(folder, prefix))
    shared = os.path.commonpath([top, start])
    if prefix or parts[:1] != ("**",):  # `!**/*.md` also holds in `../docs`
        parts = (*map(glob.escape, start[len(shared) :].split("/")), *parts)
    rests = _reached(tuple(filter(None, parts)))
    for name in filter(None, top[len(shared) :].split("/")):
        rests = _after(rests, name)
    return rests


def _most_levels_up(parts: list[str]) -> int:
    depth = lowest = 0
    for part in parts:
        depth += -1 if part == ".." else part != "**"
        lowest = min(lowest, depth)
    return -lowest


@cache
def matcher(*parts: str) -> Callable[[str], object]:
    """For any of these. A part also matches as it is written, as folders are named like `[id]`."""
    choices = (rf"{fnmatch.translate(part)}|{re.escape(part)}\Z" for part in parts)
    return re.compile("|".join(choices) or "(?!)").match


@cache
def _reached(parts: tuple[str, ...]) -> _Rests:
    """`**` may stand for no folder at all."""
    return frozenset({parts}).union(_reached(parts[1:]) if parts[:1] == ("**",) else ())


def _after(rests: _Rests, name: str) -> _Rests:
    if () in rests:
        return _reached(())
    after: _Rests = frozenset()
    for rest in rests:
        if matcher(rest[0])(name):
            after |= _reached(rest if rest[0] == "**" else rest[1:])
    return after


@cache
def _last_name(rests: _Rests) -> Callable[[str], object]:
    """The test of a name that would complete the pattern. It is quicker than `_after`."""
    return matcher(*{rest[0] for rest in rests if rest and () in _reached(rest[1:])})
