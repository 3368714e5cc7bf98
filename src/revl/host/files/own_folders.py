"""Marks the folders that hold revl's state, so that no walk takes them for a step's inputs.

Reading one would do harm: a process that closes a file loses its POSIX locks on it. The state
folder as a whole is not marked, because it may be one that also holds the user's files.
"""

import os
from contextlib import suppress

_MARK = ".revl-state"


def mark_as_own(folder: str) -> None:
    with suppress(OSError):  # a teardown must go on even if the disk is full
        os.close(os.open(f"{folder}/{_MARK}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))


def is_own(folder: str) -> bool:
    return os.access(f"{folder}/{_MARK}", os.F_OK)


def lies_in_own(path: str, folder: str) -> bool:
    """Whether this real path is in a marked folder, other than one that holds `folder` too."""
    while not f"{folder}/".startswith(path.rstrip("/") + "/") and path != "/":
        if is_own(path):
            return True
        path = os.path.dirname(path)
    return False
