import os
import sys
from typing import Annotated

import typer

from revl.cli import options
from revl.cli.target import Target
from revl.cli.text import counted, duration, table
from revl.control.location import MANIFEST, Location, NoManifest, state_root, working_folder
from revl.manifest.model import Component, Manifest, Settings

EXAMPLES = ("revl emit steps.toml", """echo '{"step": [{"up": "date"}]}' | revl emit -""")


def emit(
    steps: Annotated[
        str, typer.Argument(metavar="FILE", help="TOML with [[step]] tables, or - for JSON input.")
    ],
    keep_going: Annotated[
        bool, options.flag("--keep-going", "Run every step whatever fails, and keep what was done.")
    ] = False,
    dry_run: options.DryRun = False,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
    file: options.File = None,
    name: options.Name = None,
    state_dir: options.StateDir = None,
) -> None:
    """Run a list of steps, overlapped where that is safe. Teardown undoes them."""
    from revl.manifest.step_file import load_steps

    component = load_steps(steps, sys.stdin.buffer)
    if dry_run:
        from revl.cli.plan_view import StepPlan

        planned = StepPlan(component, keep_going)
        heading = f"{counted(planned.plan.size, 'step')}, depth {planned.plan.depth}"
        print("\n".join([heading, *table(planned.rows())]))
        return
    try:
        target = Target.find(file, name, state_dir)
    except NoManifest:  # the steps are then a stack of their own, in this folder
        here = Location(os.path.join(working_folder(), MANIFEST), name or "", state_root(state_dir))
        here.record()
        target = Target.find(file, name, state_dir)
    raise typer.Exit(_emit(target, component, keep_going, jobs, quiet))


def _emit(target: Target, steps: Component, keep_going: bool, jobs: int | None, quiet: bool) -> int:
    import shutil
    import tempfile
    from contextlib import suppress

    from revl.cli.changing import conclude
    from revl.cli.conversation import Conversation, caller_of
    from revl.cli.outcome import exit_code
    from revl.cli.progress import Progress
    from revl.cli.signals import Signals
    from revl.control.messages import Request
    from revl.control.status import read_status

    # A live stack lends the settings that it was booted with, whatever the manifest now says.
    settings = Settings(os.path.dirname(target.location.manifest))
    if read_status(target.location).state == "down" and os.path.exists(target.location.manifest):
        settings = target.manifest().settings
    request = Request(
        "emit", target.location, [], Manifest(settings, {"": steps}), caller_of(target)
    )
    request.keep_going, request.jobs = keep_going, jobs
    target.location.record()
    fd, request.output = tempfile.mkstemp(prefix="emit.", dir=target.location.scratch)
    progress = Progress(quiet)
    with open(fd, "rb") as output, Signals() as signals:

        def show_output() -> None:
            with suppress(BrokenPipeError):  # the steps go on, and their log has it all
                shutil.copyfileobj(output, sys.stdout.buffer)
                sys.stdout.buffer.flush()

        conversation = Conversation(target, progress, signals)
        conversation.on_tick = show_output
        try:
            report = conversation.ask(request)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(request.output)
    done = f"{counted(len(steps.steps), 'step')} done in {duration(report.seconds)}."
    conclude(report, target, progress, lambda _: done, is_rolled_back=not keep_going)
    return exit_code(report, conversation.signal)
