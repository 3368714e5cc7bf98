from typing import Annotated

from revl.cli.parsing import options
from revl.cli.parsing.parameters import Argument

EXAMPLES = ("revl exec api -- python manage.py shell", "revl exec api")


def exec(
    stack: options.StackChoice,
    component: Annotated[
        str, options.names_argument("A component that is up, or a Compose service.")
    ],
    command: Annotated[
        list[str] | None, Argument(metavar="CMD", help="The command to run, after --.")
    ] = None,
    env_file: options.EnvFile = None,
    quiet: options.Quiet = False,
) -> int:
    """Run a command with a component's environment, folder and user.

    revl exits with the command's status.

    Without CMD, revl stops the service, runs it in this terminal, and starts it again afterwards.
    """
    from revl.cli.sessions.component_command import run_as_component

    target = stack.find()
    return run_as_component(target, component, command or (), quiet, env_file)
