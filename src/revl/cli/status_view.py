"""A stack's state, for people and as JSON."""

import time
from typing import Any

from revl.cli.outcome import ways_to_settle
from revl.cli.target import Target
from revl.cli.text import Painter, duration, safe, table
from revl.control.status import Status
from revl.journal.debts import Debt
from revl.journal.records import Entry, State

STYLES = {"up": "green", "down": "dim", "failed": "red", "left": "red", "orphaned": "red"}


def status_document(status: Status, target: Target) -> dict[str, Any]:
    facts, entries = status.records.facts, status.records.entries
    names = dict.fromkeys([*facts.declared, *entries])
    components = {name: _component(status, entries.get(name)) for name in names}
    for name in components.keys() & facts.lost:
        components[name]["note"] = "it was taken down by a change that then failed"
    return {
        "state": status.state,
        "supervisor": status.supervisor,
        "manifest": target.location.manifest,
        "name": target.location.name,
        "id": target.location.id,
        "components": components,
    }


def _component(status: Status, entry: Entry | None) -> dict[str, Any]:
    if entry is None:
        idle: dict[str, Any] = {"pid": None, "uptime": None, "restarts": 0, "ports": {}, "note": ""}
        return {"state": "down", **idle, "owed": [], "in_doubt": []}
    state = "failed" if entry.state is State.CRASHED else entry.state.value
    if status.state == "orphaned" and entry.state is not State.LEFT:
        state = "orphaned"
    is_settled = status.supervisor is None or entry.state not in (State.STARTING, State.STOPPING)
    debts = {position: entry.debt(position) for position in sorted(entry.phases) if is_settled}
    fixed, label = status.records.contexts[entry.context].fixed, entry.component.step_label
    return {
        "state": state,
        "pid": status.pid_of(entry),
        "uptime": round(max(time.time() - entry.since, 0), 3) if state == "up" else None,
        "restarts": entry.restarts,
        "ports": {name: int(fixed[name]) for name in entry.component.ports},
        "note": entry.note,
        "owed": [label(position) for position, debt in debts.items() if debt is Debt.OWED],
        "in_doubt": [label(position) for position, debt in debts.items() if debt is Debt.IN_DOUBT],
    }


def status_lines(status: Status, target: Target, paint: Painter) -> list[str]:
    components = status_document(status, target)["components"]
    supervisor = f", supervisor {status.supervisor}" if status.supervisor else ""
    state = paint(status.state, STYLES.get(status.state, "yellow"))
    lines = [f"{safe(title_of(target))}: {state}{supervisor}"]
    if status.state != "down":
        rows = [
            tuple(
                paint(word, "dim")
                for word in ("NAME", "STATE", "PID", "UPTIME", "RESTARTS", "PORTS")
            )
        ]
        rows += [_row(name, item, paint) for name, item in components.items()]
        notes = [
            f"{name}: {safe(item['note'])}" for name, item in components.items() if item["note"]
        ]
        lines += ["", *table(rows), *([""] if notes else []), *notes]
    advice = _advice(status, target)
    return [*lines, "", *map(safe, advice)] if advice else lines


def title_of(target: Target) -> str:
    location = target.location
    return location.manifest + (f" (--name {location.name})" if location.name else "")


def _row(name: str, item: dict[str, Any], paint: Painter) -> tuple[str, ...]:
    return (
        name,
        paint(item["state"], STYLES.get(item["state"], "yellow")),
        str(item["pid"] or "-"),
        "-" if item["uptime"] is None else duration(item["uptime"]),
        str(item["restarts"]) if item["pid"] or item["restarts"] else "-",
        " ".join(f"{variable}={port}" for variable, port in item["ports"].items()),
    )


def _advice(status: Status, target: Target) -> list[str]:
    boot, teardown = target.command("boot"), target.command("teardown")
    states = {entry.state for entry in status.records.entries.values()}
    if status.state == "down":
        return [f"`{boot}` starts it."]
    if status.state == "orphaned":
        what = (
            "The host or container restarted"
            if status.has_host_restarted
            else "Its supervisor died"
        )
        return [f"{what}. `{teardown}` clears it up; `{boot}` does that and starts it again."]
    if status.state != "degraded":
        return []
    if State.LEFT in states:
        entries = status.records.entries.values()
        debts = {one.debt(n) for one in entries for n in one.phases if one.has_failed_to_undo(n)}
        return ways_to_settle(target, can_retry=debts != {Debt.IN_DOUBT})
    return [f"`{target.command('logs')}` shows why; `{boot}` starts what failed again."]
