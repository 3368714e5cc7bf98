"""The NAME=value lines of an env file."""

import re
from typing import NamedTuple

from revl.manifest.syntax.errors import FileError, ManifestError
from revl.manifest.syntax.files import CURLY_QUOTES, matches_in
from revl.manifest.templates import literal, repaired

_BLANKS = r"[^\S\n]*+"
# A colon is part of the name only in a line like `Logging:Level=debug`.
_NAME = rf"""
    (?P<before_colon>[\w.-]++){_BLANKS}:(?![\w.:-]++{_BLANKS}=)
    | '(?P<quoted_name>[^'\n]++)'{_BLANKS}= | (?P<name>[^=\#\s'][^=\#\s]*+){_BLANKS}="""
# A backquote that nothing closes is ordinary text, as a password may start with one.
_VALUE = rf"""
    [^\S\n]++\#.* | {_BLANKS}(?:
        (?:"(?P<double>(?:\\[\s\S]|[^"\\])*+)" | '(?P<single>(?:\\[\s\S]|[^'\\])*+)'
            | `(?P<back>[^`]*+)`){_BLANKS}(?:\#.*)?$
        | (?!["'])(?P<plain>.*))"""
# A bare name leaves the variable to the caller.
_ENTRY = rf"""(?mx)^{_BLANKS}(?:export[^\S\n]++)?+
    (?:(?:{_NAME})(?:{_VALUE}) | [\w.-]*+{_BLANKS}(?:\#.*)?$ | (?P<bad>.+))"""
_ESCAPES = dict(zip("abfnrtv\"'\\", "\a\b\f\n\r\t\v\"'\\", strict=True))


class Assignment(NamedTuple):
    name: str
    value: str  # as written, without its quotes
    template: str
    place: str
    is_malformed: bool  # it has a `${` that is no reference

    @property
    def depends_on_quotes(self) -> bool:
        return "${" in self.value or self.value.startswith("#")


def parse_env_file(text: str, file: str, dialect: str = "") -> list[Assignment]:
    """`dialect` is a manifest's `format`, or empty for revl's own."""
    if dialect:
        from revl.manifest.syntax.env_dialects import READERS

        return [
            Assignment(name, value, literal(value), str(place), False)
            for name, value, place in READERS[dialect](text, file)
        ]
    assignments, errors = [], []
    for entry, place in matches_in(text, _ENTRY, file):
        name = entry["name"] or entry["quoted_name"] or entry["before_colon"] or ""
        if entry["bad"] or not name.isprintable() or "=" in name:
            errors.append(FileError(*place, "", "not a NAME=value line, or a quote is left open"))
        elif entry["plain"] and entry["plain"][0] in CURLY_QUOTES:
            cause = "the value has curly quotes; use straight ones, around them if they are meant"
            errors.append(FileError(*place, name, cause))
        elif name:
            value, meant = _meaning(entry)
            template = repaired(meant) if "${" in meant else meant
            assignments.append(Assignment(name, value, template, str(place), template != meant))
    if errors:
        raise ManifestError(errors)
    return assignments


def _meaning(entry: re.Match[str]) -> tuple[str, str]:
    """The value, and the template that it is meant as."""
    if entry["single"] or entry["back"]:
        value = entry["back"] or re.sub(r"\\([\\'])", r"\1", entry["single"])
        return value, literal(value)
    if written := entry["double"]:
        value = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), written)
    else:
        value = written = re.split(r"\s#", entry["plain"] or "", maxsplit=1)[0].rstrip()
    # A backslash makes `${` literal unless it is escaped itself, which only the file shows.
    runs = iter(re.findall(r"(?<!\\)(\\*+)\$\{", written))
    return value, re.sub(r"\\?\$\{", lambda x: "$${" if len(next(runs, "")) % 2 else x[0], value)
