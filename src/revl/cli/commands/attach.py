from typing import Annotated

from revl.cli.parsing import options

EXAMPLES = ("revl attach api", "echo 'p user' | revl attach api")


def attach(
    stack: options.StackChoice,
    service: Annotated[str, options.names_argument("A service that is running.")],
) -> int:
    """Type into a running service, such as at a debugger's prompt.

    revl shows the service's recent output, and connects your terminal to it. Ctrl-] leaves, and the
    service keeps running. For a debugger that needs a terminal, give the service `tty = true`.
    """
    from revl.cli.sessions.attach import AttachSession

    return AttachSession(stack.find(), service).run()
