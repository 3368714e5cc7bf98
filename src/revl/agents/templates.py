"""Capabilities with a call's arguments in them, such as `orders/{order_id}`."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from datetime import date
from enum import Enum
from itertools import product
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

from revl.core.planner import Mode, Use, fold, parse_path

Segments = tuple[str, ...]
Compute = Callable[[Mapping[str, Any]], str | Iterable[str | os.PathLike[str]] | None]

_FIELD = re.compile(r"\{([^{}]*)\}")
_NAME = re.compile(r"[^\W\d][\w-]*(\.[^\W\d][\w-]*)*")
# A field without `:path` counts as a file path too, if its name or its value says that it is one.
_PATH_NAME = re.compile(
    r"(^|[_-]|(?<=[a-z])(?=[A-Z]))(?i:path|file|file[_-]?name|filepath|dir|directory|folder)s?$"
)
_PATH_VALUE = re.compile(r"(?!.*://)(/|~/|\.\.?/|.*/[^/]*\.\w+$)")


class FileUse(NamedTuple):
    """A use whose file path, between the segments `before` and `after`, is not yet resolved."""

    mode: Mode
    before: Segments
    file: str
    after: Segments = ()


class _Segment(NamedTuple):
    texts: list[str]  # before, between and after the fields
    fields: list[list[str]]  # each is a parameter, then the keys that lead into it
    is_path: bool = False


class Template:
    """Raises ValueError for one that is malformed."""

    def __init__(self, mode: Mode, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f"a capability is text, not {text!r}")
        # With its fields blanked out, it must be a sound capability.
        blank = _FIELD.sub("field", text)
        if "{" in blank or "}" in blank:
            raise ValueError(f"the capability '{text}' has a brace without its partner")
        try:
            size = len(parse_path(blank))
        except ValueError as error:
            raise ValueError(str(error).replace(f"'{blank}'", f"'{text}'")) from None
        written = [segment for segment in text.split("/") if segment not in ("", ".")]
        self._mode = mode
        self._segments = [_parse_segment(segment, text) for segment in written[:size]]
        self.parameters = [field[0] for segment in self._segments for field in segment.fields]
        self._path_place = next((n for n, one in enumerate(self._segments) if one.is_path), None)
        self.has_path = self._path_place is not None
        # Most templates are fixed text and then one `{name}` or `{name:path}`.
        self._start = tuple(segment.texts[0] for segment in self._segments[:-1])
        self._only_key = None
        if self._segments and self._segments[-1].texts == ["", ""] and len(self.parameters) == 1:
            [key, *deeper] = self._segments[-1].fields[0]
            self._only_key = None if deeper else key
        self._unmarked = [
            (place, field, bool(_PATH_NAME.search(field[-1])))
            for place, segment in enumerate(self._segments)
            for field in segment.fields
            if segment.texts == ["", ""] and not self.has_path
        ]

    def fill(self, arguments: Mapping[str, Any]) -> list[Use | FileUse]:
        if self._only_key and type(value := arguments.get(self._only_key)) is str:
            if self.has_path:
                return [FileUse(self._mode, self._start, value)]
            if "/" not in value and not self._unmarked[0][2]:
                return [Use(self._mode, (*self._start, fold(value)))]
        place = self._path_place
        if place is None:
            paths, cut = _expand(self._segments, arguments)
            uses = [Use(self._mode, path) for path in cut + paths]
            return [*uses, *self._unmarked_files(arguments)]
        befores, cut = _expand(self._segments[:place], arguments)
        afters, cut_afters = _expand(self._segments[place + 1 :], arguments)
        found: list[Use | FileUse] = []
        for value in _values(arguments, self._segments[place].fields[0]):
            if cut or not isinstance(value, str | bytes | os.PathLike):
                return [Use(self._mode, ())]  # any file, under any prefix
            for before, after in product(befores, afters + cut_afters):
                found.append(FileUse(self._mode, before, os.fsdecode(value), after))
        return found

    def _unmarked_files(self, arguments: Mapping[str, Any]) -> Iterator[FileUse]:
        for place, field, is_named_as_path in self._unmarked:
            for value in _values(arguments, field):
                if isinstance(value, os.PathLike) or (
                    isinstance(value, str) and (is_named_as_path or _PATH_VALUE.match(value))
                ):
                    for before in _expand(self._segments[:place], arguments)[0]:
                        yield FileUse(self._mode, before, os.fsdecode(value))


class Computed:
    """A function of the arguments, which gives the templates or file paths of one call."""

    parameters: Sequence[str] = ()

    def __init__(self, mode: Mode, compute: Compute) -> None:
        self._mode = mode
        self._compute = compute

    def fill(self, arguments: Mapping[str, Any]) -> list[Use | FileUse]:
        given = self._compute(arguments)
        if given is None:
            raise LookupError(f"the function for `{self._mode}` returned None")
        found: list[Use | FileUse] = []
        items = [given] if isinstance(given, str | os.PathLike) else given
        for one in items:
            if isinstance(one, os.PathLike):
                found.append(FileUse(self._mode, (), os.fsdecode(one)))
            else:
                found += Template(self._mode, one).fill(arguments)
        return found


def _parse_segment(segment: str, text: str) -> _Segment:
    pieces = _FIELD.split(segment)
    texts, names = pieces[::2], pieces[1::2]
    is_path = texts == ["", ""] and names[0].endswith(":path")
    if is_path:
        names = [names[0].removesuffix(":path")]
    if "{" in "".join(texts) or not all(map(_NAME.fullmatch, names)):
        raise ValueError(
            f"the capability '{text}' has a field that is neither {{name}}, {{name.key}} nor, "
            "as a whole segment, {name:path}"
        )
    return _Segment(list(map(fold, texts)), [name.split(".") for name in names], is_path)


def _expand(
    segments: Sequence[_Segment], arguments: Mapping[str, Any]
) -> tuple[list[Segments], list[Segments]]:
    """The whole paths, and those that were cut short so that they cover all beneath."""
    paths: list[Segments] = [()]
    cut: list[Segments] = []
    for texts, fields, is_path in segments:
        if is_path:  # a second file path has no folder that it is known to start from
            return [], cut + paths
        endings = _endings(texts, fields, arguments) if fields else texts
        if None in endings:
            cut += paths
        paths = [(*path, ending) for path in paths for ending in endings if ending is not None]
    return paths, cut


def _endings(
    texts: list[str], fields: list[list[str]], arguments: Mapping[str, Any]
) -> Sequence[str | None]:
    """Returns what one segment stands for. With None, the path ends before that segment."""
    endings: list[str | None] = []
    for values in product(*[_values(arguments, field) for field in fields]):
        text = texts[0]
        for place, value in enumerate(values, 1):
            if (shown := _as_text(value)) is None:
                endings.append(None)
                break
            text += shown + texts[place]
        else:
            endings.append(fold(text))
    return endings


def _values(value: Any, keys: Sequence[str]) -> list[Any]:
    """All that `keys` lead to, through dicts, attributes and lists. None is a missing value."""
    for place, key in enumerate(keys):
        if type(value) is dict or isinstance(value, Mapping):
            value = value.get(key)
        elif isinstance(value, list | tuple | Set) and key not in getattr(value, "_fields", ()):
            return [one for item in value for one in _values(item, keys[place:])] or [None]
        else:
            value = getattr(value, key, None)
    if type(value) is str or not isinstance(value, list | tuple | Set):
        return [value]
    # To many tools an empty list means all, as None does.
    return [one for item in value for one in _values(item, ())] or [None]


def _as_text(value: Any) -> str | None:
    """None where two values for one thing, such as a record and its update, read differently."""
    if type(value) is str:
        return value
    if isinstance(value, Enum):
        return _as_text(value.value)
    if isinstance(value, bytes):
        return os.fsdecode(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    is_plain = isinstance(value, str | int | float | UUID | PurePath) or type(value) is date
    return str(value) if is_plain else None
