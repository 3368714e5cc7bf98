"""What revl needs to know of the git checkout that holds a folder."""

import os
from contextlib import suppress


def branch_at(folder: str) -> str:
    """Empty outside a checkout, and on a detached head. Starting git would cost a boot 5 ms."""
    with suppress(OSError):
        return _first_line(f"{_git_folder(folder)}/HEAD").partition("ref: refs/heads/")[2]
    return ""


def linked_worktree_of(folder: str) -> tuple[str, str] | None:
    """Its top, and the folder that git keeps for it. A submodule goes by its checkout."""
    with suppress(OSError):
        while os.path.isfile(os.path.join(top := _top_of(folder), ".git")):
            if os.path.exists(f"{(own := _git_folder(top))}/commondir"):
                return top, os.path.realpath(own)
            if top == (folder := os.path.dirname(top)):
                break
    return None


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
