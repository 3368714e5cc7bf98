"""Reads a kind's file, be it one that revl ships or a user's own."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from revl.manifest.kinds.schema import REQUIRED, KindTable
from revl.manifest.model import Kind
from revl.manifest.syntax.errors import ErrorList, Key
from revl.manifest.syntax.files import parse_toml, read_file, shown_path
from revl.manifest.syntax.validator import validate
from revl.manifest.syntax.values import KINDS_FOLDER
from revl.manifest.templates import expand

_FACTS = ("port", "username", "password", "database", "dir", "data", "bin")
_PROBES = ("log", "tcp", "http")


class KindFile(NamedTuple):
    kind: Kind
    table: Mapping[str, Any]  # with the keys that only the manifest's checks need

    def words_for(self, settings: Mapping[str, str | bool]) -> dict[str, str]:
        return _worded(settings, self.table)


def path_of(use: str, folder: str) -> str:
    is_own = use.endswith(".toml")
    return os.path.normpath(os.path.join(folder, use)) if is_own else f"{KINDS_FOLDER}/{use}.toml"


def load_kind(path: str) -> KindFile:
    """Raises ManifestError."""
    file, text = shown_path(path), read_file(path)
    errors = ErrorList(file, text)
    table, invalid = validate(parse_toml(text, file), KindTable, errors)
    for word in REQUIRED:
        if not table.get(word) and (word,) not in invalid:
            errors.add((), f"a kind needs `{word}`")
    if not invalid:
        _check(table, errors)
    errors.raise_any()
    fields = {word: table[word] for word in Kind._fields if word in table}
    for word in ("settings", "throwaway_settings"):
        if word in table:
            fields[word] = _worded(table[word], table)
    if "folders" in table:  # a project may keep the program beside the file
        folders = (os.path.join(os.path.dirname(path), one) for one in table["folders"])
        fields["folders"] = tuple(map(os.path.normpath, folders))
    return KindFile(Kind(os.path.basename(path).removesuffix(".toml"), **fields), table)


def _worded(settings: Mapping[str, str | bool], table: Mapping[str, Any]) -> dict[str, str]:
    yes, no = table.get("booleans", ("true", "false"))
    return {k: v if isinstance(v, str) else yes if v else no for k, v in settings.items()}


def _check(table: Mapping[str, Any], errors: ErrorList) -> None:
    ports = ["port", *(f"{name.lower()}_port" for name in table.get("ports", ()))]
    ready = table.get("ready", {})
    templates: dict[Key, tuple[str, list[str]]] = {
        ("url",): (table.get("url", ""), [*ports, "credentials", *_FACTS[1:4]]),
        ("setting",): (table.get("setting", ""), ["name", "value"]),
        **{("ready", word): (ready.get(word, ""), ports) for word in ("tcp", "http")},
        **{
            ("client_env", k): (v, [*ports, *_FACTS])
            for k, v in table.get("client_env", {}).items()
        },
    }
    for key, (template, known) in templates.items():
        try:
            expand(template, dict.fromkeys(known, "").get)
        except ValueError as error:
            errors.add(key, f"{error}; it can use {', '.join(dict.fromkeys(known))}")
    probes = ready.keys() - {"timeout", "status"}
    if ready and (len(probes) != 1 or not probes <= {*_PROBES}):
        errors.add(("ready",), f"needs exactly one of {', '.join(_PROBES)}")
    if len(table.get("booleans", "ab")) != 2:
        errors.add(("booleans",), 'expected two words, as in ["on", "off"]')
    if not set(table.get("fixed", ())) <= {"username", "password", "database"}:
        errors.add(("fixed",), "can only list username, password and database")
    for word in ("settings", "throwaway_settings", "booleans", "reserved_settings"):
        if word in table and "setting" not in table:
            errors.add((word,), "has no effect without `setting`")
    if "recover" in table and "lock_file" not in table:
        errors.add(("recover",), "has no effect without `lock_file`")
    for name in table.get("wrappers", ()):
        if not re.fullmatch(r"\w[\w.+-]*", name):
            errors.add(("wrappers", name), "is not the name of a program")
