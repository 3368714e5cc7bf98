from typing import Annotated

import typer

from revl.cli import options
from revl.client.target import Target

EXAMPLES = ("revl restart api", "revl restart api worker")


def restart(
    names: Annotated[list[str], options.names_argument("Components that are up.")],
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    file: options.File = None,
    name: options.Name = None,
    state_dir: options.StateDir = None,
) -> None:
    """Restart services in place, or tasks with what needs them."""
    from revl.cli.requests import control
    from revl.protocol import Restart

    raise typer.Exit(control(Target.find(file, name, state_dir), Restart(names), quiet, as_json))
