"""Reads a kind's file, be it one that revl ships or a user's own."""

import glob
import os
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from revl.manifest.kinds.schema import REQUIRED, KindTable
from revl.manifest.model import Kind, port_names
from revl.manifest.syntax.errors import ErrorList, Key
from revl.manifest.syntax.files import parse_toml, read_file, shown_path
from revl.manifest.syntax.validator import validate
from revl.manifest.syntax.values import KINDS_FOLDER
from revl.manifest.templates import expand

_FACTS = ("port", "username", "password", "database", "dir", "data", "bin")
LISTS = ("extensions", "buckets")
_FOR_COPIES = ("keep_original", "copier", "copy", "drop")
_PROBES = ("log", "tcp", "http")
_MERGED_TABLES = ("settings", "throwaway_settings", "client_env", "wrappers", "image")


class KindFile(NamedTuple):
    kind: Kind
    table: Mapping[str, Any]  # with the keys that only the manifest's checks need

    def words_for(self, settings: Mapping[str, str | bool]) -> dict[str, str]:
        return _worded(settings, self.table)

    def reserves(self, setting: str) -> bool:
        return folded(setting) in map(folded, self.table.get("reserved_settings", ()))


def folded(setting: str) -> str:
    """One spelling for the names that servers take as the same."""
    return setting.lower().replace("_", "-")


def path_of(use: str, folder: str) -> str:
    is_own = use.endswith(".toml")
    return os.path.normpath(os.path.join(folder, use)) if is_own else f"{KINDS_FOLDER}/{use}.toml"


def load_kind(path: str, on_read: Callable[[str], object] | None = None) -> KindFile:
    """`on_read` gets each file of a user's kind, before that is read. Raises ManifestError."""
    return _shipped(path) if os.path.dirname(path) == KINDS_FOLDER else _load(path, on_read)


@cache
def _shipped(path: str) -> KindFile:
    return _load(path, None)


def _load(path: str, on_read: Callable[[str], object] | None) -> KindFile:
    table = _read_table(path, (), on_read)
    fields = {word: table[word] for word in Kind._fields if word in table}
    for word in ("settings", "throwaway_settings"):
        if word in table:
            fields[word] = _worded(table[word], table)
    return KindFile(Kind(os.path.basename(path).removesuffix(".toml"), **fields), table)


def _read_table(
    path: str, heirs: tuple[str, ...], on_read: Callable[[str], object] | None
) -> dict[str, Any]:
    """Its keys over those of its base. `heirs` are the files that are based on this one."""
    if on_read:
        on_read(path)
    file, text, folder = shown_path(path), read_file(path), os.path.dirname(path)
    errors = ErrorList(file, text)
    table: dict[str, Any]
    table, invalid = validate(parse_toml(text, file), KindTable, errors)
    if "folders" in table:  # a project may keep the program beside the file
        folders = (os.path.join(glob.escape(folder), one) for one in table["folders"])
        table["folders"] = tuple(map(os.path.normpath, folders))
    if "wrappers" in table:
        table["wrappers"] = _wrappers_by_program(table["wrappers"], errors)
    if "based_on" in table:
        base, heirs = path_of(table["based_on"], folder), (*heirs, os.path.realpath(path))
        if os.path.realpath(base) in heirs:
            errors.add(("based_on",), "leads back to this file")
        elif not os.path.isfile(base):
            errors.add(("based_on",), f"there is no file {shown_path(base)}")
        errors.raise_any()
        table = _merged(_read_table(base, heirs, on_read), table)
    for word in REQUIRED:
        if not table.get(word) and not invalid & {(word,), ("based_on",)}:
            errors.add((), f"a kind needs `{word}`")
    if not invalid:
        _check(table, errors)
    errors.raise_any()
    return table


def _merged(base: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    table = {**base, **own}
    for word in _MERGED_TABLES:
        if word in base and word in own:
            table[word] = {**base[word], **own[word]}
    return table


def _wrappers_by_program(wrappers: Mapping[str, str], errors: ErrorList) -> dict[str, str]:
    scripts = {}
    for names, script in wrappers.items():
        for name in names.split():
            if not re.fullmatch(r"\w[\w.+-]*", name):
                errors.add(("wrappers", names), f"'{name}' is not the name of a program")
            scripts[name] = script
    return scripts


def _worded(settings: Mapping[str, str | bool], table: Mapping[str, Any]) -> dict[str, str]:
    yes, no = table.get("booleans", ("true", "false"))
    return {k: v if isinstance(v, str) else yes if v else no for k, v in settings.items()}


def _check(table: Mapping[str, Any], errors: ErrorList) -> None:
    ports = port_names(table.get("ports", ()))
    ready = table.get("ready", {})
    templates: dict[Key, tuple[str, list[str]]] = {
        ("url",): (table.get("url", ""), [*ports, "credentials", "login", *_FACTS[1:4]]),
        ("page",): (table.get("page", ""), ["host", *ports]),
        **{(word,): (table.get(word, ""), ["name"]) for word in ("copy", "drop")},
        ("setting",): (table.get("setting", ""), ["name", "value"]),
        **{("ready", word): (ready.get(word, ""), ports) for word in ("tcp", "http")},
    }
    for name, template in table.get("client_env", {}).items():
        templates["client_env", name] = template, [*ports, *_FACTS]
    for key, (template, known) in templates.items():
        try:
            expand(template, dict.fromkeys(known, "").get)
        except ValueError as error:
            errors.add(key, f"{error}; it can use {', '.join(dict.fromkeys(known))}")
    if not table.get("page", "http://").startswith(("http://", "https://")):
        errors.add(("page",), "expected a URL that starts with http:// or https://")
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
    if not set(table.get("lists", ())) <= set(LISTS):
        errors.add(("lists",), f"can only list {' and '.join(LISTS)}")
    if "image" in table:
        if "with" not in table["image"]:
            errors.add(("image",), "needs `with`, which may be empty")
        variants = (one for one in table["image"].get("variant", ()) if "ports" in one)
        for image in (table["image"], *variants):
            if not {"port"} <= set(image.get("ports", ())) <= set(ports):
                cause = f"needs `port`, and can only have {', '.join(ports)}"
                errors.add(("image", "ports"), cause)
    if given := [word for word in _FOR_COPIES if word in table]:
        for word in (*_FOR_COPIES, "url", "database"):
            if word not in table:
                errors.add((given[0],), f"has no effect without `{word}`")
    if "recover" in table and "lock_file" not in table:
        errors.add(("recover",), "has no effect without `lock_file`")
