"""A stack's state, for people."""

from typing import Any

from revl.cli.views.result import stale_lines, stopped_lines
from revl.cli.views.text import Painter, duration, one_line_of, safe, table
from revl.client.reports.failure_text import ways_to_settle
from revl.client.reports.status_document import server_title, status_document
from revl.client.reports.text import shown_url, style_of
from revl.client.status import Status, find_stale
from revl.client.target import Target
from revl.decisions.debts import Debt, stuck_debts
from revl.state.journal.records import State
from revl.state.lost_folders import has_lost_its_folder, lost_data

_HEADINGS = ("NAME", "STATE", "PID", "UPTIME", "RESTARTS", "PORTS", "URL", "DESCRIPTION")
_WIDEST_CELL = 52  # which a worktree's URL usually fits


def status_lines(status: Status, target: Target, paint: Painter) -> list[str]:
    stale, problem = find_stale(target.location, status.records)
    components = status_document(status, target)["components"]
    supervisor = f", supervisor {status.supervisor}" if status.supervisor else ""
    state = paint(status.state, style_of(status.state))
    lines = [f"{safe(title_of(target))}: {state}{supervisor}"]
    if status.state != "down":
        rows = [_row(name, item, paint) for name, item in components.items()]
        columns = [
            (paint(heading, "dim"), *cells)
            for heading, *cells in zip(_HEADINGS, *rows, strict=False)
            if any(cells) or heading == "PORTS"
        ]
        rows = list(zip(*columns, strict=True))
        notes = [
            f"{name}: {safe(item['note'])}" for name, item in components.items() if item["note"]
        ]
        live = status.records.components.values()
        notes += [f"{one.name}: {safe(one.watch_note)}" for one in live if one.watch_note]
        lines += ["", *table(rows, _WIDEST_CELL), *([""] if notes else []), *notes]
    stopped = [name for name, item in components.items() if item["state"] == "stopped"]
    advice = [
        *stopped_lines(stopped, target),
        *stale_lines(stale, target),
        *_advice(status, target),
    ]
    advice += [f"Note: {problem}; `{target.command('plan')}` lists them."] if problem else []
    return [*lines, "", *map(safe, advice)] if advice else lines


def title_of(target: Target) -> str:
    location = target.location
    return location.source + (f" (--name {location.name})" if location.name else "")


def _row(name: str, item: dict[str, Any], paint: Painter) -> tuple[str, ...]:
    return (
        name,
        paint(item["state"], style_of(item["state"])),
        str(item["pid"] or "-"),
        "-" if item["uptime"] is None else duration(item["uptime"]),
        str(item["restarts"]) if item["pid"] or item["restarts"] else "-",
        " ".join(f"{variable}={port}" for variable, port in item["ports"].items()),
        shown_url(item["url"] or ""),
        one_line_of(_description(item)),
    )


def _description(item: dict[str, Any]) -> str:
    parts = [item["description"]]
    if server := item["server"]:
        parts.insert(0, server_title(server) + ("" if server["lasting"] else ", throwaway data"))
    return ": ".join(filter(None, parts))


def _advice(status: Status, target: Target) -> list[str]:
    boot, teardown = target.command("boot"), target.command("teardown")
    if status.state == "down":
        return [f"`{boot}` starts it."]
    if status.state == "orphaned" and status.has_host_restarted:
        return [
            f"The host or container restarted. "
            f"`{boot}` resumes the stack; `{teardown}` takes it down."
        ]
    if status.state == "orphaned":
        return [
            f"The stack's supervisor died. `{boot}` adopts the running processes; "
            f"`{teardown}` takes the stack down."
        ]
    if status.state == "up" and (unmet := status.records.unmet()):
        names, logs = ", ".join(unmet), target.command("logs")
        return [
            f"The last boot did not bring up {names}. `{logs}` shows why; `{boot}` tries again."
        ]
    if status.state != "degraded":
        return []
    if has_lost_its_folder(target.location, status.records):
        return [f"The manifest's folder was deleted. Run `{teardown} --force`, then `{boot}`."]
    if lost := lost_data(status.records):
        return [
            f"Run `{target.command('teardown', *lost)}`, then `{boot}`, to start with new data."
        ]
    records = status.records.components.values()
    stuck = {debt for record in records for debt in stuck_debts(record)}
    if any(record.state is State.LEFT for record in records):
        return ways_to_settle(target, status.to_settle, can_retry=stuck != {Debt.IN_DOUBT})
    if Debt.IN_DOUBT in stuck:
        forget = target.command("boot", "--forget")
        force = target.command("teardown", "--force", *status.to_settle)
        return [
            f"A step was cut off, so revl cannot tell whether its `down` is safe to run. "
            f"Undo the step by hand and run `{forget}`, or run `{force}`."
        ]
    return [f"`{target.command('logs')}` shows why; `{boot}` starts what is not up."]
