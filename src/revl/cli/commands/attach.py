from typing import Annotated

from revl.cli.parsing import options
from revl.client.target import Target

EXAMPLES = ("revl attach api", "echo 'p user' | revl attach api")


def attach(
    service: Annotated[str, options.names_argument("A service that is running.")],
    file: options.File = None,
    name: options.Name = None,
    state_dir: options.StateDir = None,
) -> int:
    """Type into a running service, such as at a debugger's prompt.

    revl shows the service's recent output, and connects your terminal to it. Ctrl-] leaves, and the
    service keeps running. For a debugger that needs a terminal, give the service `tty = true`.
    """
    from revl.cli.sessions.attach import attach_here

    return attach_here(Target.find(file, name, state_dir), service)
