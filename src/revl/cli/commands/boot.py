from typing import Annotated

import typer

from revl.cli import options
from revl.cli.options import flag, names_argument
from revl.cli.target import Target
from revl.cli.text import print_json
from revl.errors import UsageError, check_names

EXAMPLES = ("revl boot", "revl boot api --timeout 2m", "revl boot --foreground")


def boot(
    names: Annotated[list[str] | None, names_argument("Only these, and what they need.")] = None,
    foreground: Annotated[
        bool, flag("--foreground", "Stay, show the logs, and tear down on a signal.")
    ] = False,
    dry_run: options.DryRun = False,
    no_rollback: Annotated[
        bool, flag("--no-rollback", "After a failure, leave what started as it is.")
    ] = False,
    forget: options.Forget = False,
    timeout: options.Timeout = None,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    file: options.File = None,
    name: options.Name = None,
    state_dir: options.StateDir = None,
) -> None:
    """Bring the stack up, or change a live one to match the manifest."""
    from revl.cli.changing import carry_out, progress_for
    from revl.cli.conversation import caller_of
    from revl.cli.outcome import report_document, summary_of_start
    from revl.control.messages import Request

    if foreground and as_json and not dry_run:
        raise UsageError("--foreground prints the logs, so it cannot be used with --json")
    target = Target.find(file, name, state_dir)
    manifest = target.manifest()
    names = names or []
    check_names(names, manifest.components)
    if dry_run:
        from revl.cli.previews import actions_document, preview_boot, show_actions
        from revl.control.status import read_status

        actions = preview_boot(
            read_status(target.location), manifest, caller_of(target), names, forget
        )
        if as_json:
            print_json(actions_document(actions))
        else:
            show_actions(actions)
        return
    request = Request("boot", target.location, names, manifest, caller_of(target))
    request.jobs, request.timeout = jobs, timeout
    request.rollback, request.forget = not no_rollback, forget
    if foreground:
        from revl.cli.foreground import stay_in_foreground

        request.lease = "foreground"
        raise typer.Exit(stay_in_foreground(target, request, quiet))
    progress = progress_for(target, quiet, manifest)
    report, code = carry_out(target, request, progress, summary_of_start)
    if as_json:
        print_json(report_document(report))
    raise typer.Exit(code)
