"""Collects every error in a file, and words them with file, line and key."""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

import tomli

from revl.core.errors import UsageError, did_you_mean

Key = tuple[str | int, ...]

# A suggestion compares a word with every name, so a flood of errors gets only some.
_MOST_SUGGESTIONS = 20


class SourceLine(NamedTuple):
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def error(self, cause: str, key: str = "", source: str = "") -> "ManifestError":
        return ManifestError([FileError(self.file, self.line, key, cause, source)])


class FileError(NamedTuple):
    file: str
    line: int | None
    key: str
    cause: str
    source: str = ""  # the text of the line

    @property
    def place(self) -> str:
        return str(SourceLine(self.file, self.line))

    def __str__(self) -> str:
        heading = ": ".join(filter(None, (self.place, self.key, self.cause)))
        source = self.source if len(self.source) <= 160 else self.source[:157] + "..."
        return f"{heading}\n{self.line:>5} | {source}" if source else heading


class ManifestError(UsageError):
    def __init__(self, errors: list[FileError]) -> None:
        summary = [f"{len(errors)} errors; nothing was run"] if len(errors) > 1 else []
        super().__init__("\n".join([*summary, *map(str, errors)]))
        self.errors = errors


def format_key(key: Key) -> str:
    text = ""
    for part in key:
        if isinstance(part, int):
            text += f"[{part}]"
        else:
            bare = re.fullmatch(r"[A-Za-z0-9_-]+", part)
            text += "." + (part if bare else json.dumps(part, ensure_ascii=False))
    return text.removeprefix(".")


class SourceFile(NamedTuple):
    name: str  # as it is shown
    text: str
    line: int | None = None  # of all its keys, for a service of a Compose file


def as_written(key: Key) -> Key:
    """Without the number that stands before the top-level keys of an included manifest."""
    return key[1:] if key and isinstance(key[0], int) else key


class ErrorList:
    def __init__(self, file: str, text: str) -> None:
        self._files: dict[Key, SourceFile] = {(): SourceFile(file, text)}
        self._found: dict[tuple[Key, str], None] = {}
        self._located: dict[FileError, None] = {}  # once, though two servers are of a faulty kind
        self._places: dict[SourceFile, tuple[list[str], dict[Key, int]]] = {}

    def attribute(self, key: Key, file: SourceFile) -> None:
        """This key, and all beneath it that is not attributed itself, is written in that file."""
        self._files[key] = file

    def forget(self, key: Key) -> None:
        self._files.pop(key, None)

    def file_of(self, key: Key) -> SourceFile:
        starts = (key[:size] for size in range(len(key), -1, -1))
        return next(self._files[start] for start in starts if start in self._files)

    def place_of(self, key: Key) -> str:
        return self.located(self.file_of(key), key, "").place

    def elsewhere(self, key: Key, beside: Key) -> str:
        """The place of a key, for an error about a key of another file."""
        return "" if self.file_of(key) == self.file_of(beside) else f" ({self.place_of(key)})"

    def add(self, key: Key, cause: str) -> None:
        self._found[key, cause] = None

    def add_located(self, errors: Iterable[FileError]) -> None:
        self._located |= dict.fromkeys(errors)

    def refuse(self, file: str, cause: str) -> None:
        self.add_located([FileError(file, None, "", cause)])

    def suggest(self, word: str, choices: Iterable[str]) -> str:
        count = len(self._found) + len(self._located)
        return did_you_mean(word, choices) if count < _MOST_SUGGESTIONS else ""

    def located(self, file: SourceFile, key: Key, cause: str) -> FileError:
        if file.line:
            cause = ": ".join(filter(None, (format_key(key[2:]), cause)))
            return FileError(file.name, file.line, format_key(("services", *key[1:2])), cause)
        if file not in self._places:
            lines = file.text.split("\n")
            self._places[file] = lines, locate_keys(lines)
        (lines, places), key = self._places[file], as_written(key)
        known = (key[:size] for size in range(len(key), 0, -1) if key[:size] in places)
        line = places.get(next(known, ()))
        source = lines[line - 1].strip() if line else ""
        return FileError(file.name, line, format_key(key), cause, source)

    def raise_any(self) -> None:
        found = (self.located(self.file_of(key), key, cause) for key, cause in self._found)
        if errors := [*self._located, *found]:
            raise ManifestError(sorted(errors, key=lambda error: (error.file, error.line or 0)))


def locate_keys(lines: list[str]) -> dict[Key, int]:
    """The line on which each table and key starts.

    tomli keeps no positions, so this has it parse one statement at a time.
    """
    places: dict[Key, int] = {}
    last_item: dict[Key, int] = {}
    table: Key = ()
    start = 0
    for end, line in enumerate(lines):
        if end > start and not re.search(r"[\]}]|'''|\"\"\"", line):
            continue  # a statement of several lines cannot end here
        try:
            value = tomli.loads("\n".join(lines[start : end + 1]))
        except tomli.TOMLDecodeError:
            if end - start > 500:
                break  # each try parses it all again
            continue
        is_header = lines[start].lstrip().startswith("[")
        key = () if is_header else table
        while isinstance(value, dict) and len(value) == 1:
            [(part, value)] = value.items()
            key += (part,)
            places.setdefault(key, start + 1)
            if is_header and isinstance(value, list):
                last_item[key] = last_item.get(key, -1) + 1
            if key in last_item:
                key += (last_item[key],)
                places.setdefault(key, start + 1)
        if is_header:
            table = key
        start = end + 1
    return places
