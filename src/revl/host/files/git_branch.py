"""What revl needs to know of the git checkout that holds a folder."""

import os
from contextlib import suppress


def branch_at(folder: str) -> str:
    """Empty outside a checkout, and on a detached head. Starting git would cost a boot 5 ms."""
    with suppress(OSError):
        return _first_line(f"{_git_folder(folder)}/HEAD").partition("ref: refs/heads/")[2]
    return ""


def is_in_linked_worktree(folder: str) -> bool:
    with suppress(OSError):
        own = _git_folder(folder).partition("/modules/")[0]  # a submodule goes by its checkout
        return os.path.exists(f"{own}/commondir")
    return False


def _git_folder(folder: str) -> str:
    top = _top_of(folder)
    if os.path.isfile(git := os.path.join(top, ".git")):  # a linked worktree, or a submodule
        return os.path.join(top, _first_line(git).removeprefix("gitdir: "))
    return git


def _top_of(folder: str) -> str:
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            raise FileNotFoundError
    return folder


def _first_line(path: str) -> str:
    with open(path, errors="replace") as stream:
        return stream.readline().strip()
