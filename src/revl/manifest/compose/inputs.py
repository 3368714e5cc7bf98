"""Records the files that a project depends on, and limits how far it can grow."""

import os

from revl.manifest.syntax.errors import SourceLine
from revl.manifest.syntax.files import read_source, shown_path
from revl.manifest.syntax.sources import digest_of

# The limits on one file do not stop files, variables and port ranges that multiply each other.
_MOST_SIZE = 16 * 2**20
_SIZE_OF_A_VALUE = 64
_SIZE_OF_A_FILE = 4096


class Inputs:
    def __init__(self) -> None:
        self.sources: dict[str, str] = {}
        self._size = 0

    def has_file(self, path: str) -> bool:
        # The digest is taken before the file is read, so an edit in between is noticed later.
        if path not in self.sources:
            self.sources[path] = digest_of(path)
        return os.path.isfile(path)

    def read(self, path: str, named_at: SourceLine | None = None) -> str:
        if not self.has_file(path) and named_at:
            raise named_at.error(f"there is no file {shown_path(path)}")
        text = read_source(path)
        self.grow(named_at or SourceLine(shown_path(path)), characters=_SIZE_OF_A_FILE + len(text))
        return text

    def grow(self, place: SourceLine, *, values: int = 0, characters: int = 0) -> None:
        self._size += values * _SIZE_OF_A_VALUE + characters
        if self._size > _MOST_SIZE:
            limit = f"the limit of {_MOST_SIZE // 2**20} MiB"
            raise place.error(f"once it is expanded, the project grows past {limit} here")


def absolute(path: str, folder: str) -> str:
    if path.startswith("~"):  # to Compose, `~name` is a folder in the caller's own home
        path = os.path.join(os.path.expanduser("~"), path[1:].lstrip("/"))
    return os.path.normpath(os.path.join(folder, path))
