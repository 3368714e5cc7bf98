"""Finishes the teardown of a stack whose supervisor died, or whose host restarted."""

from revl.control.messages import Event
from revl.journal.debts import Phase
from revl.lifecycle.change import Change
from revl.lifecycle.stack import Stack
from revl.lifecycle.teardown import take_down


async def recover(stack: Stack, change: Change) -> None:
    stack.journal.may_use_reserve = True
    has_restarted = stack.records.facts.host != stack.host
    what = "the host or container restarted" if has_restarted else "the supervisor died"
    stack.runtime.tell(Event("", "notice", f"{what}; taking down what was left"))
    if has_restarted:
        _forget_volatile(stack)
    services = [watcher.unit for watcher in stack.watchers.values()]
    stack.runtime.finder.inherit(
        {
            (unit.entry.pid, unit.entry.pid_started): unit.run_mark
            for unit in services
            if unit.entry.pid and unit.entry.pid_started
        }
    )
    for watcher in stack.watchers.values():
        watcher.service.inherit()
    await take_down(stack, change, list(stack.units))
    if not any(leftover.kind == "still running" for leftover in change.report.left):
        stack.runtime.finder.forget_inherited()
        stack.is_orphaned = False


def _forget_volatile(stack: Stack) -> None:
    """One commit holds all of this with the new host, so it is never half done."""
    for entry in stack.records.entries.values():
        entry.pid = entry.pid_started = None  # those numbers mean other processes now
        stack.journal.update(entry)
        for position in list(entry.phases):
            if entry.component.steps[position].volatile:
                stack.journal.set_phase(entry, position, Phase.UNDONE)
    stack.journal.set_facts(host=stack.host)
