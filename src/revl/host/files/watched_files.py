"""The files that a watch covers as they were last seen, and the folders that it takes."""

import errno
import os
import re
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from revl.host.files.input_files import Input, Place

# The names that are ignored unless a pattern names them.
_is_noise = re.compile(
    r"""
    \.(git|hg|svn|jj|bzr|idea|vscode|direnv|tox|nox|venv|hypothesis|next|nuxt|DS_Store)
    | venv | node_modules | __pycache__ | \.(mypy|pytest|ruff)_cache
    | .*\.(py[co]|log|pid|tmp|bak|orig|crswap|kate-swp)
    | .*~ | \..*\.sw[a-px] | 4913             # vim, which tries a folder out with the last
    | \.\#.* | \#.*\#                         # Emacs
    | .*___jb_(tmp|old)___ | \.goutputstream-.* | .*\.tmp\.\d[\d.]*
    """,
    re.VERBOSE | re.DOTALL,
).fullmatch
_IGNORED_FOLDERS_HOLD = ("pyvenv.cfg", "CACHEDIR.TAG")  # a venv of any name, and cargo's target
_OUT_OF_REACH = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES, errno.ENAMETOOLONG)
_OLDEST_PLAUSIBLE = 5.0

# Mode, size, inode, and the times of the last write and of the last change of any kind.
_Stamp = tuple[int, int, int, int, int]


class Watch(NamedTuple):
    """One pattern of one component."""

    name: str
    pattern: str
    folder: str
    root: str  # the manifest's folder
    left_out: tuple[str, ...]


class FileChange(NamedTuple):
    watch: Watch
    path: str
    when: float
    is_edit: bool  # the file was there before, and still is


class _Spot(NamedTuple):
    """A folder as one pattern reaches it, which may be through a link."""

    watch: Watch
    files: Input
    place: Place
    path: str


class WatchedFiles:
    def __init__(self, watches: Iterable[Watch], only_folders: bool = False) -> None:
        """Walks the folders. Raises OSError."""
        self._only_folders = only_folders
        self.folders: dict[str, list[_Spot]] = {}  # by real path, as events name them
        self._junctions: set[str] = set()  # a change of one may change which folders count
        self._stamps: dict[Watch, dict[str, _Stamp]] = {}
        for watch in watches:
            self._stamps[watch] = {}
            files = Input(watch.folder, watch.pattern, watch.left_out)
            self._add_way_to(files.top, watch.root)
            self._add(_Spot(watch, files, files.start, files.top), os.path.realpath(files.top), ())

    def newest(self) -> list[FileChange]:
        """The latest change that each watch has had, as far as the files that are left tell."""
        found = []
        for watch, stamps in self._stamps.items():
            if stamps:
                path, stamp = max(stamps.items(), key=lambda item: item[1][4])
                found.append(FileChange(watch, path, min(stamp[4] / 1e9, time.time()), True))
        return found

    def changes_since(self, earlier: "WatchedFiles") -> list[FileChange]:
        found = []
        for watch, stamps in self._stamps.items():
            before = earlier._stamps[watch]
            for path in {path for path, _ in stamps.items() ^ before.items()}:
                # A file keeps its times when a folder above it is renamed into place.
                when = _time_of_change(_way_to(path, watch.root))
                found.append(FileChange(watch, path, when, path in stamps and path in before))
        return found

    def look_at(self, paths: Iterable[str]) -> tuple[list[FileChange], bool]:
        """What has changed among these, and whether the folders must be walked again."""
        found, is_reshaped = [], False
        for real in paths:
            is_reshaped |= real in self._junctions or real in self.folders
            folder, name = os.path.split(real)
            for spot in self.folders.get(folder, ()):
                is_reshaped |= name in _IGNORED_FOLDERS_HOLD
                if not (inner := _enter(spot, name)):
                    continue
                if os.path.isdir(real) or os.path.islink(real):
                    is_reshaped = True
                elif spot.files.is_match(inner.place):
                    found += self._look_at_file(spot.watch, inner.path)
        return found, is_reshaped

    def _look_at_file(self, watch: Watch, path: str) -> list[FileChange]:
        stamps = self._stamps[watch]
        before, seen = stamps.pop(path, None), _stat(path)
        if seen:
            stamps[path] = _stamp(seen)
        if stamps.get(path) == before:
            return []
        return [FileChange(watch, path, _time_of_change([path]), bool(before and seen))]

    def _add(self, spot: _Spot, real: str, above: tuple[object, ...]) -> None:
        if not (seen := _stat(real)):
            return
        if not stat.S_ISDIR(seen.st_mode):
            if spot.files.is_match(spot.place):
                self._stamps[spot.watch][spot.path] = _stamp(seen)
            return
        identity = (real, spot.place.parts)
        if identity in above or not _can_watch(real):  # the first is a loop of links
            return
        try:
            with os.scandir(real) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:
            if error.errno in _OUT_OF_REACH:
                return
            raise
        is_generated = any(name in entries for name in _IGNORED_FOLDERS_HOLD)
        own_name = os.path.basename(spot.path)
        if above and is_generated and own_name not in spot.files.parts_matching(own_name):
            return
        self.folders.setdefault(real, []).append(spot)
        stamps, is_match = self._stamps[spot.watch], spot.files.test_for_files(spot.place)
        for name, entry in entries.items():
            target = entry.path
            if entry.is_file(follow_symlinks=False):
                is_wanted = not self._only_folders and is_match(name)
                if is_wanted and not _is_ignored(spot, name) and (seen := _stat(target)):
                    stamps[_inside(spot, name)] = _stamp(seen)
            elif inner := _enter(spot, name):
                if entry.is_symlink() and (
                    spot.files.is_match(inner.place) or os.path.isdir(target)
                ):
                    self._junctions.add(target)
                    self._add_junction(target := os.path.realpath(target))
                self._add(inner, target, (*above, identity))

    def _add_way_to(self, top: str, root: str) -> None:
        """So that it is noticed when it, or a folder above it, is replaced or made again."""
        for path in _way_to(top, root):
            folder, name = os.path.split(path)
            self._add_junction(os.path.join(os.path.realpath(folder), name))
        if (real := os.path.realpath(top)) != os.path.realpath(root):
            self._add_junction(real)

    def _add_junction(self, real: str) -> None:
        folder = os.path.dirname(real)
        self._junctions.add(real)
        if not os.path.isdir(folder):
            self._add_junction(folder)
        elif _can_watch(folder):
            self.folders.setdefault(folder, [])


def _enter(spot: _Spot, name: str) -> _Spot | None:
    """None if nothing that counts has this name, or lies beneath it."""
    inner = None if _is_ignored(spot, name) else spot.files.enter(spot.place, name)
    return inner and _Spot(spot.watch, spot.files, inner, _inside(spot, name))


def _is_ignored(spot: _Spot, name: str) -> bool:
    return bool(_is_noise(name)) and not any(map(_is_noise, spot.files.parts_matching(name)))


def _inside(spot: _Spot, name: str) -> str:
    return f"{spot.path.rstrip('/')}/{name}"


def _way_to(path: str, root: str) -> list[str]:
    """It and the folders above it that are inside the root."""
    way, path = [], os.path.normpath(path)
    while path.startswith(f"{root.rstrip('/')}/") and path != root:
        way.append(path)
        path = os.path.dirname(path)
    return way or [path] * (path != root)


def _can_watch(folder: str) -> bool:
    """watchfiles takes only names that are UTF-8."""
    return os.access(folder, os.R_OK | os.X_OK) and not re.search("[\udc80-\udcff]", folder)


def _stat(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError as error:
        if error.errno in _OUT_OF_REACH:
            return None
        raise


def _stamp(seen: os.stat_result) -> _Stamp:
    return seen.st_mode, seen.st_size, seen.st_ino, seen.st_mtime_ns, seen.st_ctime_ns


def _time_of_change(paths: Iterable[str]) -> float:
    """The latest of these. It is now where the file system's clock is coarse, or is not ours."""
    latest = 0
    for path in paths:
        while not os.path.lexists(path):  # a deletion changes the folder
            path = os.path.dirname(path)
        with suppress(OSError):
            latest = max(latest, os.lstat(path).st_ctime_ns, os.stat(path).st_ctime_ns)
    now = time.time()
    is_plausible = latest % 1_000_000 and 0 <= now - latest / 1e9 < _OLDEST_PLAUSIBLE
    return latest / 1e9 if is_plausible else now
