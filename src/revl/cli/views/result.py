"""Tells how a change ended: what failed and why, what is left, and what to do next."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from revl.cli.views.text import Painter, counted, duration, listed, safe, say, table
from revl.client.reports.failure_text import FailureText
from revl.client.reports.text import shown_url
from revl.client.target import Target
from revl.decisions.staleness import Stale
from revl.protocol import (
    Boot,
    DataRequest,
    Delete,
    Emit,
    Release,
    Request,
    Restart,
    Restore,
    Result,
    Save,
    Start,
    Stop,
    Teardown,
)
from revl.state.journal.records import Owner

_MOST_PAGES = 12
_COST_OF_A_REDO = (
    "A restart or teardown of these also takes down what needs them, and runs each `down`, "
    "which may delete data."
)


def exit_code(result: Result, signal: int | None) -> int:
    if result.cancelled and signal:
        return 128 + signal
    return 2 if result.is_bad_usage else 0 if result.is_success else 1


def summary_of(request: Request, result: Result, target: Target) -> str:
    """For a change that went well."""
    took = f"in {duration(result.seconds)}"
    if isinstance(request, Emit):
        return f"{counted(len(request.steps.steps), 'step')} done {took}."
    if isinstance(request, Stop):
        again = target.command("start", *result.stopped)
        them = "it" if len(result.stopped) == 1 else "them"
        return safe(f"Stopped {listed(result.stopped)}; `{again}` starts {them} again.")
    if isinstance(request, Teardown | Release):
        count = counted(len(result.undone), "component")
        return f"{count} down {took}." if result.undone else "Nothing was left to take down."
    notes = [*stopped_lines(result.stopped, target), *stale_lines(result.stale, target)]
    if isinstance(request, DataRequest):
        summary = _summary_of_data(request, result, took, target)
    elif not isinstance(request, Start | Restart):
        summary = _summary_of_boot(result, took)
        if isinstance(request, Boot) and request.owner is not Owner.RUN:
            notes = [*page_lines(result.urls, target), *notes]
    elif result.started:
        verb = "Started" if isinstance(request, Start) else "Restarted"
        summary = f"{verb} {listed(result.started)} {took}."
    else:
        verb = "is" if len(result.unchanged) == 1 else "are"
        summary = f"Nothing to start: {listed(result.unchanged)} {verb} already up."
    return "\n".join(map(safe, [summary, *notes]))


def page_lines(urls: Mapping[str, str], target: Target) -> list[str]:
    rows = [(safe(name), shown_url(url)) for name, url in urls.items()]
    lines = table(rows[:_MOST_PAGES]) if rows else []
    if more := rows[_MOST_PAGES:]:
        lines.append(f"and {len(more)} more, which `{target.command('status')}` lists")
    return [f"  {line}" for line in lines]


def _summary_of_data(request: DataRequest, result: Result, took: str, target: Target) -> str:
    servers = listed(result.servers)
    if isinstance(request, Delete):
        return f"Deleted the snapshot '{request.snapshot}'."
    if isinstance(request, Save):
        return f"Saved the data of {servers} as '{result.snapshot}' {took}."
    text = f"Reset {servers} {took}."
    if isinstance(request, Restore):
        text = f"Restored {servers} from {request.source} {took}."
    elif not set(result.servers) <= set(result.started):
        text += " A server that is down gets its new data at the next boot."
    if result.snapshot:
        text += f" `{target.command('snapshot', 'restore', result.snapshot)}` undoes that."
    return text


def _summary_of_boot(result: Result, took: str) -> str:
    unchanged = len(result.unchanged) + len(result.recorded)
    if not (result.started or unchanged or result.undone or result.stopped):
        return (
            "Nothing to start: the manifest has no [component.NAME] table that starts by default."
        )
    names = listed(result.recorded)
    recorded = f" Recorded the new settings of {names}." if names else ""
    if not result.started:
        gone = f"; took down {listed(result.undone)}" if result.undone else ""
        already = f": {counted(unchanged, 'component')} already up" if unchanged else ""
        return f"Nothing to start{already}{gone}.{recorded}"
    text = f"{counted(len(result.started), 'component')} up {took}"
    text += f", {len(result.unchanged)} unchanged." if result.unchanged else "."
    ports = [f"{name}={port}" for name, port in result.ports.items()]
    return text + recorded + (f" Ports: {listed(ports)}" if ports else "")


def show_trouble(
    result: Result, target: Target, is_rolled_back: bool = True, is_boot: bool = False
) -> None:
    """Says nothing of a change that went well."""
    for line in FailureText(target, Painter(sys.stderr), is_rolled_back, is_boot).lines(result):
        say(line)


def show_what_follows(states: Mapping[str, str], request: Request, target: Target) -> None:
    """For the components that failed, and that no rollback has removed."""
    if names := [name for name, state in states.items() if state == "restarting"]:
        say(safe(f"  revl keeps restarting {listed(names)}, as its `restart` setting asks."))
    if names := [name for name, state in states.items() if state in ("failed", "down")]:
        again = target.command(*("boot",) if isinstance(request, Boot) else ("start", *names))
        say(safe(f"  Once the cause is fixed, run `{again}` to try {listed(names)} again."))


def result_document(result: Result) -> dict[str, Any]:
    return {
        "ok": result.is_success,
        "seconds": round(result.seconds, 4),
        "started": result.started,
        "unchanged": result.unchanged,
        "recorded": result.recorded,
        "reused": result.reused,
        "stopped": result.stopped,
        "stale": [one.name for one in result.stale],
        "skipped": result.skipped,
        "undone": result.undone,
        "killed": result.killed,
        "forgotten": result.forgotten,
        "failures": [failure._asdict() for failure in result.failures],
        "left": [leftover._asdict() for leftover in result.left],
        "unapproved": [down._asdict() for down in result.unapproved],
        "notes": result.notes,
        "snapshot": result.snapshot or None,
        "cancelled": result.cancelled or None,
        "error": result.error or None,
        "ports": result.ports,
        "urls": result.urls,
    }


def stopped_lines(names: Sequence[str], target: Target) -> list[str]:
    return [f"{name} is stopped; `{target.command('start', name)}` starts it." for name in names]


def stale_lines(stale: Sequence[Stale], target: Target) -> list[str]:
    """Those with one cause and one remedy share a line."""
    groups: dict[tuple[str, str], list[str]] = {}
    for one in stale:
        groups.setdefault((one.cause, one.remedy), []).append(one.name)
    lines = []
    for (cause, remedy), names in groups.items():
        command = target.command(remedy.split()[0], *names if remedy != "boot" else ())
        command += f" && {target.command('boot')}" if remedy == "teardown" else ""
        lines.append(f"Stale: {listed(names)} ({cause}). Run `{command}` to apply the change.")
    if any(not one.remedy.startswith("boot") for one in stale):
        lines.append(_COST_OF_A_REDO)
    return lines
