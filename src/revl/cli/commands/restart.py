from typing import Annotated

from revl.cli.parsing import options
from revl.client.target import approved_in_advance
from revl.core.errors import UsageError

EXAMPLES = ("revl restart api", "revl restart api worker")


def restart(
    stack: options.StackChoice,
    names: Annotated[list[str] | None, options.names_argument("The components to restart.")] = None,
    yes: options.Yes = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> int:
    """Restart services, or run tasks again.

    A service gets a new process. A task is taken down and brought up again with the components that
    depend on it. Its own `down` runs at once, and revl asks before it runs theirs.

    This uses the settings of the last boot. To apply an edit, run `revl boot`.
    """
    from revl.cli.sessions.requests import control
    from revl.protocol import Restart

    if not names:
        raise UsageError("name the components to restart; `revl status` lists them")
    return control(stack.find(), Restart(names, approved_in_advance(yes)), quiet, as_json)
