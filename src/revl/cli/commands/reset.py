from typing import Annotated

from revl.cli.parsing import options
from revl.cli.parsing.parameters import Option

EXAMPLES = ("revl reset", "revl reset db --yes")


def reset(
    stack: options.StackChoice,
    names: Annotated[
        list[str] | None, options.names_argument("The servers to reset. Default: all.", "servers")
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> int:
    """Replace the servers' data with a newly set up database.

    Each server starts empty, and its `init` and `setup` run again. revl asks first, keeps the old
    data as an automatic snapshot, and restarts the services that need the server.
    """
    from revl.cli.sessions.data_requests import DataCommand

    target = stack.find(to_read=True)
    target.check_choice(changes_data=True)
    return DataCommand(target, quiet, as_json).reset(names or (), yes)
