"""The files that a watch covers as they were last seen, and the folders that it takes."""

import errno
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from revl.host.files.input_files import LEADS_NOWHERE, Entries, Input, Place, matcher, stamp_of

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
_OUT_OF_REACH = (*LEADS_NOWHERE, errno.EACCES, errno.ENAMETOOLONG)
_OLDEST_PLAUSIBLE = 5.0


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


class WatchedFiles:
    def __init__(self, watches: Iterable[Watch], only_folders: bool = False) -> None:
        """Walks the folders. Raises OSError."""
        self.only_folders = only_folders
        # By real path, as events name them. A pattern may reach one in several ways, by links.
        self.folders: dict[str, list[tuple[_WatchWalk, Place]]] = {}
        self.junctions: set[str] = set()  # a change of one may change which folders count
        self._walks = {watch: _WatchWalk(watch, self) for watch in watches}

    def newest(self) -> list[FileChange]:
        """The latest change that each watch has had, as far as the files that are left tell."""
        found = []
        for watch, walk in self._walks.items():
            if walk.listing:
                name, stamp = max(walk.listing.items(), key=lambda item: item[1][4])
                path = os.path.join(watch.folder, name)
                found.append(FileChange(watch, path, min(stamp[4] / 1e9, time.time()), True))
        return found

    def changes_since(self, earlier: "WatchedFiles") -> list[FileChange]:
        found = []
        for watch, walk in self._walks.items():
            now, before = walk.listing, earlier._walks[watch].listing
            for name in {name for name, _ in now.items() ^ before.items()}:
                path = os.path.join(watch.folder, name)
                # A file keeps its times when a folder above it is renamed into place.
                when = _time_of_change(_way_to(path, watch.root))
                found.append(FileChange(watch, path, when, name in now and name in before))
        return found

    def look_at(self, paths: Iterable[str]) -> tuple[list[FileChange], bool]:
        """What has changed among these, and whether the folders must be walked again."""
        found, is_reshaped = [], False
        for real in paths:
            is_reshaped |= real in self.junctions or real in self.folders
            folder, name = os.path.split(real)
            for walk, place in self.folders.get(folder, ()):
                is_reshaped |= name in _IGNORED_FOLDERS_HOLD
                if walk.is_ignored(name) or not (inner := walk.enter(place, name)):
                    continue
                if os.path.isdir(real) or os.path.islink(real):
                    is_reshaped = True
                elif inner.is_match:
                    found += walk.look_at_file(inner.name)
        return found, is_reshaped

    def add_junction(self, real: str) -> None:
        folder = os.path.dirname(real)
        self.junctions.add(real)
        if not os.path.isdir(folder):
            self.add_junction(folder)
        elif _can_watch(folder):
            self.folders.setdefault(folder, [])


class _WatchWalk(Input):
    """Lists only files, goes by real paths, and tells its owner which folders and links it met."""

    def __init__(self, watch: Watch, owner: WatchedFiles) -> None:
        super().__init__(watch.folder, watch.pattern, watch.left_out)
        self._watch, self._owner = watch, owner
        # So that it is noticed when the top, or a folder above it, is replaced or made again.
        for folder, name in map(os.path.split, _way_to(self._top, watch.root)):
            owner.add_junction(os.path.join(os.path.realpath(folder), name))
        if (real := os.path.realpath(self._top)) != os.path.realpath(watch.root):
            owner.add_junction(real)
        self._walk(real, self._start)

    def is_ignored(self, name: str) -> bool:
        if not _is_noise(name):
            return False
        return not any(_is_noise(part) and matcher(part)(name) for part in self._parts)

    def look_at_file(self, name: str) -> list[FileChange]:
        path, before = os.path.join(self._watch.folder, name), self.listing.pop(name, None)
        try:
            self.listing[name] = stamp_of(os.stat(path))
        except OSError as error:
            self._on_error(self._start, error)
        if (now := self.listing.get(name)) == before:
            return []
        return [FileChange(self._watch, path, _time_of_change([path]), bool(before and now))]

    def _choose(self, path: str, place: Place, entries: Entries) -> Entries:
        is_named = place == self._start or os.path.basename(place.name) in self._parts
        is_generated = any(entry.name in _IGNORED_FOLDERS_HOLD for entry in entries)
        if (is_generated and not is_named) or not _can_watch(path):
            return []
        self._owner.folders.setdefault(path, []).append((self, place))
        if self._owner.only_folders:
            entries = [entry for entry in entries if not entry.is_file(follow_symlinks=False)]
        return [entry for entry in entries if not self.is_ignored(entry.name)]

    def _follow(self, link: str, place: Place) -> str:
        real = os.path.realpath(link)
        if place.is_match or os.path.isdir(real):
            self._owner.junctions.add(link)
            self._owner.add_junction(real)
        return real

    def _add_folder(self, place: Place, mode: int) -> None:
        """A folder alone is no change."""

    def _on_error(self, place: Place, error: OSError) -> None:
        if error.errno not in _OUT_OF_REACH:
            raise error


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
