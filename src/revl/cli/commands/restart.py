from typing import Annotated

import typer

from revl.cli import options
from revl.cli.target import Target
from revl.cli.text import print_json

EXAMPLES = ("revl restart api",)


def restart(
    component: Annotated[str, options.names_argument("A component that is up.")],
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    file: options.File = None,
    name: options.Name = None,
    state_dir: options.StateDir = None,
) -> None:
    """Restart a service in place, or a task with what needs it."""
    from revl.cli.changing import carry_out, progress_for
    from revl.cli.outcome import report_document, summary_of_start
    from revl.control.messages import Request
    from revl.control.status import read_status
    from revl.errors import RevlError

    target = Target.find(file, name, state_dir)
    if read_status(target.location).state == "down":
        raise RevlError(f"the stack is down; `{target.command('boot')}` starts it")
    request = Request("restart", target.location, [component])
    report, code = carry_out(target, request, progress_for(target, quiet), summary_of_start)
    if as_json:
        print_json(report_document(report))
    raise typer.Exit(code)
