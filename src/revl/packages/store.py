"""A user's installed sets of packages, which all their stacks share.

sets/ID       one set, which appears by one rename
pins/         the files of the sets that no team's lock has, such as that of a bare `use`
downloads/ID  the packages that were unpacked for a set, whose files are hard links to these
channel/      what is known of the channel
"""

import fcntl
import json
import os
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from revl.host.files.folders import make_open_folders
from revl.host.files.small_files import hashed_name, write_json
from revl.packages.lock_file import Files, PackageFile, checked_files

NOTE = ".revl-set.json"
# For root, whose servers run as other users, if those cannot reach the cache folder.
_FOR_ROOT = "/var/cache/revl"


class InstalledSet(NamedTuple):
    folder: str
    packages: list[str]  # those that were asked for, each with its version
    variables: dict[str, str]  # that its activation scripts set
    size: int


def read_set(folder: str) -> InstalledSet | None:
    with suppress(OSError, ValueError, TypeError), open(f"{folder}/{NOTE}") as stream:
        return InstalledSet(folder, *json.load(stream))
    return None


def _digest(text: str) -> str:
    return hashed_name(text, 16)


def _is_open_to_all(folder: str) -> bool:
    while folder != (folder := os.path.dirname(folder)):
        with suppress(FileNotFoundError):
            if not os.stat(folder).st_mode & stat.S_IXOTH:
                return False
    return True


class Store:
    def __init__(self, cache_root: str) -> None:
        self.cache_root = os.path.realpath(cache_root)
        self._is_apart = not os.geteuid() and not _is_open_to_all(self.cache_root)
        apart = f"{_FOR_ROOT}/{_digest(self.cache_root)}"
        self.folder = apart if self._is_apart else f"{self.cache_root}/packages"
        self._pins = f"{self.folder}/pins"

    def folder_of(self, files: Files) -> str:
        """A set holds its own path, so one that was copied with a cache has another name."""
        listed = sorted(f"{file.file} {file.sha256}" for file in files)
        return f"{self.folder}/sets/{_digest(repr([self.folder, listed]))}"

    def sets(self) -> list[InstalledSet]:
        sets = f"{self.folder}/sets"
        names = sorted(os.listdir(sets)) if os.path.isdir(sets) else []
        found = (read_set(f"{sets}/{name}") for name in names if "." not in name)
        return [one for one in found if one]

    def downloads_of(self, folder: str) -> str:
        return f"{self.folder}/downloads/{os.path.basename(folder)}"

    def pinned(self, key: str) -> Files | None:
        path = f"{self._pins}/{_digest(key)}"
        with suppress(OSError, ValueError, TypeError), open(path) as stream:
            return checked_files(PackageFile(*fields) for fields in json.load(stream))
        return None

    def pin(self, key: str, files: Files) -> None:
        self.create()
        write_json(f"{self._pins}/{_digest(key)}", files)

    def versions_of(self, package: str) -> tuple[list[str] | None, float]:
        """Those that the channel had, and when it was asked."""
        with suppress(OSError, ValueError), open(f"{self._pins}/{package}.versions") as stream:
            return json.load(stream), os.fstat(stream.fileno()).st_mtime
        return None, 0.0

    def note_versions(self, package: str, versions: list[str]) -> None:
        write_json(f"{self._pins}/{package}.versions", versions)

    def create(self) -> None:
        """Raises OSError."""
        make_open_folders(os.path.dirname(self.cache_root))
        os.makedirs(self.cache_root, 0o700, exist_ok=True)
        for part in ("sets", "pins", "locks"):
            make_open_folders(f"{self.folder}/{part}")
        if os.stat(self.folder).st_uid != os.geteuid():  # who could put any program there
            raise PermissionError(0, "it belongs to another user", self.folder)
        if self._is_apart and not os.path.islink(f"{self.folder}/cache"):
            with suppress(FileExistsError):
                os.symlink(self.cache_root, f"{self.folder}/cache")
            _remove_stores_of_lost_caches()
        elif not os.geteuid() and not self._is_apart:  # all else in it is private by itself
            os.chmod(self.cache_root, os.stat(self.cache_root).st_mode | 0o011)

    @contextmanager
    def locked(self, name: str, operation: int = fcntl.LOCK_EX) -> Iterator[None]:
        self.create()
        with open(f"{self.folder}/locks/{_digest(name)}", "a") as lock:
            fcntl.flock(lock, operation)
            yield

    def sweep(self) -> None:
        """Removes what interrupted installs have left, unless any install is under way."""
        from revl.host.files.file_trees import remove_tree

        if not os.path.isdir(self.folder):
            return
        with suppress(OSError), self.locked("downloads", fcntl.LOCK_EX | fcntl.LOCK_NB):
            for entry in list(os.scandir(f"{self.folder}/sets")):
                if "." in entry.name:
                    remove_tree(entry.path)
            for entry in list(os.scandir(f"{self.folder}/downloads")):
                if not os.path.exists(f"{self.folder}/sets/{entry.name}"):
                    remove_tree(entry.path)

    def clear(self, find_in_use: Callable[[], Collection[str]]) -> list[InstalledSet]:
        """Returns the sets that it removed. It waits for any install to end. Raises OSError."""
        from revl.host.files.file_trees import remove_tree
        from revl.host.files.folder_swap import discard

        if not os.path.isdir(self.folder):
            return []
        with self.locked("downloads"):
            in_use = find_in_use()  # only now, as a stack may have booted during the wait
            removed = [one for one in self.sets() if one.folder not in in_use]
            for name in os.listdir(f"{self.folder}/sets"):
                if (folder := f"{self.folder}/sets/{name}") not in in_use:
                    discard(folder)
            for part in ("downloads", "channel"):
                remove_tree(f"{self.folder}/{part}")
        return removed


def _remove_stores_of_lost_caches() -> None:
    from revl.host.files.file_trees import remove_tree

    for name in os.listdir(_FOR_ROOT):
        if os.path.islink(link := f"{_FOR_ROOT}/{name}/cache") and not os.path.exists(link):
            remove_tree(f"{_FOR_ROOT}/{name}")
