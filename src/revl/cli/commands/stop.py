from typing import Annotated

from revl.cli.parsing import options
from revl.core.errors import UsageError

EXAMPLES = ("revl stop api", "revl stop api worker")


def stop(
    stack: options.StackChoice,
    names: Annotated[list[str] | None, options.names_argument("The services to stop.")] = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> int:
    """Stop services, and leave the rest of the stack up.

    No `down` runs, and the components that need these services keep running. `revl start` starts
    them again. To stop everything, run `revl teardown`.
    """
    from revl.cli.sessions.requests import control
    from revl.protocol import Stop

    if not names:
        raise UsageError("name the services to stop; `revl teardown` takes the whole stack down")
    return control(stack.find(), Stop(names), quiet, as_json)
