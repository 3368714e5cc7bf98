"""Replaces a folder so that a kill or a full disk leaves the old one or the new, whole.

The new one is made in a draft beside it. Renaming that to the ready copy decides the matter, and
`settle` does the rest, now or after a kill. Nothing may use the folder until it has been settled.
"""

import errno
import os
from contextlib import suppress

from revl.host.files.file_trees import remove_tree
from revl.host.files.tree_copy import Progress, copy_tree, sync_path

RETIREMENT = ".revl-retire"  # in a ready copy, a link to where the old folder is to be kept


def draft_of(folder: str) -> str:
    return f"{folder}.revl-new"


def ready_copy_of(folder: str) -> str:
    return f"{folder}.revl-ready"


def _old_copy_of(folder: str) -> str:
    return f"{folder}.revl-old"


def companions_of(folder: str) -> list[str]:
    return [draft_of(folder), ready_copy_of(folder), _old_copy_of(folder)]


def once_settled(folder: str) -> str:
    """Where that lies now which the folder will hold once it has been settled."""
    return ready_copy_of(folder) if os.path.lexists(ready_copy_of(folder)) else folder


def commit(folder: str, keep_old_at: str = "") -> None:
    """The draft must be synced already, if it is to outlast a loss of power. Raises OSError."""
    if keep_old_at:
        os.symlink(keep_old_at, f"{draft_of(folder)}/{RETIREMENT}")
        sync_path(draft_of(folder))
    os.rename(draft_of(folder), ready_copy_of(folder))


def settle(folder: str) -> None:
    """Finishes a replacement that was committed, and takes back any other. Raises OSError."""
    ready, old = ready_copy_of(folder), _old_copy_of(folder)
    remove_tree(draft_of(folder))
    if os.path.lexists(ready):
        if os.path.lexists(folder):
            try:
                _retire(folder, f"{ready}/{RETIREMENT}")
            except OSError:
                if os.path.lexists(folder):  # so the old one stays in use
                    os.rename(ready, draft_of(folder))
                    remove_tree(draft_of(folder))
                raise
        os.rename(ready, folder)
        sync_path(os.path.dirname(folder))
    with suppress(FileNotFoundError, NotADirectoryError):
        if os.path.islink(f"{folder}/{RETIREMENT}"):
            os.unlink(f"{folder}/{RETIREMENT}")
    remove_tree(old)


def _retire(folder: str, link: str) -> None:
    kept = os.readlink(link) if os.path.islink(link) else ""
    if kept and not os.path.lexists(kept):
        move(folder, kept, Progress())
    else:
        discard(folder)


def discard(folder: str) -> None:
    """By way of a rename, so that half of it never passes for all of it."""
    remove_tree(_old_copy_of(folder))
    with suppress(FileNotFoundError):
        os.rename(folder, _old_copy_of(folder))
    remove_tree(_old_copy_of(folder))


def move(source: str, target: str, progress: Progress) -> None:
    """`target` is missing or empty. After a kill, both may be whole. Raises OSError."""
    os.makedirs(os.path.dirname(target), 0o700, exist_ok=True)
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        remove_tree(draft_of(target))
        try:
            copy_tree(source, draft_of(target), progress)
            os.rename(draft_of(target), target)
        finally:
            remove_tree(draft_of(target))
    sync_path(os.path.dirname(target))
    discard(source)
