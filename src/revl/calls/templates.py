"""Capabilities with a call's arguments in them, such as `orders/{order_id}`."""

import os
import re
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from datetime import date
from enum import Enum
from itertools import product
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

from revl.planner import Mode, Use, parse_path

Segments = tuple[str, ...]

_FIELD = re.compile(r"\{([^{}]*)\}")
# No literal segment can be this, so it keeps what is outside the root apart from what is inside.
_OUTSIDE = ".."


class _Segment(NamedTuple):
    pieces: list[str]  # text, then a parameter's name and text in turn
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
        self.parameters = [name for segment in self._segments for name in segment.pieces[1::2]]
        self.has_path = any(segment.is_path for segment in self._segments)

    def fill(self, arguments: Mapping[str, Any], root: str) -> list[Use]:
        paths: list[Segments] = [()]
        cut: list[Segments] = []
        for pieces, is_path in self._segments:
            if len(pieces) == 1:
                paths = [(*path, pieces[0]) for path in paths]
                continue
            endings = list(_endings(pieces, is_path, arguments, root))
            if None in endings:
                cut += paths
            paths = [path + ending for path in paths for ending in endings if ending is not None]
        return [Use(self._mode, path) for path in (*cut, *paths)]


def _parse_segment(segment: str, text: str) -> _Segment:
    pieces = _FIELD.split(segment)
    if len(pieces) == 3 and pieces[1].endswith(":path") and not (pieces[0] or pieces[2]):
        return _Segment(["", pieces[1].removesuffix(":path"), ""], is_path=True)
    if "{" in "".join(pieces[::2]) or not all(name.isidentifier() for name in pieces[1::2]):
        raise ValueError(
            f"the capability '{text}' has a field that is neither {{name}} nor, as a whole "
            "segment, {name:path}"
        )
    pieces[::2] = [piece.casefold() for piece in pieces[::2]]
    return _Segment(pieces)


def _endings(
    pieces: list[str], is_path: bool, arguments: Mapping[str, Any], root: str
) -> Iterator[Segments | None]:
    """What one segment stands for. None cuts the path, so that it covers all beneath."""
    for values in product(*(_items(arguments.get(name)) for name in pieces[1::2])):
        if is_path:
            yield from [None] if values[0] is None else _file_paths(values[0], root)
            continue
        text = pieces[0]
        for value, following in zip(values, pieces[2::2], strict=True):
            if (shown := _as_text(value)) is None:
                yield None
                break
            text += shown.casefold() + following
        else:
            yield (text,)


def _items(value: Any) -> list[Any]:
    if type(value) is str or not isinstance(value, list | tuple | Set):
        return [value]
    return [item for element in value for item in _items(element)]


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


def _file_paths(value: Any, root: str) -> list[Segments | None]:
    """A link counts both as itself and as what it points to."""
    path = os.path.join(root, os.fsdecode(value))
    folder, name = os.path.split(path)
    itself = os.path.normpath(os.path.join(os.path.realpath(folder), name))
    spellings = dict.fromkeys((os.path.realpath(path), itself, os.path.normpath(path)))
    found = [_from_root(PurePath(spelling).parts, PurePath(root).parts) for spelling in spellings]
    with suppress(OSError):
        if (seen := os.stat(path)).st_nlink > 1 and not os.path.isdir(path):
            found.append((_OUTSIDE, f"inode {seen.st_dev}:{seen.st_ino}"))
    return found


def _from_root(parts: Segments, root: Segments) -> Segments | None:
    if parts == root[: len(parts)]:
        return None  # the root, or a folder that holds it
    inside = parts[len(root) :] if parts[: len(root)] == root else (_OUTSIDE, *parts)
    return tuple(part.casefold() for part in inside)
