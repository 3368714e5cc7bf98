"""Reads a journal of format 1, which revl 0.1.0 wrote, as today's records."""

import json
import os
import sqlite3
from typing import Any

from revl.host.process.accounts import account_variables
from revl.manifest.model import Component, Settings, Step, decode_component
from revl.manifest.variables.environment import Caller, Context, Resolver
from revl.state.journal.records import (
    Actual,
    ComponentRecord,
    Facts,
    Owner,
    Phase,
    Records,
    ServiceRecord,
    State,
    StepRecord,
    Wanted,
)

TABLES = ("fact", "context", "component", "step")

# It had one state for a component and its service.
_STATES = {
    "starting": (State.STARTING, Wanted.FIRST_START, Actual.STARTING),
    "up": (State.UP, Wanted.UP, Actual.RUNNING),
    "restarting": (State.UP, Wanted.UP, Actual.WAITING),
    "crashed": (State.UP, Wanted.UP, Actual.DEAD),
    "failed": (State.FAILED, Wanted.DOWN, Actual.DEAD),
    "stopping": (State.STOPPING, Wanted.DOWN, Actual.STOPPING),
    "left": (State.LEFT, Wanted.DOWN, Actual.IDLE),
}
# It kept only the name of a component that a failed change had taken down.
_UNRECORDED = Step("echo 'its declaration was not recorded; run `revl boot`'; exit 1")


def read(database: sqlite3.Connection) -> Records:
    contexts, resolvers = {}, {}
    for number, text in database.execute("SELECT * FROM context"):
        value = json.loads(text)
        contexts[number] = Context(Settings(**value["settings"]), Caller(**value["caller"]))
        stack_id = value["fixed"].pop("REVL_STACK")
        ports = {name: int(port) for name, port in value["fixed"].items()}
        resolvers[number] = Resolver(stack_id, ports, account_variables)
    facts = {name: json.loads(value) for name, value in database.execute("SELECT * FROM fact")}
    lost, latest = facts.pop("lost", ()), contexts.get(facts.pop("context", 0))
    records = Records()
    records.facts = Facts(**facts, context=latest)
    steps: dict[int, dict[int, tuple[Phase, dict[str, str]]]] = {}
    for serial, position, phase, outputs in database.execute("SELECT * FROM step"):
        steps.setdefault(serial, {})[position] = Phase(phase), json.loads(outputs or "{}")
    # A component has a higher number than all that it needs, whose outputs are then known.
    end = 0
    for row in database.execute("SELECT * FROM component ORDER BY number"):
        record = _component(row, contexts[row[2]])
        phases = steps.pop(record.serial, {})
        record = _with_environments(record, phases, records, resolvers[row[2]])
        records.components[record.name] = record
        records.forget_offers(record.name)
        end = record.serial + 2 + 2 * len(record.declaration.steps)
    if steps:
        raise ValueError("a step has no component")
    for place, name in enumerate(lost):
        if latest and name not in records.components:
            declaration = Component(name, steps=(_UNRECORDED,))
            records.components[name] = ComponentRecord(
                end + 2 * place, declaration, latest, state=State.PENDING, steps={}
            )
    return records


def _component(row: tuple[Any, ...], context: Context) -> ComponentRecord:
    serial, text, _, is_emitted, word, is_kept, completed, since, pid, started, restarts, note = row
    declared = json.loads(text)
    declared.pop("fingerprint", None)
    declaration = decode_component(declared)
    state, wanted, actual = _STATES[word]
    service = ServiceRecord()
    if declaration.run and (pid or state is State.UP):
        why = note if state is State.UP else ""
        service = ServiceRecord(wanted, actual, since, why, pid, started, restarts=restarts)
    owner = Owner.BOOT if is_kept else Owner.RUN
    note = "" if state is State.UP else note
    progress = (owner, bool(is_emitted), state, completed, since, note)
    return ComponentRecord(serial, declaration, context, *progress, service=service)


def _with_environments(
    record: ComponentRecord,
    phases: dict[int, tuple[Phase, dict[str, str]]],
    records: Records,
    resolver: Resolver,
) -> ComponentRecord:
    """It stored what an environment is made from, and worked that out for each command."""
    component, context = record.declaration, record.context
    steps, own = {}, dict[str, str]()
    for position, (phase, outputs) in sorted(phases.items()):
        own = own | outputs
        inherited = records.inherited_by(component, own)
        environment = resolver.for_step(component, component.steps[position], context, inherited)
        serial, folder = record.serial + 2 + 2 * position, os.path.realpath(environment.cwd)
        steps[position] = StepRecord(serial, phase, environment, folder, outputs)
    service = record.service
    if service.pid:
        environment = resolver.for_service(component, context, records.inherited_by(component, own))
        service = service._replace(environment=environment)
    return record._replace(steps=steps, service=service)
