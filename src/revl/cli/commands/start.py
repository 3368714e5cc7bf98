from typing import Annotated

from revl.cli.parsing import options
from revl.client.target import approved_in_advance
from revl.core.errors import UsageError

EXAMPLES = ("revl start api",)


def start(
    stack: options.StackChoice,
    names: Annotated[list[str] | None, options.names_argument("The components to start.")] = None,
    yes: options.Yes = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> int:
    """Start components that are stopped or have failed.

    revl waits until they are ready, and uses the settings of the last boot. To apply an edit, or to
    start a component that was never booted, run `revl boot NAME`.
    """
    from revl.cli.sessions.requests import control
    from revl.protocol import Start

    if not names:
        raise UsageError("name the components to start; `revl boot` starts the whole stack")
    return control(stack.find(), Start(names, approved_in_advance(yes)), quiet, as_json)
