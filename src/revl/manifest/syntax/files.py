"""Reads the files that people write, and parses TOML."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

import tomli

from revl.manifest.syntax.errors import SourceLine

MOST_BYTES = 8 * 1024 * 1024
# The parsers of YAML and INI are slow, and real files are a hundredth of this.
_MOST_SOURCE_CHARACTERS = 512 * 1024
MOST_NESTING = 32
TOO_DEEP = f"is nested deeper than the limit of {MOST_NESTING} levels"
CURLY_QUOTES = "\u2018\u2019\u201c\u201d\u201e"
# Integers that Python would spell in another way, and dates and times.
_RESPELLED = (
    r"(?m)=[ \t]*+(0[xob]\w+|\+[\d_]+|-0|-?\d+_[\d_]+|\d\d:[\d:.]+"
    r"|\d{4}-\d\d-\d\d(?:[Tt ]\d[\d:.Zz+-]+)?)(?=[ \t]*(?:[,}#]|$))"
)


class WrittenFloat(float):
    """A TOML float that remembers its spelling, so that `VERSION = 3.10` stays 3.10."""

    def __init__(self, text: str) -> None:
        self.text = text


class WrittenInt(int):
    """Likewise, so that `MODE = 0o755` stays 0o755."""

    text: str


class SourceValue(NamedTuple):
    """A value in another tool's file, as it was written: numbers and booleans are still text."""

    value: "str | list[SourceValue] | dict[str, SourceValue] | None"
    place: SourceLine
    is_plain: bool = False  # YAML without quotes, which may mean a number or a boolean
    tag: str = ""  # one of the format's own YAML tags


def shown_path(path: str) -> str:
    """The path as a user would type it from here."""
    try:
        here = os.getcwd()
    except FileNotFoundError:
        return path
    return path.removeprefix(here + os.sep)


def read_source(path: str) -> str:
    """Another tool's file."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise SourceLine(path).error("is not a regular file")
    text = read_file(path)
    if len(text) > _MOST_SOURCE_CHARACTERS:
        limit = f"{_MOST_SOURCE_CHARACTERS // 1024} KiB"
        raise SourceLine(path).error(f"is larger than the limit of {limit}")
    return text


def read_file(path: str) -> str:
    try:
        with open(path, "rb") as stream:
            return read_stream(stream, shown_path(path))
    except OSError as error:
        raise SourceLine(shown_path(path)).error(f"cannot be read: {error.strerror}") from None


def read_stream(stream: BinaryIO, file: str) -> str:
    data = stream.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise SourceLine(file).error(f"is larger than the limit of {MOST_BYTES // 2**20} MiB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        place = SourceLine(file, data.count(b"\n", 0, error.start) + 1)
        raise place.error("is not UTF-8 text; save it with the encoding UTF-8") from None
    if "\0" in text:
        raise SourceLine(file).error("is not UTF-8 text (it holds NUL bytes); save it as UTF-8")
    return io.StringIO(text, newline=None).read()


def matches_in(text: str, pattern: str, file: str) -> Iterator[tuple[re.Match[str], SourceLine]]:
    """Each match, with the line on which it starts."""
    line, counted = 1, 0
    for found in re.finditer(pattern, text):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        yield found, SourceLine(file, line)


def parse_toml(text: str, file: str) -> dict[str, Any]:
    too_deep = SourceLine(file).error(TOO_DEEP)
    try:
        document = tomli.loads(text, parse_float=WrittenFloat)
    except tomli.TOMLDecodeError as error:
        source = text.split("\n")[error.lineno - 1]
        cause = f"not valid TOML: {error.msg} (column {error.colno}){_syntax_hint(source, error)}"
        raise SourceLine(file, error.lineno).error(cause, source=source) from None
    except RecursionError:
        raise too_deep from None
    except ValueError as error:  # an integer of thousands of digits
        raise SourceLine(file).error(f"not valid TOML: {error}") from None
    level: list[Any] = [document]
    for _ in range(MOST_NESTING):
        items = (item for one in level for item in (one.values() if type(one) is dict else one))
        level = [item for item in items if isinstance(item, dict | list)]
    if level:
        raise too_deep
    _keep_spellings(document, text)
    return document


def _keep_spellings(document: dict[str, Any], text: str) -> None:
    """tomli tells only a float's spelling, so a second parse has a numbered float for each."""
    marks: dict[str, str] = {}
    marked = re.sub(_RESPELLED, lambda x: "=" + marks.setdefault(x[1], f"{len(marks)}.0"), text)
    spellings = list(marks)

    def restore(holder: Any, twin: Any) -> None:
        keys, twins = (holder, twin.values()) if type(twin) is dict else (range(len(twin)), twin)
        for key, mark in zip(keys, twins, strict=True):
            if isinstance(mark, dict | list):
                restore(holder[key], mark)
            elif isinstance(mark, float) and isinstance(holder[key], int):
                holder[key] = WrittenInt(holder[key])
                holder[key].text = spellings[int(mark)]
            elif isinstance(mark, float) and not isinstance(holder[key], float):
                holder[key] = spellings[int(mark)]

    if marks:
        # Only keys such as "a=0x1," and "a=0.0," could make the two differ in shape.
        with suppress(ValueError):
            restore(document, tomli.loads(marked))


def _syntax_hint(source: str, error: tomli.TOMLDecodeError) -> str:
    if any(quote in source for quote in CURLY_QUOTES):
        return "; the line has curly quotes, and TOML needs straight ones (\" or ')"
    culprit = source[error.colno - 1 : error.colno]
    if culprit and not culprit.isprintable():
        return f"; there is an invisible character, U+{ord(culprit):04X}, to delete or retype"
    if error.msg == "Invalid value":
        return '; text needs quotes, as in key = "text"'
    if error.msg.endswith("'\\n'") or error.msg.startswith(("Unterminated", "Expected \"'")):
        return "; a closing quote is missing"
    if "\\" in error.msg:
        return "; a backslash stays as it is only in 'single quotes'"
    return ""
