"""Turns a Procfile into the text of a manifest."""

import json
import re

from revl.manifest.errors import FileError, ManifestError, format_key
from revl.manifest.files import read_file

_HEADER = """\
# Converted from {path}. Give each service its `needs` and a `ready` probe, so that it starts
# only once what it uses is up. `revl plan` checks this file.

env_file = {{ path = ".env", optional = true }}
"""


def convert_procfile(path: str) -> str:
    commands = _parse(path)
    tables = [_HEADER.format(path=path)]
    ports: set[str] = set()
    for name, command in commands.items():
        lines = [f"[{format_key(('component', name))}]"]
        if name == "release":  # by convention a task, which comes before the rest
            tables.append("\n".join([*lines, f"up = {_quoted(command)}", ""]))
            continue
        lines += ['needs = ["release"]'] * ("release" in commands)
        uses_port = re.search(r"\$\{?PORT\b", command)
        if uses_port or name == "web":
            port = re.sub(r"^(?=\d)|[.-]", "_", name).upper() + "_PORT"
            while port in ports:
                port += "_"
            ports.add(port)
            lines += [f'ports = ["{port}"]', f'env = {{ PORT = "${{{port}}}" }}']
            lines += [f'ready = {{ tcp = "${{{port}}}" }}'] if uses_port and name == "web" else []
        tables.append("\n".join([*lines, f"run = {_quoted(command)}", ""]))
    return "\n".join(tables)


def _parse(path: str) -> dict[str, str]:
    commands: dict[str, str] = {}
    errors = []
    for number, line in enumerate(map(str.strip, read_file(path).split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        match = re.fullmatch(r"([A-Za-z0-9_.-]+)\s*:\s*(\S.*)", line)
        if match and match[1] not in commands:
            commands[match[1]] = match[2]
        else:
            cause = "an earlier line has this name" if match else "expected `name: command`"
            errors.append(FileError(path, number, "", cause, line))
    if errors or not commands:
        raise ManifestError(errors or [FileError(path, None, "", "names no process")])
    return commands


def _quoted(text: str) -> str:
    if text.isprintable() and "'" not in text:
        return f"'{text}'"
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
