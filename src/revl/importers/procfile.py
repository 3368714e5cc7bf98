"""A Procfile, as honcho and foreman run it."""

import os
import re
import shlex
from contextlib import suppress

from revl.importers.draft import Draft, Table
from revl.importers.source import Section
from revl.manifest.kinds.expansion import prefix_of
from revl.manifest.syntax.env_file import Assignment, parse_env_file
from revl.manifest.syntax.errors import FileError, ManifestError, SourceLine
from revl.manifest.syntax.files import SourceValue, read_source
from revl.manifest.templates import literal

_NO_PROCESS = "expected `name: command`, with no indent, and letters, digits or _.- in the name"
_FIRST_PORT = 5000
_PORT_STEP = 100
_USES_PORT = r"\$\{?PORT\b"
_SETS_PORT = r"""(?<![\w-])PORT=(?!["']?\$\{?PORT\b)"""
_COMMENT = r"""('[^']*'|"(?:\\.|[^"\\])*"|\\.)|\s#.*"""
# These work where /bin/sh is bash, as on macOS, and not where it is dash.
_ONLY_IN_BASH = (
    r"(^|[;&|({]|\b(then|do|else)\s)\s*(source|pushd|popd|shopt|declare|\[\[)\s"
    r"|&>|\|&|<<<|[<>]\(|(^|[\s=])\$'|\$\{\w+(/|\^|,|:\d)"
)


def convert_procfile(path: str) -> Draft:
    commands = _parse(path)
    draft = Draft(path)
    draft.advice = (
        "Give each service `needs` and a `ready` probe, so that it waits for what it uses."
    )
    folder = os.path.relpath(os.path.dirname(path) or ".")
    options = _foreman_options(folder, draft.top)
    env_files = [_beside(folder, one.strip()) for one in options.text("env", ".env").split(",")]
    assigned = _add_env_files(draft, env_files)
    first_port, is_in_env_file = _first_port(draft, options, assigned, folder)
    options.note_unread()
    # A port is visible to all, so its name must not be one that the project sets.
    variables = {*assigned, *re.findall(r"\b(\w+)=", " ".join(x for x, _ in commands.values()))}
    for position, (name, (command, place)) in enumerate(commands.items()):
        table = Table(place)
        draft.add(name, table)
        if folder != ".":
            table.keys["cwd"] = literal(folder)
        code = re.sub(_COMMENT, r"\1", command)
        needs_bash = re.search(_ONLY_IN_BASH, code)
        is_task = name == "release"  # by convention, and it comes before the rest
        table.keys["up" if is_task else "run"] = ["bash", "-c", command] if needs_bash else command
        if "." in name:
            table.note(place, name, "foreman and honcho skip a name with a dot, but revl runs it")
        if is_task:
            table.note(place, name, "runs to its end before the others start")
        elif "release" in commands:
            table.keys["needs"] = ["release"]
        if (port := first_port + _PORT_STEP * position) > 65535:
            raise place.error(f"its PORT would be {port}, which is beyond 65535")
        listens = re.search(_USES_PORT, code) and not re.search(_SETS_PORT, code) and not is_task
        if listens and not is_in_env_file:
            variable = prefix_of(name) + "_PORT"
            while variable in variables:
                variable += "_"
            variables.add(variable)
            table.keys["ports"] = {variable: port}
            table.set_env({"PORT": f"${{{variable}}}"})
        elif position or not is_in_env_file:
            table.set_env({"PORT": str(port)})
        table.set_env(dict.fromkeys(("PS", "HONCHO_PROCESS_NAME"), f"{name}.1"))
        if listens and name == "web":
            table.keys["ready"] = {"tcp": "${PORT}"}
    return draft


def _parse(path: str) -> dict[str, tuple[str, SourceLine]]:
    commands: dict[str, tuple[str, SourceLine]] = {}
    errors = []
    for number, line in enumerate(map(str.rstrip, read_source(path).split("\n")), 1):
        if not line or line.lstrip().startswith("#"):
            continue
        match = re.fullmatch(r"([A-Za-z0-9_.-]+):\s*(\S.*)", line)
        if match and match[1] not in commands:
            commands[match[1]] = (match[2], SourceLine(path, number))
        else:
            cause = "an earlier line has this name" if match else _NO_PROCESS
            errors.append(FileError(path, number, "", cause, line))
    if errors:
        raise ManifestError(errors[:10])
    return commands


def _beside(folder: str, name: str) -> str:
    return os.path.normpath(os.path.join(folder, name))


def _foreman_options(folder: str, table: Table) -> Section:
    if not os.path.isfile(path := _beside(folder, ".foreman")):
        return Section(SourceValue(None, SourceLine(path)))
    from revl.manifest.syntax.yaml_file import parse_yaml

    return Section(parse_yaml(read_source(path), path), table=table)


def _add_env_files(draft: Draft, paths: list[str]) -> dict[str, Assignment]:
    """Returns what they assign."""
    draft.top.keys["env_file"] = [{"path": path, "optional": True} for path in paths]
    assigned: dict[str, Assignment] = {}
    for entry, path in zip(draft.top.keys["env_file"], paths, strict=True):
        if not os.path.isfile(path):
            continue
        text = read_source(path)
        lines = {line.name: line for line in parse_env_file(text, path, "foreman")}
        readings = {"foreman": {k: x.template for k, x in lines.items()}, "honcho": _honcho(text)}
        try:
            own = {line.name: line for line in parse_env_file(text, path)}
        except ManifestError:
            if readings["foreman"] != readings["honcho"]:
                raise
            own = {}
        # Nothing says which tool was used, and a third may read the lines that both skip.
        if readings["foreman"] != readings["honcho"] or own.keys() - lines.keys():
            lines = own
        elif own != lines:
            entry["format"] = "foreman"
        for name, line in lines.items():
            tools = [tool for tool in readings if readings[tool].get(name, "") != line.template]
            if tools:
                place = SourceLine(path, int(line.place.rpartition(":")[2]))
                remark = f"{' and '.join(tools)} read this line differently; check its value"
                draft.top.note(place, name, remark)
        draft.top.note(SourceLine(path), "", "your environment now wins over this file")
        assigned |= lines
    return assigned


def _honcho(text: str) -> dict[str, str]:
    """Each variable's template. honcho joins a line's shell words, and expands nothing."""
    templates = {}
    for line in text.splitlines():
        with suppress(ValueError):  # too few words, or an open quote
            name, equals, first, *rest = shlex.shlex(line, posix=True)
            if equals == "=" and re.match("[A-Za-z_]", name):
                value = "".join((first, *rest)).replace(r"\n", "\n").replace(r"\t", "\t")
                templates[name] = literal(value)
    return templates


def _first_port(
    draft: Draft, options: Section, assigned: dict[str, Assignment], folder: str
) -> tuple[int, bool]:
    """The first process's port, and whether an env file gives it."""
    if "port" in options:
        return options.number("port"), False
    if (line := assigned.get("PORT")) and line.value:
        if not re.fullmatch("[0-9]{1,5}", line.value):
            raise SourceLine(line.place).error(
                "expected a number, from which the ports count", "PORT"
            )
        return int(line.value), True
    # Rails starts foreman from this script.
    script = _beside(folder, "bin/dev")
    if os.path.isfile(script):
        with open(script, "rb") as stream:
            found = re.search(rb'(?m)^export PORT="?\$\{PORT:-(\d{1,5})\}', stream.read(2**16))
        if found:
            text = f"ports count from its PORT, {int(found[1])}; the rest of it is not carried over"
            draft.top.note(SourceLine(script), "", text)
            return int(found[1]), False
    return _FIRST_PORT, False
