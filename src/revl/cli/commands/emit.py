import os
import sys
from typing import Annotated

from revl.cli.parsing import options
from revl.cli.parsing.parameters import Argument
from revl.cli.views.text import counted, table
from revl.state.locations.location import MANIFEST, Location
from revl.state.locations.stack_search import NoManifest, state_root, working_folder

EXAMPLES = ("revl emit steps.toml", """echo '{"step": [{"up": "date"}]}' | revl emit -""")


def emit(
    stack: options.StackChoice,
    steps: Annotated[
        str,
        Argument(metavar="FILE", help="A file of steps in TOML or JSON, or - for standard input."),
    ],
    keep_going: Annotated[
        bool,
        options.flag("--keep-going", "Run every step even if some fail, and do not roll back."),
    ] = False,
    dry_run: options.DryRun = False,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> int:
    """Run extra steps from a file, in parallel where that is safe.

    The steps have the same keys as a manifest's, and get the stack's variables. If one fails, revl
    undoes them and exits 1. Otherwise `revl teardown` undoes them with the rest of the stack.
    """
    from revl.manifest.step_file import load_steps

    component = load_steps(steps, sys.stdin.buffer)
    if dry_run:
        from revl.cli.views.plan import StepPlan

        planned = StepPlan(component, keep_going)
        heading = f"{counted(planned.plan.size, 'step')}, depth {planned.plan.depth}"
        print("\n".join([heading, *table(planned.rows())]))
        return 0
    try:
        target = stack.find()
    except NoManifest:  # the steps are then a stack of their own, in this folder
        manifest = os.path.join(working_folder(), MANIFEST)
        Location(manifest, stack.name or "", state_root(stack.state_dir)).record()
        target = stack.find()
    target.expect_request()
    from revl.cli.sessions.emit_request import emit_steps

    return emit_steps(target, component, keep_going, jobs, quiet)
