"""Env files in Compose's dialect, which differs from revl's own in comments, escapes and `$`."""

import re
from collections import ChainMap

from revl.manifest.compose.interpolation import Interpolator, Text
from revl.manifest.syntax.errors import SourceLine
from revl.manifest.syntax.files import shown_path

_GAP = re.compile(r"(?:\s+|#.*)*+")
_NAME = re.compile(r"(?:export[ \t]+)?([\w.\[\]-]*)[^\S\n]*(?:([=:])[^\S\n]*|\n|\Z)")
_VALUE = re.compile(r"""(?s:"((?:[^"\\]|\\.)*+)"|'((?:[^'\\]|\\.)*+)')|(?!["']).*""")
_ESCAPES = dict(zip('abfnrtv"\\', '\a\b\f\n\r\t\v"\\', strict=True)) | {"$": "$$"}


def read_env_file(
    path: str, outer: Interpolator, values: dict[str, Text], named_at: SourceLine | None = None
) -> None:
    """Adds to `values`. A reference means the outer variable, or else an earlier value."""
    text, file = outer.inputs.read(path, named_at), shown_path(path)
    scope = Interpolator(ChainMap(outer.variables, values), outer.inputs)
    line, counted, position = 1, 0, 0
    while (gap := _GAP.match(text, position)) and gap.end() < len(text):
        line += text.count("\n", counted, gap.end())
        place, counted = SourceLine(file, line), gap.end()
        outer.inputs.grow(place, values=1)
        name = _NAME.match(text, gap.end())
        if not name:
            raise place.error("not a NAME=value line")
        if not name[2]:
            if inherited := outer.variables.get(name[1]):
                values[name[1]] = inherited
            position = name.end()
            continue
        value = _VALUE.match(text, name.end())
        if not value:
            raise place.error("a quote is left open", name[1])
        if name[1]:
            values[name[1]] = _meaning(value, scope, place)
        position = value.end()


def read_raw_env_file(path: str, outer: Interpolator, values: dict[str, Text]) -> None:
    for number, line in enumerate(outer.inputs.read(path).split("\n"), 1):
        name, equals, value = line.lstrip().partition("=")
        if name.startswith("#") or not line.strip():
            continue
        if name.split() != [name]:
            raise SourceLine(shown_path(path), number).error("not a NAME=value line")
        if found := Text(value) if equals else outer.variables.get(name):
            values[name] = found


def _meaning(value: re.Match[str], scope: Interpolator, place: SourceLine) -> Text:
    double_quoted, single_quoted = value.groups()
    if single_quoted is not None:
        return Text(single_quoted.replace("\\'", "'"))
    if double_quoted is not None:
        return scope.expand(re.sub(r"\\(0[0-9]{0,3}|.)", _unescaped, double_quoted), place)
    return scope.expand(value[0].partition(" #")[0].rstrip(), place)


def _unescaped(escape: re.Match[str]) -> str:
    if re.fullmatch("0[0-3][0-7][0-7]", escape[1]):
        return chr(int(escape[1], 8))
    return _ESCAPES.get(escape[1], "\\" + escape[1].removeprefix("0"))
