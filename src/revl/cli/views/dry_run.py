"""Shows what a boot or a teardown would do."""

from collections.abc import Sequence
from typing import Any

from revl.cli.views.text import table, visible
from revl.decisions.actions import Action


def actions_document(actions: Sequence[Action]) -> dict[str, Any]:
    return {"actions": [action._asdict() for action in actions]}


def foreseen_exit_code(actions: Sequence[Action], is_teardown: bool) -> int:
    """A boot can go on past what is left, unless it is refused. A teardown fails on it."""
    return int(any(one.action == ("left" if is_teardown else "refuse") for one in actions))


def show_actions(actions: Sequence[Action]) -> None:
    lines = table([action[:3] for action in actions]) if actions else ["Nothing to do."]
    for place, line in enumerate(lines):
        print(line)
        for command in actions[place].commands if actions else ():
            print(f"        {visible(command)}")
