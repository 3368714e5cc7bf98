"""What a change does, as a list for people to read. `--dry-run` prints it."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from revl.manifest.model import Command, Component
from revl.state.journal.records import ComponentRecord, State

if TYPE_CHECKING:
    from revl.decisions.component_diff import ComponentDiff


class Action(NamedTuple):
    action: str  # one of those that docs/commands.md lists
    name: str
    reason: str = ""
    commands: Sequence[str] = ()


def one_line(command: Command) -> str:
    return " ".join(command.split()) if isinstance(command, str) else shlex.join(command)


def up_text(component: Component, position: int) -> str:
    return one_line(component.steps[position].up)


def down_text(component: Component, position: int) -> str:
    return one_line(component.steps[position].down or "")


def run_text(component: Component) -> str:
    """A kind's scripts are long, and `revl plan --commands` has them."""
    server, run = component.server, component.run or ""
    return f"({server.kind.name}, built in)" if server and server.kind.run in run else one_line(run)


def downs_in(actions: Sequence[Action]) -> list[tuple[str, str]]:
    """Each as its component and its line."""
    lines = ((action.name, line) for action in actions for line in action.commands)
    return [(name, line) for name, line in lines if line.startswith(("down: ", "maybe down: "))]


def further_downs(usual: Sequence[Action], other: Sequence[Action], condition: str) -> list[Action]:
    """The `down`s that only the other course of a change runs."""
    known, further = set(downs_in(usual)), dict[str, list[str]]()
    for name, line in downs_in(other):
        if (name, line) not in known:
            further.setdefault(name, []).append(f"maybe {line}")
    return [Action("maybe", name, condition, lines) for name, lines in further.items()]


class Transcript:
    """Gathers each component's commands, and names the action once its turn is over."""

    def __init__(self) -> None:
        self.actions: list[Action] = []
        self.causes: dict[str, str] = {}  # why a step with `inputs` or `creates` is not skipped
        self._commands: dict[str, list[str]] = {}
        self._redone: dict[str, str] = {}  # why some steps of a component that was up are undone

    def add(self, name: str, verb: str, text: str) -> None:
        self._commands.setdefault(name, []).append(f"{verb}: {text}")

    def undone(self, before: ComponentRecord, reason: str, is_whole: bool, is_left: bool) -> None:
        commands = self._commands.pop(before.name, [])
        self.actions.append(Action("left" if is_left else "down", before.name, reason, commands))
        if not is_whole and before.state is State.UP:
            self._redone[before.name] = reason

    def added(self, component: Component) -> None:
        name = component.name
        commands = self._commands.pop(name, [])
        verbs = {line.partition(":")[0] for line in commands}
        if not component.only_names_replicas:
            action = "up"
            if verbs and verbs <= {"skip", "restore"}:
                action = "restore" if "restore" in verbs else "skip"
            self.actions.append(Action(action, name, self.causes.pop(name, ""), commands))

    def updated(self, before: ComponentRecord, component: Component, diff: "ComponentDiff") -> None:
        name = component.name
        commands, cause = self._commands.pop(name, []), self.causes.pop(name, "")
        if component.run:  # a restart implies the stop
            commands = [line for line in commands if not line.startswith("stop:")]
        action, reason = "restart", diff.reason or "it is not running"
        if name in self._redone:
            action, reason = "redo", self._redone.pop(name)
        elif before.state is not State.UP:
            action, reason = "up", "it is not up"
        elif diff.to_run and diff.inserted.issuperset(diff.to_run):
            action = "up"
        elif cause and not diff.reason:
            action, reason = "refresh", cause
        elif diff.to_run:
            action = "redo" if diff.is_redo else "refresh"
        elif before.declaration.run and not component.run:
            action = "down"
        elif not commands:
            action, reason = "record", "nothing runs"
        elif before.is_stopped:
            action, reason = "start", "it is stopped"
        if action != "record" or before.declaration != component:
            self.actions.append(Action(action, name, reason, commands))
        if diff.stale:
            kept = f"{diff.stale} changed, but the step does not run again"
            self.actions.append(Action("stale", name, kept))
