"""A manifest in the making, with a note for all that did not carry over."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from revl.importers.references import DOLLAR, preceded
from revl.manifest.syntax.errors import SourceLine

# The most that `max_restarts` and `retries` take.
ENDLESS = 10**6
MOST_COPIES = 1000
_MOST_COMPONENTS = 2000


class Note(NamedTuple):
    place: SourceLine
    subject: str
    text: str

    def __str__(self) -> str:
        return ": ".join(filter(None, (str(self.place), self.subject, self.text)))


def in_order(notes: Iterable[Note]) -> list[Note]:
    return sorted(dict.fromkeys(notes), key=lambda note: (note.place.file, note.place.line or 0))


class Table:
    """A component, or the top level."""

    def __init__(self, place: SourceLine) -> None:
        self.place = place
        self.keys: dict[str, Any] = {}
        self.notes: list[Note] = []
        self.required: set[str] = set()  # variables that a boot must be given

    def note(self, place: SourceLine, subject: str, text: str) -> None:
        self.notes.append(Note(place, subject, text))

    def set_env(self, templates: Mapping[str, str]) -> None:
        for name, template in templates.items():
            # A manifest takes PATH = "$PATH:bin" for a slip, but here it is the original's text.
            own = rf"(?<![^:])\$(?={re.escape(name)}(:|$))"
            self.keys.setdefault("env", {})[name] = kept = re.sub(own, DOLLAR, template)
            if kept != template:
                advice = f"${name} stays text, as it did; write ${{{name}}} to extend the variable"
                self.note(self.place, name, advice)

    def from_cwd(self, path: str) -> str:
        """A path from the manifest's folder, as this component must write it."""
        cwd = self.keys.get("cwd")
        if not cwd or path.startswith(("/", "${")):
            return path
        if os.path.isabs(cwd) or "${" in cwd:
            return os.path.join(os.getcwd(), path)
        return os.path.relpath(path, cwd)


class Draft:
    def __init__(self, path: str) -> None:
        self.top = Table(SourceLine(path))
        self.sources = [path]
        self.components: dict[str, Table] = {}
        self.advice = ""  # for the top of the file

    @property
    def tables(self) -> list[Table]:
        return [self.top, *self.components.values()]

    @property
    def notes(self) -> list[Note]:
        return in_order(note for table in self.tables for note in table.notes)

    def add(self, name: str, table: Table) -> None:
        if name in self.components:
            first = self.components[name].place
            raise table.place.error(f"'{name}' is declared twice; the first is at {first}")
        if len(self.components) >= _MOST_COMPONENTS:
            raise table.place.error(f"this makes more than {_MOST_COMPONENTS} components")
        self.components[name] = table

    def add_target(self, name: str, members: Iterable[str], place: SourceLine) -> None:
        """A name to boot several by. It starts nothing unasked."""
        target = Table(place)
        target.keys = {"autostart": False, "needs": list(members)}
        while name in self.components:
            name += "-all"
        self.add(name, target)

    def add_copies(self, name: str, copies: Mapping[str, Table], variable: str, value: str) -> bool:
        """Makes replicas of them, if they are services that differ in `variable` alone.

        `value` is a shell word that works that variable out from REVL_REPLICA.
        """

        def shared(copy: Table) -> dict[str, Any]:
            env = {key: one for key, one in copy.keys.get("env", {}).items() if key != variable}
            return copy.keys | {"env": env}

        first, *others = copies.values()
        if "run" not in first.keys or any(shared(other) != shared(first) for other in others):
            return False
        run = preceded(first.keys["run"], f"export {variable}={value}")
        first.keys = shared(first) | {"run": run, "replicas": len(copies)}
        self.add(name, first)
        return True
