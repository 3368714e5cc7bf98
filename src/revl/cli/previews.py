"""`--dry-run`: what a boot or a teardown would do, from the same rules as the real one."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from revl.cli.text import table, visible
from revl.control.status import Status
from revl.journal.debts import Debt
from revl.journal.records import ACTIVATED, Caller, Entry, State
from revl.lifecycle.convergence import can_resume, compare
from revl.lifecycle.ordering import in_completion_order
from revl.manifest.model import Command, Manifest


class Action(NamedTuple):
    action: str  # up, restart, down, left, or refuse for the whole boot
    name: str
    reason: str = ""
    commands: Sequence[str] = ()


def actions_document(actions: Sequence[Action]) -> dict[str, Any]:
    return {"actions": [action._asdict() for action in actions]}


def show_actions(actions: Sequence[Action]) -> None:
    lines = table([action[:3] for action in actions]) if actions else ["Nothing to do."]
    for place, line in enumerate(lines):
        print(line)
        for command in actions[place].commands if actions else ():
            print(f"        {visible(command)}")


def one_line(command: Command) -> str:
    return " ".join(command.split()) if isinstance(command, str) else shlex.join(command)


def preview_boot(
    status: Status, manifest: Manifest, caller: Caller, names: Sequence[str], forget: bool
) -> list[Action]:
    entries = status.records.entries
    going_down, wanted = compare(status.records, manifest, names)
    if status.state == "orphaned":
        going_down = dict.fromkeys(entries, "orphaned")
        wanted = manifest.select(names or manifest.components)
    actions = preview_teardown(status, going_down, forget=forget)
    left = (entries[action.name] for action in actions if action.action == "left")
    for stuck in left:
        if not can_resume(stuck, status.records, manifest, caller):
            return [*actions, Action("refuse", stuck.component.name, "it cannot be undone")]
    for component in (wanted[number] for number in manifest.plan(wanted).order):
        entry = entries.get(component.name)
        if entry is None or component.name in going_down or entry.state not in ACTIVATED:
            commands = [f"up: {one_line(step.up)}" for step in component.steps]
            commands += [f"run: {one_line(component.run)}"] if component.run else []
            actions.append(Action("up", component.name, "again" if entry else "", commands))
        elif entry.state is not State.UP:
            actions.append(Action("restart", component.name, "its process is dead"))
    return actions


def preview_teardown(
    status: Status,
    reasons: Mapping[str, str],
    force: bool = False,
    forget: bool = False,
) -> list[Action]:
    """As it would go if every `down` succeeded."""
    actions = []
    held: set[str] = set()
    for entry in reversed(in_completion_order(status.records.entries[name] for name in reasons)):
        name = entry.component.name
        fates = list(_fates(entry, status, name in held, force, forget))
        stays = name in held or any(fate in ("in doubt", "held back") for fate, _ in fates)
        held.update(entry.component.needs if stays else ())
        commands = [f"stop: pid {pid}"] if (pid := status.pid_of(entry)) else []
        commands += [f"{fate}: {command}" for fate, command in fates]
        actions.append(Action("left" if stays else "down", name, reasons[name], commands))
    return actions


def _fates(
    entry: Entry, status: Status, is_held: bool, force: bool, forget: bool
) -> Iterator[tuple[str, str]]:
    for position in sorted(entry.phases, reverse=True):
        step, debt = entry.component.steps[position], entry.debt(position)
        if debt is Debt.NONE or (step.volatile and status.has_host_restarted):
            continue
        if forget and entry.has_failed_to_undo(position):
            fate = "forget"
        elif debt is Debt.IN_DOUBT and not (force and entry.has_outputs(position)):
            fate, is_held = "in doubt", True
        else:
            fate = "held back" if is_held and not force else "down"
        yield fate, one_line(step.down or "")
