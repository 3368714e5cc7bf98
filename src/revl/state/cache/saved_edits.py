"""Copies of a user's edits to a step's result, made before its `up` can overwrite them."""

import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress

from revl.host.files.tree_copy import sync_tree

_SECONDS_KEPT = 7 * 24 * 3600


def save_edits(cache_root: str, paths: Sequence[str]) -> str:
    """Returns the folder of the copies. Raises OSError."""
    top = f"{cache_root}/edits"
    os.makedirs(top, 0o700, exist_ok=True)
    for old in (f"{top}/{name}" for name in os.listdir(top)):
        with suppress(OSError):
            if os.stat(old).st_mtime < time.time() - _SECONDS_KEPT:
                shutil.rmtree(old)
    folder = tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d."), dir=top)
    common = os.path.commonpath([os.path.dirname(path) for path in paths])
    for path in paths:
        copy = os.path.join(folder, os.path.relpath(path, common))
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        if os.path.isfile(path) or os.path.islink(path):
            shutil.copy2(path, copy, follow_symlinks=False)
        elif os.path.isdir(path):
            shutil.copytree(path, copy, symlinks=True)
    sync_tree(folder)
    return folder
