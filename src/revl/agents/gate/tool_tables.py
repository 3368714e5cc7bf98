"""Declarations by the name of their tool: from dicts, decorated functions or a TOML file."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from revl.agents.declaration import (
    UNDECLARED,
    Declaration,
    declaration_of,
    name_of,
    parse_capabilities,
)
from revl.core.errors import UsageError, did_you_mean
from revl.core.planner.capability import MODES

Tools = Mapping[str, Any] | Iterable[Callable[..., Any]] | str | os.PathLike[str] | None

_KEYS = (*MODES, "approval", "optional")
_ONLY_FOR_EMIT = ("idempotent", "undo", "timeout", "thread")
_PATTERN_SIGNS = frozenset("*?[{|,")


class DeclarationError(UsageError, ValueError):
    """A table of tools is wrong. The message names the file, if any, and the key."""


def load_tools(tools: Tools) -> dict[str, Declaration]:
    if tools is None:
        return {}
    if isinstance(tools, str | os.PathLike):
        return _load_file(os.fspath(tools))
    if isinstance(tools, Mapping):
        return {name: _declaration(name, given, "") for name, given in tools.items()}
    if not isinstance(tools, Iterable):
        raise DeclarationError(
            f"tools are a dict, a list of functions or the path of a TOML file, not {tools!r}"
        )
    found: dict[str, Declaration] = {}
    for function in tools:
        name = getattr(function, "__name__", None)
        if name is None or not callable(function):
            raise DeclarationError(
                f"{name_of(function)} is no function with a name; give the tools as a dict by name"
            )
        if name in found:
            raise DeclarationError(f"two tools are named '{name}'; give them as a dict by name")
        own = declaration_of(function)
        # Its approval goes wherever the function does, so no name can miss it.
        found[name] = own._replace(optional=True) if own.approval else own
    return found


def _load_file(path: str) -> dict[str, Declaration]:
    import tomli

    try:
        with open(path, encoding="utf-8-sig") as file:
            document = tomli.loads(file.read())
    except OSError as error:
        raise DeclarationError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise DeclarationError(f"{path}: the file is not UTF-8") from None
    except tomli.TOMLDecodeError as error:
        raise DeclarationError(f"{path}: {error}") from None
    tables = document.pop("tools", {})
    if document or not isinstance(tables, dict):
        key = next(iter(document), "tools")
        raise DeclarationError(f"{path}: {key}: the file holds only [tools.NAME] tables")
    return {name: _declaration(name, table, f"{path}: ") for name, table in tables.items()}


def _declaration(name: object, given: object, source: str) -> Declaration:
    if not isinstance(name, str):
        raise DeclarationError(f"the name of a tool is text, not {name!r}")
    where = f"{source}tools.{name}"
    if name != "*" and _PATTERN_SIGNS.intersection(name):
        raise DeclarationError(
            f"{where}: a name is not a pattern or a list; give each tool an entry of its own, "
            'or use "*" for all tools that have none'
        )
    if isinstance(given, Declaration):
        return given
    if callable(given):
        return declaration_of(given)
    if not isinstance(given, Mapping):
        raise DeclarationError(f"{where}: expected a table of {', '.join(_KEYS)}, not {given!r}")
    templates = []
    for key, value in given.items():
        try:
            _check_key(key, value)
            if key in MODES:
                templates += parse_capabilities(key, value)
        except (TypeError, ValueError) as error:
            raise DeclarationError(f"{where}.{key}: {error}") from None
    is_declared = any(given.get(mode) is not None for mode in MODES)
    approval, optional = given.get("approval", False), given.get("optional", False)
    declared = templates if is_declared else None
    return UNDECLARED._replace(templates=declared, approval=approval, optional=optional)


def _check_key(key: object, value: object) -> None:
    if key in _ONLY_FOR_EMIT:
        raise ValueError(
            "a gate only orders calls, so this would do nothing; it is an option of @revl.emission"
        )
    if key not in _KEYS:
        hint = did_you_mean(str(key), _KEYS) or f"; the keys are {', '.join(_KEYS)}"
        raise ValueError(f"unknown key{hint}")
    if key not in MODES and not isinstance(value, bool):
        raise ValueError(f"expected true or false, not {value!r}")
