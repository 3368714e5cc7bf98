"""The NAME=value lines of an env file."""

import io
import re
from typing import NamedTuple

from revl.manifest.syntax.errors import FileError, ManifestError
from revl.manifest.syntax.files import CURLY_QUOTES
from revl.manifest.templates import literal, repaired


class Assignment(NamedTuple):
    name: str
    value: str  # as written, without its quotes
    template: str
    place: str
    is_malformed: bool  # it has a `${` that is no reference

    @property
    def depends_on_quotes(self) -> bool:
        return "${" in self.value or self.value.startswith("#")


def _with_escapes(value: str, written: str) -> str:
    """A backslash makes `${` literal unless it is escaped itself, which only the file shows."""
    runs = iter(re.findall(r"(\\*)\$\{", written.partition("=")[2]))
    return re.sub(r"\\?\$\{", lambda seen: "$${" if len(next(runs, "")) % 2 else seen[0], value)


def parse_env_file(text: str, file: str) -> list[Assignment]:
    # `dotenv_values` only warns of a bad line, where the parser beneath it reports one.
    from dotenv.parser import parse_stream

    assignments = []
    errors = []
    for key, value, original, is_bad in parse_stream(io.StringIO(text)):
        written = original.string.lstrip()
        line = original.line + original.string.count("\n", 0, -len(written) or None)
        opening = written.partition("=")[2].lstrip()[:1]
        if is_bad or (key and not (key.isprintable() and "=" not in key)):
            errors.append(
                FileError(file, line, "", "not a NAME=value line, or a quote is left open")
            )
        elif key and value and opening in CURLY_QUOTES:
            cause = "the value has curly quotes; use straight ones, around them if they are meant"
            errors.append(FileError(file, line, key, cause))
        elif key and value is not None:  # a bare name leaves the variable to the caller
            meant = literal(value) if opening == "'" else _with_escapes(value, written)
            template = repaired(meant) if "${" in meant else meant
            assignments.append(
                Assignment(key, value, template, f"{file}:{line}", template != meant)
            )
    if errors:
        raise ManifestError(errors)
    return assignments
