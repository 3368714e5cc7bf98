"""The branch of the git checkout that holds a folder."""

import os
from contextlib import suppress


def branch_at(folder: str) -> str:
    """Empty outside a checkout, and on a detached head. Starting git would cost a boot 5 ms."""
    while not os.path.exists(git := os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return ""
    with suppress(OSError):
        if os.path.isfile(git):  # a linked worktree
            git = os.path.join(folder, _first_line(git).removeprefix("gitdir: "))
        return _first_line(f"{git}/HEAD").partition("ref: refs/heads/")[2]
    return ""


def _first_line(path: str) -> str:
    with open(path, errors="replace") as stream:
        return stream.readline().strip()
