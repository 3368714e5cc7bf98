import os
from typing import Annotated

import typer

from revl.cli import options
from revl.cli.exports import with_note
from revl.cli.target import Target
from revl.errors import check_names

EXAMPLES = ("revl run -- pytest", "revl run --only db -- sh -c 'psql -p \"$PGPORT\"'")

# An outer stack must still find this command, and get its outputs.
_OF_AN_OUTER_STACK = ("REVL_MARK", "REVL_OUTPUT")


def run(
    command: Annotated[list[str], typer.Argument(metavar="CMD", help="What to run, after --.")],
    only: Annotated[
        list[str] | None, options.names_option("--only", "Boot only this, and what it needs.")
    ] = None,
    timeout: options.Timeout = None,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
    file: options.File = None,
    name: options.Name = None,
    state_dir: options.StateDir = None,
) -> None:
    """Boot, run a command, and tear down.

    The command gets the stack's variables, and revl exits as it did.
    """
    from revl.cli.changing import conclude, end_lease, progress_for
    from revl.cli.conversation import Conversation, SupervisorDied, caller_of
    from revl.cli.outcome import exit_code, summary_of_start
    from revl.cli.signals import Signals
    from revl.control.messages import Request
    from revl.manifest.scope import NO_COMPONENT, Scope

    target = Target.find(file, name, state_dir)
    manifest, caller = target.manifest(), caller_of(target)
    check_names(only or (), manifest.components)
    request = Request("boot", target.location, only or [], manifest, caller, "run", jobs, timeout)
    progress = progress_for(target, quiet, manifest)
    with Signals() as signals:
        conversation = Conversation(target, progress, signals)
        try:
            report = conversation.ask(request)
        except SupervisorDied:
            end_lease(conversation, target, progress)
            raise typer.Exit(1) from None
        conclude(report, target, progress, summary_of_start)
        if not report.is_success:
            raise typer.Exit(exit_code(report, conversation.signal))
        from revl.cli.wrapped import run_wrapped

        scope = Scope(manifest.settings, caller.variables, report.fixed)
        outer = {key: os.environ[key] for key in _OF_AN_OUTER_STACK if key in os.environ}
        given = scope.variables(NO_COMPONENT, report.outputs)
        variables = {**with_note(given, manifest.settings, caller.variables), **outer}
        interrupted = conversation.signal or next(iter(signals.take()), None)
        code = 128 + interrupted if interrupted else run_wrapped(command, variables)
        is_clean = end_lease(conversation, target, progress)
    raise typer.Exit(code or (0 if is_clean else 1))
