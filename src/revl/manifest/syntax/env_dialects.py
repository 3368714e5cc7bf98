"""Env files as other tools read them, for the `format` that `revl init` writes."""

import re
from collections.abc import Iterator

from revl.manifest.syntax.errors import SourceLine
from revl.manifest.syntax.files import matches_in
from revl.manifest.templates import MOST_BYTES

Lines = Iterator[tuple[str, str, SourceLine]]  # each name, its final value and its line

_GO_BLANKS = " \t\v\f\x85\xa0"
# A quote after a backslash never closes a value, even if that backslash is escaped.
_GO_ENTRY = (
    rf"#.*|(?=\S)(?:export[{_GO_BLANKS}]+)?+([\w.{_GO_BLANKS}]*+)[=:][{_GO_BLANKS}]*+"
    r"""(?:(["'])((?s:.*?))(?<!\\)\2|(?!["'])(.*))|\S"""
)
_GO_REFERENCE = r"(\\)?\$\(?\{?([A-Z0-9_]*)\}?"
_MOST_EXPANDED = 64 * MOST_BYTES


def _godotenv(text: str, file: str) -> Lines:
    """Version 1.5.1. It expands names in capitals, with or without braces, from earlier lines."""
    values: dict[str, str] = {}
    room = _MOST_EXPANDED

    def expanded(reference: re.Match[str]) -> str:
        nonlocal room
        if reference[1] or not reference[2]:
            return reference[0].removeprefix("\\")
        value = values.get(reference[2], "")
        if (room := room - len(value)) < 0:
            limit = f"{_MOST_EXPANDED // 2**20} MiB"
            raise place.error(f"expands to more than the limit of {limit}")
        return value

    for entry, place in matches_in(text, _GO_ENTRY, file):
        if entry[0].startswith("#"):
            continue
        name, quote, quoted, plain = entry.groups("")
        if not (name := name.rstrip()):
            raise place.error("not a NAME=value line, or a quote is left open")
        if quote:
            value = quoted.strip(quote)
        else:  # the last ` #` starts the comment
            value = re.sub(rf"^(.*)[{_GO_BLANKS}]#.*", r"\1", plain).strip(_GO_BLANKS)
        if quote == '"':
            value = re.sub(r"\\.", lambda x: {r"\n": "\n", r"\r": "\r"}.get(x[0], x[0]), value)
            value = re.sub(r"\\([^$])", r"\1", value)
        values[name] = value if quote == "'" else re.sub(_GO_REFERENCE, expanded, value)
        yield name, values[name], place


def _foreman(text: str, file: str) -> Lines:
    """It expands nothing, knows no comment after a value, and skips what it cannot read."""
    for number, line in enumerate(text.split("\n"), 1):
        if entry := re.fullmatch(r"""(\w+)=(?:(["'])(.*)\2|(.*))""", line, re.ASCII):
            name, quote, quoted, plain = entry.groups()
            if quote == '"':
                quoted = re.sub(r"\\(.)", r"\1", quoted.replace(r"\n", "\n"))
            yield name, quoted if quote else plain, SourceLine(file, number)


READERS = {"godotenv": _godotenv, "foreman": _foreman}
