"""The journal's tables, and records as their rows."""

import json
import sqlite3
from collections.abc import Iterator
from typing import Any

from revl.manifest.model import Settings, converted, decode_component, encode, without_defaults
from revl.manifest.variables.environment import Caller, Context, Environment
from revl.state.journal.records import (
    Actual,
    ComponentRecord,
    Facts,
    Instance,
    Owner,
    Phase,
    Records,
    ServiceRecord,
    State,
    StepRecord,
    Wanted,
)

FORMAT = 3  # which has the tables of format 2, with more fields and another form of server
# Values are JSON. A field at its default is left out, so those defaults are part of the format.
TABLES = (
    "CREATE TABLE fact (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    # Contexts and environments, which many rows share.
    "CREATE TABLE shared (id INTEGER PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE component "
    "(serial INTEGER PRIMARY KEY, declaration TEXT NOT NULL, value TEXT NOT NULL)",
    "CREATE TABLE step (component INTEGER, position INTEGER, value TEXT NOT NULL, "
    "PRIMARY KEY (component, position)) WITHOUT ROWID",
)
Statement = tuple[str, tuple[Any, ...]]
Shared = Context | Environment

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=dict).encode


class Edits:
    """Which rows differ from the records."""

    __slots__ = ("declarations", "facts", "names", "steps")

    def __init__(self) -> None:
        self.facts: set[str] = set()
        self.names: dict[int, str] = {}  # by serial
        self.declarations: set[int] = set()
        self.steps: set[tuple[int, int]] = set()

    @classmethod
    def of_all(cls, records: Records) -> "Edits":
        edits, everything = cls(), records.components.values()
        edits.facts = set(Facts._fields)
        edits.names = {one.serial: one.name for one in everything}
        edits.declarations = set(edits.names)
        edits.steps = {(one.serial, position) for one in everything for position in one.steps}
        return edits


class Rows:
    """Remembers which shared values the file has, by identity, and under which id."""

    def __init__(self) -> None:
        self._ids: dict[int, tuple[int, Shared]] = {}
        self._last_id = 0
        self._unsaved: list[Statement] = []

    def read(self, database: sqlite3.Connection) -> Records:
        """Raises ValueError, TypeError, LookupError or AttributeError for damaged rows."""
        shared: dict[int, Any] = {}
        for number, text in database.execute("SELECT * FROM shared ORDER BY id"):
            shared[number] = value = _read_shared(json.loads(text), shared)
            self._ids[id(value)], self._last_id = (number, value), number
        records = Records()
        facts = {name: json.loads(value) for name, value in database.execute("SELECT * FROM fact")}
        records.facts = Facts(**facts)._replace(context=shared.get(facts.get("context", 0)))
        by_serial, old_servers = {}, {}
        for serial, declaration, text in database.execute("SELECT * FROM component ORDER BY 1"):
            declared = json.loads(declaration)
            if isinstance(declared.get("server"), list):
                old_servers[declared["name"]] = declared.pop("server")
            record = _read_component(serial, declared, json.loads(text), shared)
            records.components[record.name] = record
            by_serial[serial] = record.declaration, record.steps
        for serial, position, text in database.execute("SELECT * FROM step"):
            component, steps = by_serial[serial]
            if position not in range(len(component.steps)):
                raise ValueError("a step has no declaration")
            kinds = {"phase": Phase, "phase_before": Phase, "environment": shared.__getitem__}
            steps[position] = StepRecord(**converted(json.loads(text), kinds))  # type: ignore[index]
        for name, server in old_servers.items():
            from revl.state.journal.format_2 import with_server

            records.components[name] = with_server(records.components[name], server)
        return records

    def statements(self, records: Records, edits: Edits) -> list[Statement]:
        """Call `saved` once they are committed."""
        own = list(self._statements(records, edits))
        return [*self._unsaved, *own]

    def saved(self) -> None:
        self._unsaved.clear()

    def drop_unused(self, records: Records) -> bool:
        """Whether the next statements erase any shared value."""
        used: list[Shared | None] = [records.facts.context]
        for record in records.components.values():
            used += [record.context, record.service.environment]
            used += [step.environment for step in record.steps.values()]
        used += [value.context for value in used if isinstance(value, Environment)]
        for unused in self._ids.keys() - set(map(id, used)):
            self._unsaved.append(("DELETE FROM shared WHERE id = ?", (self._ids.pop(unused)[0],)))
        return bool(self._unsaved)

    def _statements(self, records: Records, edits: Edits) -> Iterator[Statement]:
        for name in edits.facts:
            fact = getattr(records.facts, name)
            fact = self._id_of(fact) if isinstance(fact, Context) else fact
            yield "REPLACE INTO fact VALUES (?, ?)", (name, _to_json(fact))
        current = {}
        for serial, name in edits.names.items():
            record = records.components.get(name)
            if record is None or record.serial != serial:
                yield "DELETE FROM component WHERE serial = ?", (serial,)
                continue
            current[serial] = record.steps
            value = self._component(record)
            if serial in edits.declarations:
                declaration = _to_json(encode(record.declaration))
                yield "REPLACE INTO component VALUES (?, ?, ?)", (serial, declaration, value)
            else:
                yield "UPDATE component SET value = ? WHERE serial = ?", (value, serial)
        for serial, position in edits.steps:
            if step := current.get(serial, {}).get(position):
                value = _to_json(self._fields(step))
                yield "REPLACE INTO step VALUES (?, ?, ?)", (serial, position, value)
            else:
                yield "DELETE FROM step WHERE component = ? AND position = ?", (serial, position)

    def _component(self, record: ComponentRecord) -> str:
        fields = self._fields(record)
        del fields["serial"], fields["declaration"], fields["steps"]
        if "service" in fields:
            fields["service"] = self._fields(record.service)
        if record.instance:
            fields["instance"] = without_defaults(record.instance)
        return _to_json(fields)

    def _fields(self, record: ComponentRecord | ServiceRecord | StepRecord) -> dict[str, Any]:
        fields = without_defaults(record)
        name = "context" if isinstance(record, ComponentRecord) else "environment"
        if name in fields:
            fields[name] = self._id_of(fields[name])
        return fields

    def _id_of(self, value: Shared) -> int:
        if id(value) not in self._ids:
            text = _to_json(self._shared(value))  # first, so that its context has a lower id
            self._last_id += 1
            self._ids[id(value)] = self._last_id, value
            self._unsaved.append(("REPLACE INTO shared VALUES (?, ?)", (self._last_id, text)))
        return self._ids[id(value)][0]

    def _shared(self, value: Shared) -> dict[str, Any]:
        if isinstance(value, Context):
            return {"settings": encode(value.settings), "caller": value.caller._asdict()}
        # Only what differs from the caller's variables, with null for one that is unset.
        callers, own = value.context.caller.variables, value.variables
        variables = dict.fromkeys(callers.keys() - own.keys()) | dict(own.items() - callers.items())
        return value._asdict() | {"context": self._id_of(value.context), "variables": variables}


def _read_shared(value: dict[str, Any], shared: dict[int, Any]) -> Shared:
    if "settings" in value:
        return Context(Settings(**value["settings"]), Caller(**value["caller"]))
    context = shared[value["context"]]
    merged = {**context.caller.variables, **value["variables"]}
    variables = {name: text for name, text in merged.items() if text is not None}
    return Environment(**value)._replace(context=context, variables=variables)


def _read_component(
    serial: int, declaration: dict[str, Any], value: dict[str, Any], shared: dict[int, Any]
) -> ComponentRecord:
    def service(fields: dict[str, Any]) -> ServiceRecord:
        kinds = {"wanted": Wanted, "actual": Actual, "environment": shared.__getitem__}
        return ServiceRecord(**converted(fields, kinds))

    kinds = {"owner": Owner, "state": State, "context": shared.__getitem__, "service": service}
    value = converted(value, kinds | {"instance": lambda fields: Instance(**fields)})
    return ComponentRecord(serial, decode_component(declaration), **value, steps={})
