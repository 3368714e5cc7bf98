"""Turns `use` and `with` into the steps, the service and the variables of a component."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from revl.manifest.kinds.loader import LISTS, KindFile
from revl.manifest.model import SERVER_PRELUDE, Kind, Server
from revl.manifest.syntax.errors import ErrorList, Key
from revl.manifest.syntax.rules import PROBES
from revl.manifest.templates import expand

_STOP_TIMEOUT = 60.0  # a large database takes long to write out
IDENTITY = ("username", "password", "root_password", "database", "locale")


def prefix_of(name: str) -> str:
    """`db` has the variables DB_URL and DB_PORT."""
    return re.sub(r"^(?=\d)|[^A-Za-z0-9]", "_", name).upper()


def variables_of(kind: Kind) -> list[str]:
    """The ends of the names of those that it gives, apart from its ports."""
    has = {
        "URL": kind.url,
        "HOST": True,
        "USER": kind.username is not None,
        "PASSWORD": kind.has_password,
        "NAME": kind.database is not None,
    }
    return [name for name, is_there in has.items() if is_there]


def expanded(
    key: Key,
    table: Mapping[str, Any],
    file: KindFile,
    version: str,
    folder: str,
    errors: ErrorList,
    image_packages: Sequence[str] | None,
) -> dict[str, Any]:
    """The component's table, as if all of it had been written out. Its own keys win."""
    kind, options, prefix = file.kind, table.get("with", {}), prefix_of(str(key[-1]))
    _check_options((*key, "with"), options, file, errors)
    if version and not (kind.version or kind.packages):
        errors.add((*key, "use"), f"{kind.name} has no `version`, so none can be chosen")
    data = options.get("data", "")
    server = Server(
        kind,
        prefix,
        version,
        data=os.path.realpath(os.path.join(folder, data)) if data else "",
        is_throwaway=data is False,
        user=table.get("user", ""),
        identity={word: options[word] for word in IDENTITY if word in options},
        settings=file.words_for(options.get("settings", {})),
        inputs=options.get("inputs", ()),
        lists={word: " ".join(options[word]) for word in LISTS if options.get(word)},
        has_own_commands=any(word in table for word in ("run", "stop", "stop_signal")),
        packages=tuple(image_packages or ()),
        is_of_compose=image_packages is not None,
    )
    ports, exported = server.ports, () if server.is_of_compose else variables_of(kind)
    written = {word: value for word, value in table.items() if word not in ("user", "with")}
    return {
        "stop_signal": file.table.get("stop_signal", "TERM"),
        "stop_timeout": file.table.get("stop_timeout", _STOP_TIMEOUT),
        **written,
        "run": table.get("run") or SERVER_PRELUDE + kind.run,
        "ready": _probe(file.table["ready"], table.get("ready", {}), ports),
        "step": _steps_of(server, options),
        "ports": list((dict.fromkeys(ports.values(), 0) | dict(table.get("ports", ()))).items()),
        "server": server,
        "variables": {f"{prefix}_{end}": f"${{REVL_{prefix}_{end}}}" for end in exported},
    }


def _steps_of(server: Server, options: Mapping[str, Any]) -> list[dict[str, Any]]:
    outputs = tuple(f"REVL_{server.prefix}_{end}" for end in (*variables_of(server.kind), "BIN"))
    steps: list[dict[str, Any]] = [{"role": "prepare", "up": "", "outputs": outputs}]
    if "init" in options:
        steps.append({"role": "init", "up": options["init"]})
    if "setup" in options:
        steps.append({"role": "setup", "up": options["setup"], "inputs": server.inputs})
    return [step | {"name": step["role"]} for step in steps]


def _probe(own: Mapping[str, Any], given: Mapping[str, Any], ports: Mapping[str, str]) -> Any:
    """A table with only a `timeout` keeps the kind's probe."""
    if any(word in given for word in PROBES["ready"]):
        return given
    names = {name: f"${{{variable}}}" for name, variable in ports.items()}
    targets = {word: expand(own[word], names.get) for word in ("tcp", "http") if word in own}
    return {**own, **targets, **given}


def _check_options(key: Key, options: Mapping[str, Any], file: KindFile, errors: ErrorList) -> None:
    kind = file.kind
    lacks = {
        **{word: word not in kind.identity for word in ("username", "database", "locale")},
        "password": not kind.has_password,
        "root_password": not kind.has_root,
        "settings": not kind.setting,
        **{word: word not in kind.lists for word in LISTS},
    }
    for word in options:
        if lacks.get(word):
            errors.add((*key, word), f"has no effect, as {kind.name} has no {word}")
    for name in options.get("settings", ()):
        if file.reserves(name):
            errors.add((*key, "settings", name), "is set by revl, and cannot be changed")
