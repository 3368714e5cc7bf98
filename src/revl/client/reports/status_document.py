"""A stack's state as plain data, for `revl status --json` and `Stack.status`."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from revl.client.status import Status
from revl.client.target import Target
from revl.client.variables import pages_of
from revl.decisions.debts import Debt, debts_of
from revl.decisions.staleness import Stale
from revl.state.journal.records import ComponentRecord, State
from revl.state.lost_folders import lost_data


def status_document(
    status: Status, target: Target, stale: Sequence[Stale] = (), declared: Sequence[str] = ()
) -> dict[str, Any]:
    """`declared` names the components of a stack that has never been booted."""
    records, stale_names = status.records, {one.name for one in stale}
    names = dict.fromkeys([*(records.facts.declared or declared), *records.components])
    unshown = {k for k, one in records.components.items() if one.declaration.only_names_replicas}
    losses = {
        name: {"note": f"its data folder {folder} was deleted"}
        for name, folder in lost_data(records).items()
    }
    pages = pages_of(target, records)
    return {
        "state": status.state,
        "stale": bool(stale),
        "supervisor": status.supervisor,
        "manifest": target.location.manifest,
        "name": target.location.name,
        "id": target.location.id,
        "components": {
            name: _component(status, records.components.get(name))
            | {
                "stale": name in stale_names,
                "description": records.facts.descriptions.get(name, ""),
                "url": pages.get(name),
            }
            | losses.get(name, {})
            for name in names
            if name not in unshown
        },
    }


def server_title(server: Mapping[str, Any]) -> str:
    return f"{server['kind']} {server['version']}".strip()


def _server(record: ComponentRecord) -> dict[str, Any] | None:
    server, instance = record.declaration.server, record.instance
    if not (server and instance):
        return None
    about = {"kind": server.kind.name, "version": instance.version}
    return about | {"data": instance.data, "lasting": instance.is_lasting}


def _component(status: Status, record: ComponentRecord | None) -> dict[str, Any]:
    if record is None:
        idle = {"state": "down", "pid": None, "uptime": None, "restarts": 0}
        notes = {"ports": {}, "note": "", "watch_note": ""}
        return {**idle, **notes, "owed": [], "in_doubt": [], "server": None}
    state, component, service = status.state_of(record), record.declaration, record.service
    is_settled = status.supervisor is None or record.state not in (State.STARTING, State.STOPPING)
    debts = debts_of(record) if is_settled else {}
    ports, label = status.records.facts.ports, component.step_label
    since, note = service.since if component.run else record.since, record.note or service.note
    if record.state is State.PENDING and not status.is_busy:
        note = "it was taken down by a change that then failed"
    return {
        "state": state,
        "pid": status.pid_of(record),
        "uptime": round(max(time.time() - since, 0), 3) if state == "up" else None,
        "restarts": service.restarts,
        "ports": {name: ports[name] for name in component.ports if name in ports},
        "note": note,
        "watch_note": record.watch_note,
        "owed": [label(position) for position, debt in debts.items() if debt is Debt.OWED],
        "server": _server(record),
        "in_doubt": [label(position) for position, debt in debts.items() if debt is Debt.IN_DOUBT],
    }
