"""`${NAME}` and `${NAME:-default}` in a value."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

# The kernel refuses a longer variable, and the cap stops values that double and double.
MOST_BYTES = 128 * 1024
_MOST_NESTED_DEFAULTS = 16
_TOKEN = r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)(\}|:-))?|\}"
_NO_REFERENCE = r"(?<!\$)\$\{(?![A-Za-z_][A-Za-z0-9_]*(\}|:-))"

Lookup = Callable[[str], str | None]


class Undefined(ValueError):
    def __init__(self, name: str) -> None:
        super().__init__(f"${{{name}}} is not defined")
        self.name = name


class _Reference(NamedTuple):
    name: str
    default: "list[str | _Reference] | None"


@lru_cache(maxsize=1024)
def _parse(template: str) -> list[str | _Reference]:
    open_parts: list[list[str | _Reference]] = [[]]
    position = 0
    for token in re.finditer(_TOKEN, template):
        parts = open_parts[-1]
        parts.append(template[position : token.start()])
        position = token.end()
        if token[0] == "$${":
            parts.append("${")
        elif token[0] == "}" and len(open_parts) == 1:
            parts.append("}")
        elif token[0] == "}":
            open_parts.pop()
        elif token[2] == "}":
            parts.append(_Reference(token[1], None))
        elif token[2] and len(open_parts) <= _MOST_NESTED_DEFAULTS:
            open_parts.append([])
            parts.append(_Reference(token[1], open_parts[-1]))
        elif token[2]:
            raise ValueError(f"defaults nest deeper than the limit of {_MOST_NESTED_DEFAULTS}")
        else:
            raise ValueError("expected ${NAME} or ${NAME:-default}; write $${ for a literal ${")
    if len(open_parts) > 1:
        raise ValueError("a ${NAME:-default} lacks its closing }")
    return [*open_parts[0], template[position:]]


def names_in(template: str) -> list[str]:
    """The names that a template mentions."""
    try:
        parts = _parse(template) if "${" in template else []
    except ValueError:
        return []  # reported when it is expanded
    references = [part for part in parts if not isinstance(part, str)]
    for reference in references:
        references += [part for part in reference.default or () if not isinstance(part, str)]
    return [reference.name for reference in references]


def made_from(names: Iterable[str], assignments: Iterable[tuple[str, str]]) -> set[str]:
    """These variables, and all whose templates mention one of them, directly or not."""
    users: dict[str, list[str]] = {}
    for name, template in assignments:
        for other in names_in(template):
            users.setdefault(other, []).append(name)
    found = list(names)
    for name in found:
        found += users.pop(name, ())
    return set(found)


def literal(text: str) -> str:
    """The template that expands to this text."""
    return text.replace("${", "$${")


def repaired(text: str) -> str:
    """The text as a template in which each malformed `${` stands for itself."""
    template = re.sub(_NO_REFERENCE, "$${", text)
    try:
        _parse(template)
    except ValueError:
        return literal(text)
    return template


def size_of(text: str) -> int:
    """In bytes, as the kernel counts."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def expand(template: str, lookup: Lookup, if_undefined: Lookup = lambda _: None) -> str:
    return _fill(_parse(template), lookup, if_undefined) if "${" in template else template


def _fill(parts: list[str | _Reference], lookup: Lookup, if_undefined: Lookup) -> str:
    pieces, size = [], 0
    for part in parts:
        piece = part if isinstance(part, str) else _value_of(part, lookup, if_undefined)
        pieces.append(piece)
        size += size_of(piece)
        if size > MOST_BYTES:
            raise ValueError(f"expands to more than the limit of {MOST_BYTES // 1024} KiB")
    return "".join(pieces)


def _value_of(reference: _Reference, lookup: Lookup, if_undefined: Lookup) -> str:
    value = lookup(reference.name)
    if not value and reference.default is not None:
        return _fill(reference.default, lookup, if_undefined)
    if value is None and (value := if_undefined(reference.name)) is None:
        raise Undefined(reference.name)
    return value
