"""The untouched files of a used copy of a cache entry, which the next restore need not copy again.

A test run changes few of a database's files, and most of a restore's time goes to creating files.
Whatever was changed or added is removed before the rest returns to the cache.
"""

import marshal
import os
from collections.abc import Container, Sequence
from contextlib import suppress
from typing import NamedTuple

from revl.host.files.file_trees import TreeEntry, files_in, remove_tree
from revl.host.files.small_files import read_checked, write_checked
from revl.host.platform import files
from revl.host.processes import host_identity

_Signatures = dict[str, tuple[int, ...]]  # by the name to append to the tree's path
_Owner = tuple[int, int] | None


class Original(NamedTuple):
    """The first tree of an entry."""

    entry: str
    identity: tuple[int, int]  # an inode, and when the entry was stored
    nodes: Sequence[TreeEntry]


class Loan(NamedTuple):
    """A copy that is in use, as it was before that use."""

    entry: str
    label: str
    signatures: _Signatures

    @property
    def size(self) -> int:
        return sum(signature[0] for signature in self.signatures.values())


def spare_of(entry: str) -> str:
    return f"{entry}/spare"


def lend(original: Original, copy: str, owner: _Owner) -> Loan | None:
    """Before anything uses the copy. None where a later write could go unnoticed."""
    signatures = {}
    try:
        if files.file_system_of(copy) == "tmpfs":  # which may not date a write to mapped memory
            return None
        for file in files_in(original.nodes):
            signature = _signature(os.lstat(copy + file.name))
            # Time stamps are coarse, so a file as new as the entry could be written unseen.
            if signature[:2] == (file.size, file.modified) and file.modified < original.identity[1]:
                signatures[file.name] = signature
    except OSError:
        return None
    return Loan(original.entry, _label(original, owner), signatures)


def give_back(loan: Loan, copy: str, scratch: str) -> None:
    """`copy` may be gone afterwards. `scratch` is a free path beside it."""
    with suppress(OSError):
        is_near = os.stat(copy).st_dev == os.stat(loan.entry).st_dev
        if is_near and not os.path.islink(copy) and not os.path.exists(spare_of(loan.entry)):
            os.mkdir(scratch, 0o700)
            os.rename(copy, f"{scratch}/files")
            untouched = _keep_only(loan.signatures, f"{scratch}/files")
            write_checked(f"{scratch}/known", marshal.dumps((loan.label, untouched)))
            os.rename(scratch, spare_of(loan.entry))
    remove_tree(scratch)


def take(original: Original, path: str, scratch: str, owner: _Owner) -> Container[str]:
    """Moves the spare files to `path`, if there are any that fit, and tells which they are."""
    try:
        os.rename(spare_of(original.entry), scratch)
        label, known = marshal.loads(read_checked(f"{scratch}/known"))
        if label != _label(original, owner):
            return ()
        untouched = _keep_only(known, f"{scratch}/files")
        os.rename(f"{scratch}/files", path)
        return untouched
    except (OSError, ValueError, EOFError, TypeError):
        return ()
    finally:
        remove_tree(scratch)


def _label(original: Original, owner: _Owner) -> str:
    """It changes when the host restarts, since nothing here is synced to disk."""
    return f"{host_identity()} {original.identity} {owner}"


def _keep_only(known: _Signatures, top: str, folder: str = "") -> _Signatures:
    """Removes all else, empty folders too. Raises OSError if something stays."""
    untouched: _Signatures = {}
    for item in list(os.scandir(top + folder)):
        name = f"{folder}/{item.name}"
        if item.is_dir(follow_symlinks=False):
            if inner := _keep_only(known, top, name):
                untouched.update(inner)
            else:
                os.rmdir(item.path)
        elif known.get(name) == _signature(item.stat(follow_symlinks=False)):
            untouched[name] = known[name]
        else:
            os.unlink(item.path)
    return untouched


def _signature(seen: os.stat_result) -> tuple[int, ...]:
    return seen.st_size, seen.st_mtime_ns, seen.st_ino, seen.st_ctime_ns, seen.st_mode
