"""The values in another tool's file, each with its line."""

import os
from typing import NamedTuple

from revl.manifest.syntax.errors import FileError, ManifestError
from revl.manifest.syntax.files import read_file

# The parsers of YAML and INI are slow, and real files are a hundredth of this.
_MOST_CHARACTERS = 512 * 1024


class SourceLine(NamedTuple):
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def error(self, cause: str, key: str = "") -> ManifestError:
        return ManifestError([FileError(self.file, self.line, key, cause)])


class SourceValue(NamedTuple):
    """A value as it was written: numbers and booleans are still text."""

    value: "str | list[SourceValue] | dict[str, SourceValue] | None"
    place: SourceLine
    is_plain: bool = False  # YAML without quotes, which may mean a number or a boolean
    tag: str = ""  # one of the format's own YAML tags


def read_source(path: str) -> str:
    if os.path.exists(path) and not os.path.isfile(path):
        raise SourceLine(path).error("is not a regular file")
    text = read_file(path)
    if len(text) > _MOST_CHARACTERS:
        raise SourceLine(path).error(f"is larger than the limit of {_MOST_CHARACTERS // 1024} KiB")
    return text
