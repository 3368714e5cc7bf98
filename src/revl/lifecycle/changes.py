"""Carries out one request."""

from revl.errors import RevlError, check_names
from revl.journal.records import ACTIVATED
from revl.lifecycle.boot import boot
from revl.lifecycle.change import Change
from revl.lifecycle.emit import emit
from revl.lifecycle.ordering import going_down, not_kept
from revl.lifecycle.recovery import recover
from revl.lifecycle.restart import restart
from revl.lifecycle.stack import Stack
from revl.lifecycle.teardown import take_down


async def perform(stack: Stack, change: Change) -> None:
    """Raises RevlError for a request that is refused."""
    request = change.request
    is_whole_teardown = request.kind == "teardown" and not request.names
    if stack.is_orphaned and request.kind != "boot" and not is_whole_teardown:
        raise RevlError(
            "the stack is orphaned: its supervisor died, or the host restarted. "
            "Run `revl teardown` to clear it up, or `revl boot` to do that and start again"
        )
    actions = {"boot": boot, "teardown": _teardown, "restart": restart, "emit": emit}
    were_up = [name for name, entry in stack.records.entries.items() if entry.state in ACTIVATED]
    try:
        await actions[request.kind](stack, change)
    finally:
        _note_losses(stack, change, were_up)


def _note_losses(stack: Stack, change: Change, were_up: list[str]) -> None:
    """A rollback does not bring back what a change replaced, so the stack is not whole."""
    request, facts, entries = change.request, stack.records.facts, stack.records.entries
    declared = set(
        request.manifest.components
        if request.kind == "boot" and request.manifest
        else facts.declared
    )
    if request.kind != "teardown" and not stack.is_orphaned:
        change.report.lost = [name for name in were_up if name in declared and name not in entries]
    if change.report.is_success:  # then they were meant to go
        change.report.lost = []
    lost = dict.fromkeys([*facts.lost, *change.report.lost]) if entries else {}
    given_up = request.names if request.kind == "teardown" else ()
    stack.journal.set_facts(
        lost=[
            name
            for name in lost
            if name in declared and name not in given_up and name not in entries
        ]
    )


async def _teardown(stack: Stack, change: Change) -> None:
    request, records = change.request, stack.records
    check_names(request.names, [*records.entries, *records.facts.declared])
    stack.journal.may_use_reserve = True
    if stack.is_orphaned:
        stack.begin(change)
        await recover(stack, change)
        return
    names = not_kept(records) if request.lease == "run" else going_down(records, request.names)
    if names or stack.has_processes:
        stack.begin(change)
        await take_down(stack, change, names)
