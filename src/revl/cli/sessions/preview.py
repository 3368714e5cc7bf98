"""`--dry-run`: shows what a boot or a teardown would do."""

from typing import Any

from revl.cli.views.text import table, visible
from revl.client.dry_run import dry_run
from revl.client.target import Target
from revl.protocol import Boot, Teardown


def preview(target: Target, request: Boot | Teardown, as_json: bool) -> tuple[int, dict[str, Any]]:
    """The exit code that the request would have, and what --json prints."""
    actions = dry_run(request, target.location)
    if not as_json:
        for line, action in zip(table([one[:3] for one in actions]), actions, strict=True):
            print(line, *(f"        {visible(command)}" for command in action.commands), sep="\n")
        if not actions:
            print("Nothing to do.")
    # A boot can go on past what is left, unless it is refused. A teardown fails on it.
    fatal = "left" if isinstance(request, Teardown) else "refuse"
    code = int(any(one.action == fatal for one in actions))
    return code, {"actions": [action._asdict() for action in actions]}
