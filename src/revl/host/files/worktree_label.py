"""A linked worktree's DNS label: its folder's name, unique among the repository's worktrees.

The first to boot gets the plain name. Its claim lies in the folder that git keeps for that
worktree, so it holds while others come and go, and git removes it with the worktree.
"""

import os
import re
import unicodedata
from contextlib import ExitStack, suppress
from zlib import crc32

_CLAIM = "revl-label"
_LONGEST = 63


def label_of(top: str, git_folder: str, may_claim: bool) -> str:
    plain = _plain_label(top)
    marked = f"{plain[: _LONGEST - 7]}-{crc32(os.fsencode(git_folder)) >> 8:06x}"
    # A claim for another name is from before a `git worktree move`.
    if re.fullmatch(f"{plain}|{marked[:-6]}[0-9a-f]{{6}}", claim := _read(git_folder, _CLAIM)):
        return claim
    others = []
    with suppress(OSError), ExitStack() as cleanup:
        parent, own = os.path.split(git_folder)
        if may_claim:
            import fcntl

            cleanup.callback(os.close, lock := os.open(parent, os.O_RDONLY))
            fcntl.flock(lock, fcntl.LOCK_EX)
        others = [f"{parent}/{name}" for name in os.listdir(parent) if name != own]
        label = marked if plain in (_read(other, _CLAIM) for other in others) else plain
        if may_claim:
            with open(f"{git_folder}/{_CLAIM}", "w") as stream:
                stream.write(f"{label}\n")
        return label
    # The repository is read-only, so a namesake could not make a claim either.
    namesakes = (_plain_label(os.path.dirname(_read(other, "gitdir"))) for other in others)
    return marked if plain in namesakes else plain


def _plain_label(top: str) -> str:
    letters = unicodedata.normalize("NFKD", os.path.basename(top).casefold())
    unaccented = "".join(one for one in letters if not unicodedata.combining(one))
    words = re.findall("[a-z0-9]+", unaccented)
    return "-".join(words)[:_LONGEST].rstrip("-") or "worktree"


def _read(folder: str, name: str) -> str:
    with suppress(OSError), open(f"{folder}/{name}", errors="replace") as stream:
        return stream.read().strip()
    return ""
