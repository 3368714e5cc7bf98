"""The files that a watch covers as they were last seen, and the folders that it takes."""

import errno
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from revl.host.files.folders import is_inside
from revl.host.files.git_ignores import FolderRules, GitIgnores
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
    excluded: tuple[str, ...] = ()  # patterns
    skips_git_ignored: bool = False

    @property
    def key(self) -> tuple[str, str, str]:
        return self.name, self.pattern, self.folder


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
        self._git_ignores: dict[str, GitIgnores] = {}  # by root
        self._walks = {watch: _WatchWalk(watch, self) for watch in watches}

    def newest(self) -> list[FileChange]:
        """The latest change that each watch has had, as far as the files that are left tell."""
        found = []
        for watch, walk in self._walks.items():
            for name, stamp in sorted(walk.listing.items(), key=lambda item: -item[1][4]):
                if not walk.hides(name):
                    path = os.path.join(watch.folder, name)
                    found.append(FileChange(watch, path, min(stamp[4] / 1e9, time.time()), True))
                    break
        return found

    def deleted_since(self, earlier: "WatchedFiles") -> list[FileChange]:
        """`earlier` may have other watches, or the same ones with less left out."""
        listings = {watch.key: walk.listing for watch, walk in self._walks.items()}
        found = []
        for watch, walk in earlier._walks.items():
            for name in walk.listing.keys() - listings.get(watch.key, walk.listing).keys():
                path = os.path.join(watch.folder, name)
                if not (walk.hides(name) or os.path.lexists(path)):
                    found.append(FileChange(watch, path, _time_of_change([path]), False))
        return found

    def changes_since(self, earlier: "WatchedFiles") -> list[FileChange]:
        found = []
        for watch, walk in self._walks.items():
            earlier_walk = earlier._walks[watch]
            now, before = walk.listing, earlier_walk.listing
            for name in {name for name, _ in now.items() ^ before.items()}:
                path, was_hidden = os.path.join(watch.folder, name), earlier_walk.hides(name)
                if walk.hides(name) or (was_hidden and name not in now):
                    continue
                if was_hidden:  # only the rules have changed now, and the file may be old
                    when = min(now[name][4] / 1e9, time.time())
                else:  # a file keeps its times when a folder above it is renamed into place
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
                if walk.is_noise(name) or not (inner := walk.enter(place, name)):
                    continue
                is_link, is_folder = os.path.islink(real), os.path.isdir(real)
                if walk.is_git_ignored(place.prefix, name, is_folder and not is_link):
                    continue
                if is_folder or is_link:
                    is_reshaped = True
                elif inner.is_match:
                    found += walk.look_at_file(inner.name)
        return found, is_reshaped

    def git_ignores(self, root: str) -> GitIgnores:
        if root not in self._git_ignores:
            self._git_ignores[root] = GitIgnores(os.path.realpath(root), self.add_junction)
        return self._git_ignores[root]

    def add_junction(self, real: str) -> None:
        folder = os.path.dirname(real)
        self.junctions.add(real)
        if not os.path.isdir(folder):
            self.add_junction(folder)
        elif _can_watch(folder):
            self.folders.setdefault(folder, [])


class _WatchWalk(Input):
    """Lists only files, goes by real paths, and tells its owner which folders and links it met.

    It lists git-ignored files too, outside ignored folders. Matching every file against every
    rule would be slow, so a file is matched only once it has changed.
    """

    def __init__(self, watch: Watch, owner: WatchedFiles) -> None:
        super().__init__(watch.folder, watch.pattern, watch.left_out, watch.excluded)
        self._watch, self._owner = watch, owner
        self._tops = {place.prefix for _, place in self._starts}
        self._named = set(self._tops)  # prefixes that count even if git ignores them
        self._rules: dict[str, FolderRules | None] = {}  # by prefix; None where they do not apply
        for top, place in self._starts:
            # So that it is noticed when the top, or a folder above it, is replaced or made again.
            for folder, name in map(os.path.split, _way_to(top, watch.root)):
                owner.add_junction(os.path.join(os.path.realpath(folder), name))
            if (real := os.path.realpath(top)) != os.path.realpath(watch.root):
                owner.add_junction(real)
            self._walk(real, place)

    def hides(self, name: str) -> bool:
        """Whether this file, or a folder on the way to it, is skipped because git ignores it."""
        prefix, is_folder = f"{name}/", False
        while prefix and prefix not in self._tops:
            prefix, last = _split_last(prefix)
            if prefix in self._rules:
                return self.is_git_ignored(prefix, last, is_folder)
            is_folder = True
        return False

    def is_git_ignored(self, prefix: str, name: str, is_folder: bool) -> bool:
        rules = self._rules[prefix]
        if not rules or name in self._parts or not rules.ignores(name, is_folder):
            return False
        # A glob names what it matches if git would ignore its very text, as with `*.gen.go`.
        globs = (part for part in self._parts if part.strip("*") and matcher(part)(name))
        texts = (text for part in globs for text in (part, part.rstrip("*")))
        if any(rules.matches(text, is_folder) for text in texts) and not rules.ignores_any_name:
            self._named.add(f"{prefix}{name}/")
            return False
        return True

    def is_noise(self, name: str) -> bool:
        if not _is_noise(name):
            return False
        return not any(_is_noise(part) and matcher(part)(name) for part in self._parts)

    def look_at_file(self, name: str) -> list[FileChange]:
        path, before = os.path.join(self._watch.folder, name), self.listing.pop(name, None)
        try:
            self.listing[name] = stamp_of(os.stat(path))
        except OSError as error:
            if error.errno not in _OUT_OF_REACH:
                raise
        if (now := self.listing.get(name)) == before:
            return []
        return [FileChange(self._watch, path, _time_of_change([path]), bool(before and now))]

    def _choose(self, path: str, place: Place, entries: Entries) -> Entries:
        is_named = place.prefix in self._tops or os.path.basename(place.name) in self._parts
        is_generated = any(entry.name in _IGNORED_FOLDERS_HOLD for entry in entries)
        if (is_generated and not is_named) or not _can_watch(path):
            return []
        self._owner.folders.setdefault(path, []).append((self, place))
        self._rules[place.prefix] = rules = self._rules_in(path, place)
        if rules and (rules.files or rules.is_ignored):
            entries = [
                entry
                for entry in entries
                if entry.is_file(follow_symlinks=False)
                or not self.is_git_ignored(
                    place.prefix, entry.name, entry.is_dir(follow_symlinks=False)
                )
            ]
        if self._owner.only_folders:
            entries = [entry for entry in entries if not entry.is_file(follow_symlinks=False)]
        return [entry for entry in entries if not self.is_noise(entry.name)]

    def _rules_in(self, path: str, place: Place) -> FolderRules | None:
        """None in and beneath a folder that the pattern names, if git ignores all that it holds."""
        outer, name = _split_last(place.prefix)
        is_top = place.prefix in self._tops
        if not self._watch.skips_git_ignored or not (is_top or self._rules[outer]):
            return None
        rules = self._owner.git_ignores(self._watch.root).rules_in(path)
        is_named = place.prefix in self._named or name in self._parts
        # At the top of a repository, `/*` only starts a list of what is not ignored.
        return None if is_named and not rules.is_top and rules.ignores_any_name else rules

    def _follow(self, link: str, place: Place) -> str:
        real = os.path.realpath(link)
        if place.is_match or os.path.isdir(real):
            self._named.add(place.prefix)
            self._owner.junctions.add(link)
            self._owner.add_junction(real)
        return real

    def _add_folder(self, place: Place, mode: int) -> None:
        """A folder alone is no change."""

    def _on_error(self, place: Place, error: OSError) -> None:
        if error.errno not in _OUT_OF_REACH:
            raise error


def _split_last(prefix: str) -> tuple[str, str]:
    outer, slash, name = prefix.removesuffix("/").rpartition("/")
    return outer + slash, name


def _way_to(path: str, root: str) -> list[str]:
    """It and the folders above it that are inside the root."""
    way, path = [], os.path.normpath(path)
    while is_inside(path, root) and path != root:
        way.append(path)
        path = os.path.dirname(path)
    return way if way or path == root else [path]


def _can_watch(folder: str) -> bool:
    return os.access(folder, os.R_OK | os.X_OK)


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
