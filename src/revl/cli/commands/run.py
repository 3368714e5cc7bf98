from typing import Annotated

from revl.cli.parsing import options
from revl.cli.parsing.parameters import Argument
from revl.cli.views.notices import show_notices_of_boot, teller
from revl.client.addresses import check_env_file

EXAMPLES = (
    "revl run -- pytest",
    "revl run --private -- npm test",
    "revl run --only db -- sh -c 'psql \"$DB_URL\"'",
)


def run(
    stack: options.StackChoice,
    command: Annotated[list[str], Argument(metavar="CMD", help="The command to run, after --.")],
    only: Annotated[
        list[str] | None,
        options.names_option("--only", "Start only this component and what it needs."),
    ] = None,
    private: Annotated[
        bool, options.flag("--private", "Use a separate stack, with its own ports and clean data.")
    ] = False,
    profiles: options.Profiles = None,
    env_file: options.EnvFile = None,
    locked: options.Locked = False,
    fresh: options.Fresh = False,
    timeout: options.Timeout = None,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> int:
    """Boot the stack, run a command such as your tests, and tear it down.

    The command gets the variables that `revl env` prints, and revl exits with the command's status.

    A database that this run starts has clean data. Components that were already up stay up, and the
    command uses their data. To leave those alone, pass --private.
    """
    from revl.protocol import Boot
    from revl.state.journal.records import Owner

    if private:
        from revl.client.embed.isolation import private_name

        stack = stack._replace(name=private_name())
    target = stack.find(to_read=True)
    target.check_choice()
    target.expect_request()
    from revl.cli.sessions.leased_run import run_beside_private_stack, run_beside_stack

    manifest = target.manifest(profiles=profiles or ())
    manifest.check_names(names := only or ())
    check_env_file(manifest.settings, env_file)
    if not quiet:
        show_notices_of_boot(manifest, target)
    manifest, caller = target.pin(manifest, teller(quiet), locked), target.caller()
    request = Boot(manifest, caller, names, Owner.RUN, jobs, timeout, fresh=fresh, is_locked=locked)
    if private:
        return run_beside_private_stack(target, request, command, quiet, env_file)
    if target.location.choice:
        from revl.client.compose_choice import remember

        remember(target.location, replaces=False)
    return run_beside_stack(target, request, command, quiet, env_file)
