"""What the screen knows of the stack at one moment, in the shape that it shows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from revl.client.feed.state_feed import Update
from revl.client.reports.status_document import server_title, status_document
from revl.client.reports.text import UNDER_WAY, listed, one_line_of, shown_url
from revl.client.target import Target
from revl.decisions.debts import is_unsettled
from revl.decisions.staleness import Stale
from revl.manifest.model import Component
from revl.state.journal.records import ComponentRecord


class Row(NamedTuple):
    name: str
    state: str
    declaration: Component | None
    is_recorded: bool
    pid: int | None
    since: float
    restarts: int
    ports: Mapping[str, int]
    url: str
    description: str
    activity: str  # what it is waiting for, or doing
    note: str  # why it is in its state
    stale: Stale | None
    reuse: str  # what was skipped or restored
    owed: Sequence[str]
    in_doubt: Sequence[str]
    is_overdue: bool  # a teardown has tried it, and it still owes a `down`
    version: str  # of a built-in server, as in "postgres 17.2"

    @property
    def is_server(self) -> bool:
        return bool(self.declaration and self.declaration.server)

    @property
    def remark(self) -> tuple[str, str]:
        """The one thing that is most worth saying of it, and a style."""
        if self.activity:
            return self.activity, "cyan"
        if self.in_doubt:
            return f"in doubt: the `down` of {listed(self.in_doubt)}", "red"
        if self.is_overdue:
            return f"owed: the `down` of {listed(self.owed)}", "red"
        if self.stale:
            return f"stale: {one_line_of(self.stale.cause)}", "magenta"
        if self.note:
            return self.note, "red"
        facts = (self.url, self.version, self.reuse, self.description)
        return " · ".join(filter(None, facts)), "dim"


class Overview(NamedTuple):
    state: str = ""  # none until the first update
    rows: Sequence[Row] = ()
    stale: Sequence[Stale] = ()
    problem: str = ""  # with the manifest or the journal
    has_host_restarted: bool = False
    notes: Sequence[str] = ()  # what the last change said about the servers' data


def overview_of(target: Target, update: Update) -> Overview:
    status = update.status
    declared = update.manifest.components if update.manifest else {}
    items = status_document(status, target, declared=list(declared))["components"]
    live, stale = status.records.components, {one.name: one for one in update.stale}
    rows = []
    for name in dict.fromkeys([*declared, *(live if declared else items)]):
        record = live.get(name)
        declaration = record.declaration if record else declared.get(name)
        if not (declaration and declaration.only_names_replicas):
            row = _row(name, items.get(name, {}), record, declaration)
            rows.append(_with_progress(row._replace(stale=stale.get(name)), update))
    notes = update.result.notes if update.result else ()
    return Overview(
        status.state, rows, update.stale, update.problem, status.has_host_restarted, notes
    )


def _with_progress(row: Row, update: Update) -> Row:
    event = update.progress.get(row.name)
    if event and event.stage in UNDER_WAY and update.change:
        activity = one_line_of(event.detail)
        if event.stage == "leaving":
            return row._replace(activity="about to go down")
        if awaited := update.waits_for.get(row.name):
            activity = f"waiting for {listed(awaited, 4)}"
        # A boot also waits before it looks at a component that turns out to be unchanged.
        is_kept = event.stage == "waiting" and row.state != "down"
        return row._replace(state=row.state if is_kept else event.stage, activity=activity)
    if update.result and not row.is_recorded:  # a rollback leaves no other trace of a failure
        for failure in update.result.failures:
            if row.name in (failure.name, failure.name.rpartition("[")[0]):
                return row._replace(note=f"failed: {one_line_of(failure.cause)}")
    return row


def _row(
    name: str, item: Mapping[str, Any], record: ComponentRecord | None, declared: Component | None
) -> Row:
    notes = (item.get("note"), item.get("watch_note"))
    server = item.get("server")
    return Row(
        name=name,
        state=item.get("state", "down"),
        declaration=declared,
        is_recorded=record is not None,
        pid=item.get("pid"),
        since=(record.service.since if record.declaration.run else record.since) if record else 0,
        restarts=item.get("restarts", 0),
        ports=item.get("ports", {}),
        url=shown_url(item.get("url") or ""),
        description=one_line_of(declared.description if declared else item.get("description", "")),
        activity="",
        note=one_line_of("; ".join(filter(None, notes))),
        stale=None,
        reuse=_reuse(record) if record else "",
        owed=item.get("owed", ()),
        in_doubt=item.get("in_doubt", ()),
        is_overdue=bool(record and item.get("owed") and is_unsettled(record)),
        version=one_line_of(server_title(server)) if server else "",
    )


def _reuse(record: ComponentRecord) -> str:
    words = []
    for position, step in sorted(record.steps.items()):
        is_placement = record.declaration.server and position == 0  # which never runs a command
        if (step.is_skipped or step.is_restored) and not is_placement:
            label = record.declaration.step_label(position).removeprefix(record.name)
            words.append(f"{'skipped' if step.is_skipped else 'restored'} {label}".strip())
    return ", ".join(words)
