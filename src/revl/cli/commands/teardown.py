from typing import Annotated

from revl.cli.parsing import options
from revl.cli.parsing.options import flag, names_argument
from revl.cli.parsing.parameters import Option
from revl.cli.views.text import print_json
from revl.client.target import Target
from revl.core.errors import UsageError
from revl.state.locations.stack_search import NoManifest, booted_alone_here

EXAMPLES = ("revl teardown", "revl teardown db --dry-run", "revl teardown --all --parallel")


def teardown(
    stack: options.StackChoice,
    names: Annotated[
        list[str] | None,
        names_argument("Take down only these components and those that need them."),
    ] = None,
    parallel: Annotated[
        bool, flag("--parallel", "Take down unrelated components at the same time.")
    ] = False,
    force: Annotated[
        bool, flag("--force", "Also run each `down` that is in doubt or held back.")
    ] = False,
    forget: options.Forget = False,
    delete_data: Annotated[
        bool,
        flag(
            "--delete-data",
            "Also delete the servers' data and, without a NAME, the snapshots. revl asks first.",
        ),
    ] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask before deleting data.")] = False,
    dry_run: options.DryRun = False,
    every: Annotated[
        bool, flag("--all", "Take down all of your stacks, in every project.")
    ] = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> int:
    """Stop the stack and undo its setup. Databases keep their data.

    revl stops the services and runs each step's `down`, in reverse order. It uses the commands that
    it recorded at boot, so this works without the manifest. If nothing is up, it exits 0.

    A `down` is "in doubt" when revl cannot tell whether it is safe to run, usually because its step
    was interrupted. A `down` is "held back" when it must wait for one that failed or is in doubt.
    revl lists both kinds without running them, and exits 1.
    """
    from revl.cli.sessions.teardown_request import TeardownCommand
    from revl.decisions.debts import Policy
    from revl.protocol import Teardown

    file, name, state_dir = stack
    if force and forget:
        raise UsageError(
            "--force runs the `down` commands that --forget skips; use only one of them"
        )
    if every and (names or file):
        raise UsageError("--all takes down every stack, so it cannot be used with a NAME or -f")
    if every and delete_data:
        raise UsageError(
            "--delete-data is for one stack at a time, so it cannot be used with --all"
        )
    request = Teardown(names or (), Policy(parallel, force, forget))
    job = TeardownCommand(request, dry_run, as_json, quiet, state_dir)
    if every:
        code, document = job.take_all()
    else:
        try:
            target = stack.find()
            target.check_choice(changes_data=delete_data)
        except NoManifest:
            target = None
        except UsageError:
            if not (delete_data and file and (target := job.stack_with_only_data(file, name))):
                raise
        # A repeated teardown of an included manifest's own stack must not reach the outer one.
        if target and not (file or names) and booted_alone_here(target.location):
            outer = Target.of(target.location, state_dir).command("teardown")
            raise UsageError(
                f"this folder's own stack is down, and {target.location.manifest} includes its "
                f"manifest; to take that whole stack down, run `{outer}`"
            )
        if delete_data and target:
            code, document = job.take_with_data(target, yes)
        else:
            code, document = job.take_one(target)
    if as_json:
        print_json(document)
    return code
