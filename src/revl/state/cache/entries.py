"""The user's cache of results, which all their stacks share.

An entry is a folder that is named for a fingerprint. It has a copy of each created path, and a
description of them. It appears and disappears by one rename, so no reader needs a lock.
"""

import fcntl
import hashlib
import json
import os
import time
from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from revl.core.errors import RevlError
from revl.host.files import file_trees
from revl.host.files.file_trees import TreeEntry, files_in, in_parallel, remove_tree
from revl.host.files.folders import is_inside
from revl.host.files.small_files import hashed_name, read_checked, write_checked, write_json
from revl.host.processes import host_identity
from revl.state.cache import spares
from revl.state.cache.spares import Loan, Original

_DAMAGE = (OSError, ValueError, LookupError, TypeError)
_SECONDS_TO_LOCK = 60


class Entry(NamedTuple):
    key: str
    step: str
    manifest: str  # of the stack that stored it
    size: int
    used: float


class Origin(NamedTuple):
    step: str
    manifest: str
    checkout: str  # a result that holds this path works nowhere else. Empty if none does


class Copies(NamedTuple):
    """Complete copies, each beside its path, as a rename stays on one file system."""

    paths: Sequence[str]
    original: Original

    def put_in_place(self) -> None:
        """All or none. Raises OSError, also if one of the paths has appeared meanwhile."""
        with ExitStack() as undo:
            for path in self.paths:
                if os.path.lexists(path):
                    raise FileExistsError(path)
                os.rename(_draft_of(path), path)
                undo.callback(os.rename, path, _draft_of(path))
            undo.pop_all()

    def discard(self) -> None:
        remove_unfinished_restores(self.paths)


def remove_unfinished_restores(paths: Sequence[str]) -> None:
    """The caller has the lock of these paths."""
    for path in paths:
        remove_tree(_draft_of(path))
        remove_tree(_scratch_of(path))


def _draft_of(path: str) -> str:
    return f"{os.path.dirname(path)}/.{os.path.basename(path)}.revl-restore"


def _scratch_of(path: str) -> str:
    return f"{_draft_of(path)}-spare"


class Cache:
    def __init__(self, root: str) -> None:
        self._root = root
        self._entries = f"{root}/entries"
        self._drafts = f"{root}/drafts"

    def has(self, key: str) -> bool:
        return self._is_own() and os.path.exists(f"{self._entries}/{key}/about.json")

    def entries(self) -> list[Entry]:
        """The most recently used first. A damaged one has no name."""
        found = []
        for key in os.listdir(self._entries) if os.path.isdir(self._entries) else ():
            try:
                with open(f"{self._entries}/{key}/about.json") as stream:
                    step, manifest, size = json.load(stream)
                    used = os.fstat(stream.fileno()).st_mtime
                found.append(Entry(key, str(step), str(manifest), int(size), used))
            except _DAMAGE:
                found.append(Entry(key, "", "", 0, 0.0))
        return sorted(found, key=lambda entry: -entry.used)

    def find(self, key: str, checkout: str) -> str | None:
        """The key of an entry that works in this checkout."""
        return next(filter(self.has, (key, _key_for_one(key, checkout))), None)

    def store(self, key: str, paths: Sequence[str], about: Origin, limit: int) -> Original | None:
        """Raises OSError, and then the cache is as it was. It may be too large until `trim`."""
        trees = [file_trees.list_tree(path) for path in paths]
        size = sum(node.size for nodes in trees for node in files_in(nodes))
        if size > limit:
            raise OSError(0, "it is larger than the whole cache may be")
        pairs = list(zip(paths, trees, strict=True))
        links = [(top + x.name, x.target) for top, nodes in pairs for x in nodes if x.target]
        for link, target in links:
            end = os.path.normpath(os.path.join(os.path.dirname(link), target))
            if not any(is_inside(end, path) for path in paths):
                raise OSError(0, f"the link {link} leads out of what it creates")
        is_tied = any(os.path.isabs(target) for _, target in links)
        with self._draft() as draft:
            entry, checksums = f"{draft}/entry", []
            os.mkdir(entry, 0o700)
            for number, (path, nodes) in enumerate(pairs):
                copied = _copy_in(path, f"{entry}/{number}", nodes, os.fsencode(about.checkout))
                checksums.append([checksum for checksum, _ in copied])
                is_tied |= any(holds_path for _, holds_path in copied)
                if file_trees.list_tree(path) != nodes:
                    raise OSError(0, "it changed while it was copied")
            write_checked(f"{entry}/trees", json.dumps([trees, checksums]).encode())
            write_json(f"{entry}/about.json", [about.step, about.manifest, size])
            write_checked(f"{entry}/seal", _seal(entry, trees))
            key = _key_for_one(key, about.checkout) if is_tied else key
            self._remove(key)
            original = Original(f"{self._entries}/{key}", _identity(entry), trees[0])
            try:
                os.rename(entry, original.entry)
            except OSError:  # another boot has just stored the same
                return None
            return original

    def copy_out(
        self, key: str, paths: Sequence[str], owner: tuple[int, int] | None
    ) -> Copies | None:
        """None for a miss, or if one of the paths exists. A damaged entry is removed."""
        entry = f"{self._entries}/{key}"
        if not self.has(key) or any(map(os.path.lexists, paths)):
            return None
        try:
            stored = _identity(entry)
            trees = _verified(entry, len(paths))
        except _DAMAGE:
            self._remove(key)
            return None
        copies = Copies(paths, Original(entry, stored, trees[0]))
        copies.discard()
        try:
            for path in paths:
                _make_parents(os.path.dirname(path), owner)
            spare = spares.take(copies.original, _draft_of(paths[0]), _scratch_of(paths[0]), owner)
            for number, (path, nodes) in enumerate(zip(paths, trees, strict=True)):
                _copy_out(
                    f"{entry}/{number}", _draft_of(path), nodes, owner, () if number else spare
                )
            os.utime(f"{entry}/about.json")
            # If another boot has replaced the entry meanwhile, the copy may be a mix of the two.
            if _identity(entry) == stored and not any(map(os.path.lexists, paths)):
                return copies
        except OSError:
            pass
        copies.discard()
        return None

    def give_back(self, loan: Loan, path: str, limit: int) -> None:
        """Keeps what is untouched of a copy that is about to be removed, if there is room."""
        if self._is_own() and self._size_with_spares() + loan.size <= limit:
            spares.give_back(loan, path, _scratch_of(path))

    def trim(self, limit: int) -> list[Entry]:
        """Remove the least recently used entries past this size, and return them."""
        if self._size_with_spares() > limit:
            for entry in self.entries():
                remove_tree(self._spare_of(entry))
        size, removed = 0, []
        for entry in self.entries():
            size += entry.size
            if size > limit or not (limit and entry.used):
                self._remove(entry.key)
                removed.append(entry)
        self.remove_abandoned_drafts()
        return removed

    def clear(self) -> list[Entry]:
        """Returns the entries that it removed. Raises RevlError if any stays."""
        removed = self.trim(0)
        if staying := [one for one in removed if os.path.lexists(f"{self._entries}/{one.key}")]:
            raise RevlError(
                f"{len(staying)} of the {len(removed)} entries in {self._root} could not be "
                "removed; check that the folder is yours, and not read-only"
            )
        return removed

    def _spare_of(self, entry: Entry) -> str:
        return spares.spare_of(f"{self._entries}/{entry.key}")

    def _size_with_spares(self) -> int:
        """At most, as an entry's spare files are some of those that it has itself."""
        return sum(
            2 * entry.size if os.path.exists(self._spare_of(entry)) else entry.size
            for entry in self.entries()
        )

    def _is_own(self) -> bool:
        """Another user could put any program into a result."""
        return os.path.isdir(self._entries) and os.stat(self._entries).st_uid == os.geteuid()

    def _remove(self, key: str) -> None:
        if os.path.lexists(entry := f"{self._entries}/{key}"):
            try:
                with self._draft() as draft:
                    os.rename(entry, f"{draft}/entry")
            except OSError:  # the disk is full; without its description it is a miss
                with suppress(OSError):
                    os.unlink(f"{entry}/about.json")
                remove_tree(entry)

    @contextmanager
    def _draft(self) -> Iterator[str]:
        """A folder that is locked while in use, so that one left by a kill can be told."""
        for folder in (self._root, self._entries, self._drafts):
            os.makedirs(folder, 0o700, exist_ok=True)
        if not self._is_own():
            raise OSError(0, f"{self._entries} belongs to another user")
        draft = f"{self._drafts}/{time.time_ns()}.{os.urandom(4).hex()}"
        os.mkdir(draft, 0o700)
        lock = os.open(draft, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield draft
        finally:
            remove_tree(draft)
            os.close(lock)

    def remove_abandoned_drafts(self) -> None:
        for name in os.listdir(self._drafts) if os.access(self._drafts + "/", os.R_OK) else ():
            with suppress(OSError):
                lock = os.open(draft := f"{self._drafts}/{name}", os.O_RDONLY)
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    # One that is new and empty may be about to be locked.
                    is_old = os.fstat(lock).st_mtime < time.time() - _SECONDS_TO_LOCK
                    if is_old or os.listdir(draft):
                        remove_tree(draft)
                finally:
                    os.close(lock)


def _key_for_one(key: str, checkout: str) -> str:
    return hashed_name(key + checkout, 32)


def _identity(entry: str) -> tuple[int, int]:
    seen = os.stat(f"{entry}/trees")
    return seen.st_ino, seen.st_ctime_ns


def _copy_in(
    path: str, copy: str, nodes: Sequence[TreeEntry], sought: bytes
) -> list[tuple[int, bool]]:
    """Only folders and files, for the owner alone. The description has modes and links."""
    file_trees.make_folders(copy, nodes)
    return in_parallel(
        lambda node: file_trees.copy_with_checksum(path + node.name, copy + node.name, sought),
        files_in(nodes),
    )


def _copy_out(
    copy: str,
    path: str,
    nodes: Sequence[TreeEntry],
    owner: tuple[int, int] | None,
    present: Container[str],
) -> None:
    file_trees.make_folders(path, nodes)
    in_parallel(
        lambda node: file_trees.copy_as(copy + node.name, path + node.name, node, owner),
        [node for node in files_in(nodes) if node.name not in present],
    )
    file_trees.finish_tree(path, nodes, owner)


def _make_parents(folder: str, owner: tuple[int, int] | None) -> None:
    if not os.path.isdir(folder):
        _make_parents(parent := os.path.dirname(folder), owner)
        os.mkdir(folder)
        os.chmod(folder, os.stat(parent).st_mode & 0o775)
        if owner:
            os.chown(folder, *owner)


def _verified(entry: str, count: int) -> list[list[TreeEntry]]:
    """Its trees. The files are read unless none was touched since they were last known good."""
    listed, checksums = json.loads(read_checked(f"{entry}/trees"))
    trees = [[TreeEntry(*fields) for fields in nodes] for nodes in listed]
    if len(trees) != count:
        raise ValueError("it has other paths")
    seal = _seal(entry, trees)
    with suppress(*_DAMAGE):
        if read_checked(f"{entry}/seal") == seal:
            return trees
    for number, nodes in enumerate(trees):
        copy = f"{entry}/{number}"
        found = in_parallel(lambda node: file_trees.checksum_of(copy + node.name), files_in(nodes))  # noqa: B023
        if found != checksums[number]:
            raise ValueError("a file differs")
    with suppress(OSError):
        write_checked(f"{entry}/seal", seal)
    return trees


def _seal(entry: str, trees: Sequence[Sequence[TreeEntry]]) -> bytes:
    """Changes if a file is touched, and after a restart, since nothing here is synced to disk."""
    names = (f"{entry}/{n}{node.name}" for n, nodes in enumerate(trees) for node in files_in(nodes))
    seen = [(one.st_ino, one.st_size, one.st_ctime_ns) for one in map(os.stat, names)]
    return hashlib.sha256(f"{host_identity()}{seen}".encode()).digest()
