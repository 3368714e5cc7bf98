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
    """Type into a service, such as at a debugger's prompt.

    Ctrl-] leaves, and the service keeps running.
    """
    from revl.cli.sessions.attach import attach_here

    return attach_here(Target.find(file, name, state_dir), service)
