from typing import Annotated

from revl.cli.parsing import options
from revl.cli.parsing.options import flag, names_argument
from revl.cli.views.notices import show_notices_of_boot, teller
from revl.cli.views.services import check_anything_starts
from revl.cli.views.text import print_json
from revl.client.target import approved_in_advance
from revl.core.errors import UsageError

EXAMPLES = ("revl boot", "revl boot api --timeout 2m", "revl boot --foreground")


def boot(
    stack: options.StackChoice,
    names: Annotated[
        list[str] | None, names_argument("Start only these components and what they need.")
    ] = None,
    profiles: options.Profiles = None,
    foreground: Annotated[
        bool,
        flag("--foreground", "Stay and show the logs. Ctrl-C takes down what this boot added."),
    ] = False,
    dry_run: options.DryRun = False,
    no_rollback: Annotated[
        bool, flag("--no-rollback", "If the boot fails, leave the started components up.")
    ] = False,
    yes: options.Yes = False,
    locked: options.Locked = False,
    fresh: options.Fresh = False,
    forget: options.Forget = False,
    timeout: options.Timeout = None,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> int:
    """Start the stack, or apply your edits to a running stack.

    revl waits until everything is ready, and leaves it running in the background. If something
    fails, revl takes down what this boot added, and exits 1.

    On a running stack, only what you changed is redone. If that needs a `down` (the command that
    undoes a step), revl lists those commands and asks first.
    """
    from revl.protocol import Boot
    from revl.state.journal.records import Owner

    if foreground and as_json and not dry_run:
        raise UsageError("--foreground prints the logs, so it cannot be used with --json")
    target = stack.find(to_read=True)
    target.check_choice()
    if not dry_run:
        target.expect_request()
    manifest = target.manifest(dry_run, profiles or ())
    manifest.check_names(names or ())
    check_anything_starts(manifest, names or ())
    if not quiet:
        show_notices_of_boot(manifest, target)
    manifest = target.pin(manifest, tell := teller(quiet), locked, dry_run)
    if target.location.choice:
        from revl.client.compose_choice import remember, shares_data_with

        if other := shares_data_with(target.location):
            tell(f"its servers have the data that they had from {other}; --name gives it its own")
        if not dry_run:
            remember(target.location, replaces=True)
    owner = Owner.FOREGROUND if foreground else Owner.BOOT
    request = Boot(
        manifest,
        target.caller(),
        names or (),
        owner,
        jobs,
        timeout,
        not no_rollback,
        forget,
        fresh,
        approved_in_advance(yes),
        locked,
    )
    if dry_run:
        from revl.cli.sessions.preview import preview

        code, document = preview(target, request, as_json)
        if as_json:
            print_json(document)
        return code
    if foreground:
        from revl.cli.sessions.foreground import stay_in_foreground

        return stay_in_foreground(target, request, quiet)
    from revl.cli.sessions.requests import carry_out

    return carry_out(target, request, quiet, as_json)
