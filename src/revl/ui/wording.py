"""The screen's sentences: its header, notices, details, questions and help."""

import os
import time
from collections import Counter
from collections.abc import Sequence

from rich.text import Text

from revl.client import data
from revl.client.reports.text import counted, listed, one_line_of, safe, style_of
from revl.client.target import Target
from revl.decisions.actions import Action, downs_in
from revl.host.output.lines import visible
from revl.servers.data_home import name_in
from revl.servers.snapshots import SAVED, Snapshot
from revl.ui.changes import orders_for_one, title_of
from revl.ui.overview import Overview, Row
from revl.ui.pane import button


def header(target: Target, overview: Overview, under_way: Sequence[str], done: str) -> Text:
    location = target.location
    folder = os.path.basename(os.path.dirname(location.manifest))
    title = Text(one_line_of(f"{folder} {location.name}"), "bold")
    title.truncate(24, overflow="ellipsis")
    states = Counter(row.state for row in overview.rows if overview.state != "down")
    parts = [
        Text("revl", "bold cyan"),
        title,
        Text(overview.state, f"bold {style_of(overview.state)}"),
        Text(", ".join(f"{count} {state}" for state, count in states.items()), "dim"),
        Text(f"running {'; '.join(under_way)}" if under_way else "", "cyan"),
        Text(f"{done}: done" if done and not under_way else "", "dim"),
    ]
    return Text("  ").join(part for part in parts if part)


def notices(target: Target, overview: Overview, reports: Sequence[str]) -> list[Text]:
    """What needs the user's attention, with the key that deals with it."""
    boot, lines = button("b", "boots it", "app.boot"), []
    if overview.state == "down" and not overview.problem:
        lines.append(Text.assemble(("The stack is down. ", "bold"), boot, "."))
    if overview.state == "orphaned":
        cause = "The host restarted. " if overview.has_host_restarted else "The supervisor died. "
        boot = button("b", "boots the stack as it is", "app.boot")
        lines.append(Text.assemble((cause, "bold red"), boot, "."))
    for report in dict.fromkeys(filter(None, (overview.problem, *reports))):
        first, *rest = safe(report).expandtabs().split("\n")
        lines += [Text(first, "red"), *map(Text, rest)]
    if doubts := [label for row in overview.rows for label in row.in_doubt]:
        stuck = [row.name for row in overview.rows if row.in_doubt]
        force, forget = (target.command("teardown", one, *stuck) for one in ("--force", "--forget"))
        advice = f". `{force}` runs its `down`, and `{forget}` drops it."
        lines.append(Text.assemble(("In doubt: ", "bold red"), listed(doubts, 4), safe(advice)))
    if owed := [label for row in overview.rows if row.is_overdue for label in row.owed]:
        retry = button("d", "tries again", "app.teardown")
        lines.append(
            Text.assemble(("Owed: ", "bold red"), f"the `down` of {listed(owed, 4)}. ", retry, ".")
        )
    if overview.stale and overview.state != "changing":
        names = listed((one.name for one in overview.stale), 4)
        apply = button("u", "applies the change", "app.apply")
        lines.append(Text.assemble(("Stale: ", "bold magenta"), f"{names}. ", apply, "."))
    return lines


def notes(of_change: Sequence[str]) -> list[Text]:
    return [Text.assemble(("Note: ", "bold yellow"), one_line_of(note)) for note in of_change]


def data_keys() -> Text:
    buttons = (
        button("S", "saves a snapshot", "app.save"),
        button("L", "restores one", "app.restore"),
        button("R", "resets the data", "app.reset"),
    )
    return Text(", ").join(buttons).append(".")


def snapshot_lines(snapshots: Sequence[Snapshot]) -> list[str]:
    width, lines = max(len(snapshot.name) for snapshot in snapshots), []
    for snapshot in snapshots:
        taken = time.strftime("%b %d %H:%M", time.localtime(snapshot.time))
        facts = [listed([name_in(slot) for slot in snapshot.servers], 4)]
        if snapshot.branch:
            facts.append(f"on {snapshot.branch}")
        if snapshot.cause != SAVED:
            facts.append(f"before {snapshot.cause}")
        lines.append(f"{snapshot.name:<{width}}  {taken}  {one_line_of(' · '.join(facts))}")
    return lines


def replacement_warning(servers: Sequence[str]) -> list[Text]:
    loss, comfort = data.replacement_warning(servers)
    return [Text(one_line_of(loss), "red"), Text(comfort)]


def details(row: Row) -> list[Text]:
    facts = list(filter(None, (row.url, row.version)))
    facts += [f"{variable}={port}" for variable, port in row.ports.items()]
    facts += [f"pid {row.pid}"] if row.pid else []
    if row.state == "up":
        facts.append(time.strftime("up since %b %d %H:%M:%S", time.localtime(row.since)))
    facts += [counted(row.restarts, "restart")] if row.restarts else []
    if declared := row.declaration:
        needs = [need for need in declared.written_needs if need != declared.replica_of]
        facts += [f"needs {listed(needs, 6)}"] if needs else []
    lines = [Text(" · ".join(facts), "dim")] if facts else []
    lines += [Text(row.activity, "cyan")] if row.activity else []
    lines += [Text(row.note, "red")] if row.note else []
    if row.stale:
        apply = button("u", f"runs {title_of(orders_for_one(row.stale))}", "app.apply")
        cause = (f"Stale: {one_line_of(row.stale.cause)}. ", "magenta")
        lines.append(Text.assemble(cause, apply, "."))
    lines += [Text(f"Its `up` did not have to run: {row.reuse}")] if row.reuse else []
    lines += [Text(f"Owed at teardown: the `down` of {listed(row.owed)}")] if row.owed else []
    lines += [Text(f"In doubt: {listed(row.in_doubt)}", "red")] if row.in_doubt else []
    lines += [Text(row.description)] if row.description else []
    return [*lines, data_keys()] if row.is_server else lines


def question(actions: Sequence[Action], is_changing: bool) -> list[Text]:
    """The `down`s come first, so that a long list of services cannot push one out of view."""
    downs = downs_in(actions)
    warning = f"This runs {counted(len(downs), '`down` command')}, which may delete data."
    lines = [Text(warning, "red") if downs else Text("This runs no `down` command.")]
    if is_changing:
        lines.append(Text("It also cancels the change that is under way, and rolls that back."))
    others = []
    for action in actions:
        if action.action == "down" and not downs_in([action]):
            others += [action.name] * bool(action.commands)
            continue
        reason = f"  {one_line_of(action.reason)}"
        lines += [Text(), Text.assemble((action.name, "bold"), (reason, "dim"))]
        lines += [
            Text(f"    {visible(line)}", "red" if (action.name, line) in downs else "")
            for line in action.commands
        ]
    return [*lines, Text(), Text(f"It stops {', '.join(others)}.")] if others else lines
