"""A server's data, and the note in it that says how it came to be."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from revl.core.errors import RevlError
from revl.host.files.folder_swap import RETIREMENT, ready_copy_of
from revl.host.files.own_folders import mark_as_own
from revl.host.files.small_files import write_whole
from revl.host.files.tree_copy import sync_path
from revl.manifest.model import NO_VARIABLES, Kind, Variables

ABOUT = ".revl.json"  # inside, so that a rename or a copy takes both or neither
# What a file system, a desktop, a repository or revl puts into a folder that is otherwise empty.
_NO_DATA = frozenset(
    {"lost+found", ".DS_Store", ".gitkeep", ".keep", ".gitignore", ".revl-state", RETIREMENT}
)


class About(NamedTuple):
    kind: str
    version: str = ""
    is_of_fetched: bool = False  # a build from conda-forge made it, and not an installed one
    packages: Sequence[str] = ()  # of the extensions that it has had, which its rows may need
    is_initialising: bool = False  # only such data is ever discarded
    fixed: Variables = NO_VARIABLES  # the names that it was made with
    admitted: str = ""  # a digest of the credentials that it was last given
    init: str = ""  # a digest of the last `init` that ran on it, or that the user was told of
    # Of the last `setup` that succeeded on it.
    setup: str = ""  # a digest of its text and variables
    inputs: Variables = NO_VARIABLES
    branch: str = ""
    process: str = ""  # the start of the server, if it may have held the result in memory
    has_setup_failed: bool = False  # or a later attempt was cut off
    is_half_migrated: bool = False  # as one of those attempts had other inputs


def names_in_folder(folder: str) -> list[str]:
    """A missing one is empty."""
    with suppress(FileNotFoundError):
        return os.listdir(folder)
    return []


def has_data(folder: str) -> bool:
    return not _NO_DATA.issuperset(names_in_folder(folder))


def holds_data(folder: str) -> bool:
    """Also if a kill has interrupted its replacement."""
    return bool(folder) and (has_data(folder) or has_data(ready_copy_of(folder)))


def read_about(folder: str, kind: Kind) -> About | None:
    """None if it holds nothing. Raises RevlError if it holds something else, or OSError."""
    if not has_data(folder):
        return None
    about = read_note(folder)
    if about and about.kind != kind.name:
        raise RevlError(
            f"{folder} holds data of {about.kind}, not of {kind.name}; choose a new folder"
        )
    if about is None and kind.marker and not os.path.exists(f"{folder}/{kind.marker}"):
        raise RevlError(
            f"{folder} holds no data of {kind.name}, and cannot be replaced; choose a new folder"
        )
    fixed = {word: value for word, value in kind.identity.items() if value and word in kind.fixed}
    about = about or About(kind.name, fixed=fixed)
    if kind.version_file:
        with suppress(OSError), open(f"{folder}/{kind.version_file}", errors="replace") as stream:
            written = stream.readline().strip("\0 \n")
            if written and not f"{about.version}.".startswith(f"{written}."):
                about = about._replace(version=written)
    return about


def read_note(folder: str) -> About | None:
    with (
        suppress(FileNotFoundError, ValueError, TypeError, AttributeError),
        open(f"{folder}/{ABOUT}") as stream,
    ):
        return About(**{k: v for k, v in json.load(stream).items() if k in About._fields})
    return None


def write_about(folder: str, about: About, is_lasting: bool) -> None:
    """Raises OSError."""
    mark_as_own(folder)
    text = json.dumps(about._asdict(), default=dict)
    write_whole(f"{folder}/{ABOUT}", text.encode(), is_synced=is_lasting)
    if is_lasting:
        sync_path(folder)
