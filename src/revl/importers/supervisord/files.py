"""supervisord's INI files as sections, and the `%(name)s` in their values."""

import configparser
import glob
import os
import re
import shlex
from collections.abc import Collection, Mapping
from types import MappingProxyType

from revl.importers.draft import Draft, Note
from revl.importers.references import (
    as_template,
    has_references,
    reference,
    referenced_names,
    shown,
)
from revl.importers.source import Section
from revl.manifest.syntax.errors import SourceLine
from revl.manifest.syntax.files import SourceValue, read_source

_EXPANSION = r"%(?:%|\((\w+)\)([-+ 0#]*\d{0,2}[sd]))?"
_MOST_BLANKS = 500


class IniSection(Section):
    names: Mapping[str, str | int] = MappingProxyType({})  # what `%(name)s` may be

    def expanded(self, key: str, default: str = "") -> str:
        text = self.text(key, default)
        here = os.path.abspath(os.path.dirname(self.place_of(key).file))
        names = {"here": here, "host_node_name": os.uname().nodename, **self.names}

        def value(found: re.Match[str]) -> str:
            name = found[1]
            if found[0] == "%%":
                return "%"
            if not name:
                raise self.error(key, "a % must start %(name)s, or be written %%")
            if name in names and (found[2].endswith("s") or isinstance(names[name], int)):
                return f"%{found[2]}" % names[name]
            if re.fullmatch(r"ENV_[A-Za-z_]\w*", name, re.ASCII) and found[2] == "s":
                return reference(f"${{{name[4:]}}}")
            raise self.error(key, f"supervisord cannot expand {found[0]}")

        is_path = key in ("directory", "files") or key.endswith("_logfile")
        local_names = ["host_node_name"] if is_path else ["host_node_name", "here"]
        for name in local_names:
            if f"%({name})" in text:
                self.note(key, f"%({name})s is written out, and fits only this machine")
        if key.endswith("_logfile") or self.label(key) == "[supervisord] environment":
            text = text.replace("%%%%", "%%")  # supervisord expands these twice
        return re.sub(_EXPANSION, value, text)

    def setting(self, key: str, default: str = "") -> str:
        text = self.expanded(key, default)
        if not has_references(text):
            return text
        if all(name in os.environ for name in referenced_names(text)):
            now = re.sub("\0..(\\w+).\0", lambda found: os.environ[found[1]], text)
            self.note(key, f"cannot follow {shown(text)}, and has its present value")
            return now
        self.note(key, f"cannot follow {shown(text)}, which is unset; has its default")
        return default

    def environment(self) -> dict[str, str]:
        # Without its braces a reference stays in one word, as its value would.
        lexer = shlex.shlex(_without_braces(self.expanded("environment")))
        lexer.wordchars += "/.+-():\0"
        try:
            words = list(lexer)
        except ValueError:
            raise self.error("environment", "a quote is left open") from None
        pairs = [words[start : start + 3] for start in range(0, len(words), 4)]
        if any(len(pair) < 3 or pair[1] != "=" for pair in pairs):
            cause = 'expected NAME="value",NAME="value", with quotes around any punctuation'
            raise self.error("environment", cause)
        return {name: _with_braces(value.strip("'\"")) for name, _, value in pairs}

    def templates(self, env: dict[str, str], outer: Collection[str] = ()) -> dict[str, str]:
        for name, value in env.items():
            for other in referenced_names(value):
                if other != name and other in env:
                    text = f"{name} now sees the {other} that is set here, not the one from outside"
                    self.note("environment", text)
        return {name: self.template("environment", value, outer) for name, value in env.items()}

    def template(self, key: str, text: str, known: Collection[str]) -> str:
        self.require(key, text, known)
        return as_template(text)

    def require(self, key: str, text: str, known: Collection[str]) -> None:
        for name in referenced_names(text):
            if name not in known and name not in os.environ:
                self.table.required.add(name)
                self.note(key, f"set {name} before you run revl, as for supervisord")


def _without_braces(text: str) -> str:
    return re.sub("\0\\$\\{(\\w+)\\}\0", "\0\\1\0", text)


def _with_braces(text: str) -> str:
    return re.sub("\0(\\w+)\0", "\0${\\1}\0", text)


def read_sections(path: str, draft: Draft) -> dict[str, SourceValue]:
    """Also reads the included files, which cannot include others."""
    sections: dict[str, SourceValue] = {}
    _read(path, sections, draft)
    if "include" not in sections:
        return sections
    include = IniSection(sections.pop("include"), "[include] ", draft.top)
    for pattern in include.setting("files").split():
        folder = glob.escape(os.path.dirname(path))
        found = sorted(filter(os.path.isfile, glob.glob(os.path.join(folder, pattern))))
        if not found:
            include.note("files", f"no file matches {pattern}")
        for file in map(os.path.relpath, found):
            if not any(os.path.samefile(file, known) for known in draft.sources):
                draft.sources.append(file)
                _read(file, sections, draft)
    include.note_unread()
    return sections


def _read(path: str, sections: dict[str, SourceValue], draft: Draft) -> None:
    text = read_source(path)
    # configparser's time grows with the square of such a run.
    if gap := re.search(rf"\S[^\S\n]{{{_MOST_BLANKS + 1}}}", text):
        place = SourceLine(path, text.count("\n", 0, gap.start()) + 1)
        raise place.error(f"has more than {_MOST_BLANKS} blanks in a row")
    parser = configparser.RawConfigParser(inline_comment_prefixes=(";", "#"), strict=False)
    try:
        parser.read_string(text)
    except configparser.MissingSectionHeaderError as error:
        raise SourceLine(path, error.lineno).error("not valid INI: expected a [section]") from None
    except configparser.ParsingError as error:
        cause = "not valid INI: expected key=value, a [section] or an indented continuation"
        raise SourceLine(path, error.errors[0][0]).error(cause) from None
    places = _locate(text, path, draft)
    for name in parser.sections():
        place = places.get((name, ""), SourceLine(path))
        earlier = sections.get(name, SourceValue(None, place))
        keys = dict(earlier.value) if isinstance(earlier.value, dict) else {}
        for key, value in parser.items(name):
            at = places.get((name, key)) or places.get(("DEFAULT", key), place)
            if key in keys:
                draft.top.notes.append(_replaced(keys[key].place, key, at))
            keys[key] = SourceValue(value, at)
        sections[name] = SourceValue(keys, earlier.place)


def _locate(text: str, path: str, draft: Draft) -> Mapping[tuple[str, str], SourceLine]:
    """The line of each section and key, which configparser does not keep."""
    places: dict[tuple[str, str], SourceLine] = {}
    section, key_indent = "", None
    for number, line in enumerate(text.split("\n"), 1):
        content, place = line.strip(), SourceLine(path, number)
        indent = len(line) - len(line.lstrip())
        if not content or content[0] in ";#" or (key_indent is not None and indent > key_indent):
            continue
        if header := re.match(r"\[([^]]+)\]", content):
            section, key_indent = header[1], None
            places.setdefault((section, ""), place)
            continue
        key, key_indent = re.split("[=:]", content)[0].strip().lower(), indent
        if (section, key) in places:
            draft.top.notes.append(_replaced(places[section, key], key, place))
        places[section, key] = place
    return places


def _replaced(place: SourceLine, key: str, by: SourceLine) -> Note:
    return Note(place, key, f"is replaced by {by}, as it was in supervisord")
