"""One line for each variable that will not be what its definition seems to say.

They name variables and never show a value, which may be a secret.
"""

import re
from collections.abc import Mapping, Sequence

from revl.manifest.model import Manifest
from revl.manifest.syntax.env_file import Assignment
from revl.manifest.syntax.errors import Key, as_written, format_key
from revl.manifest.syntax.values import IDENTIFIER

_MOST_LINES = 20
_MALFORMED = "has a ${ that is neither ${NAME} nor ${NAME:-default}, and stays as written"
_DROPPED = (
    "is not a shell variable's name, so /bin/sh may drop it from a command written as text; "
    "rename it, or write the command as a list"
)


class Notices:
    def __init__(
        self,
        manifest: Manifest,
        assignments: Mapping[Key, Sequence[Assignment]],
        homes: Mapping[str, Key],
    ) -> None:
        self._lines: dict[str, None] = {}
        self._places: dict[tuple[str, str], str] = {}
        tables = {
            ("component", name): component.env
            for name, component in manifest.components.items()
            if any(isinstance(command, str) for command in component.commands)
        }
        with_shell: dict[Key, Mapping[str, str]] = {(): manifest.settings.env} if tables else {}
        with_shell.update(tables.items())
        for _, name in tables:
            if homes[name]:
                with_shell[homes[name]] = manifest.components[name].included_env
        for key, found in assignments.items():
            for one in found:
                self._places[one.name, one.template] = one.place
                if one.is_malformed:
                    self.add(one.name, one.template, _MALFORMED)
                if key in with_shell and not re.fullmatch(IDENTIFIER, one.name):
                    self.add(one.name, one.template, _DROPPED)
        for key, env in with_shell.items():
            for name in env:
                if not re.fullmatch(IDENTIFIER, name):
                    table = format_key(as_written((*key, "env")))
                    self._lines[f"{table}: {name} {_DROPPED}"] = None

    def add(self, name: str, template: str, remark: str) -> None:
        """Of the line of an env file that has this name and template."""
        self._lines[f"{self._places[name, template]}: {name} {remark}"] = None

    def lines(self) -> tuple[str, ...]:
        lines, more = tuple(self._lines), len(self._lines) - _MOST_LINES
        return (*lines[:_MOST_LINES], f"and {more} more like these") if more > 1 else lines
