"""Env files in Compose's dialect, which differs from revl's own in comments, escapes and `$`."""

import re
from collections import ChainMap

from revl.manifest.compose.interpolation import Interpolator, Text
from revl.manifest.syntax.errors import SourceLine
from revl.manifest.syntax.files import matches_in, shown_path

_ENTRY = r"""(?x) (?P<comment>\#.*)
    | (?=\S)(?:export[ \t]+)?(?P<name>[\w.\[\]-]*)[^\S\n]*(?:\n | \Z | (?P<equals>[=:])[^\S\n]*+
        (?P<value>(?s:"(?P<double>(?:[^"\\]|\\.)*+)" | '(?P<single>(?:[^'\\]|\\.)*+)')
            | (?!["']).*)?)
    | \S"""
_ESCAPES = dict(zip('abfnrtv"\\', '\a\b\f\n\r\t\v"\\', strict=True)) | {"$": "$$"}


def read_env_file(
    path: str, outer: Interpolator, values: dict[str, Text], named_at: SourceLine | None = None
) -> None:
    """Adds to `values`. A reference means the outer variable, or else an earlier value."""
    scope = Interpolator(ChainMap(outer.variables, values), outer.inputs)
    for entry, place in matches_in(outer.inputs.read(path, named_at), _ENTRY, shown_path(path)):
        if entry["comment"]:
            continue
        outer.inputs.grow(place, values=1)
        if (name := entry["name"]) is None:
            raise place.error("not a NAME=value line")
        if not entry["equals"]:
            if inherited := outer.variables.get(name):
                values[name] = inherited
        elif entry["value"] is None:
            raise place.error("a quote is left open", name)
        elif name:
            values[name] = _meaning(entry, scope, place)


def read_raw_env_file(path: str, outer: Interpolator, values: dict[str, Text]) -> None:
    for number, line in enumerate(outer.inputs.read(path).split("\n"), 1):
        name, equals, value = line.lstrip().partition("=")
        if name.startswith("#") or not line.strip():
            continue
        if name.split() != [name]:
            raise SourceLine(shown_path(path), number).error("not a NAME=value line")
        if found := Text(value) if equals else outer.variables.get(name):
            values[name] = found


def _meaning(entry: re.Match[str], scope: Interpolator, place: SourceLine) -> Text:
    double_quoted, single_quoted = entry["double"], entry["single"]
    if single_quoted is not None:
        return Text(single_quoted.replace("\\'", "'"))
    if double_quoted is not None:
        return scope.expand(re.sub(r"\\(0[0-9]{0,3}|.)", _unescaped, double_quoted), place)
    return scope.expand(entry["value"].partition(" #")[0].rstrip(), place)


def _unescaped(escape: re.Match[str]) -> str:
    if re.fullmatch("0[0-3][0-7][0-7]", escape[1]):
        return chr(int(escape[1], 8))
    return _ESCAPES.get(escape[1], "\\" + escape[1].removeprefix("0"))
