import sys
from typing import Annotated

from revl.cli.parsing import options
from revl.cli.parsing.parameters import Option
from revl.cli.views.text import Painter, complain, print_json
from revl.core.errors import UsageError

EXAMPLES = ("revl verify", "revl verify --yes --json --ignore '*.log'", "revl verify --seed 4711")

_DEFAULT_ROUNDS = 6
_WARNING = (
    "verify boots and tears down this stack several times. It really runs the commands, "
    "in other orders too, and each idempotent one twice in a row"
)


def verify(
    stack: options.StackChoice,
    yes: Annotated[
        bool, Option("--yes", "-y", help="Do not ask first. A script needs this.")
    ] = False,
    seed: Annotated[
        int | None, Option("--seed", metavar="N", help="Repeat the run that printed this seed.")
    ] = None,
    rounds: Annotated[
        int,
        Option("--rounds", min=1, metavar="N", help="Try at most N other boot orders. Default: 6."),
    ] = _DEFAULT_ROUNDS,
    ignore: Annotated[
        list[str] | None,
        Option("--ignore", metavar="GLOB", help="Ignore changes to files that match GLOB."),
    ] = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> int:
    """Find mistakes in the manifest, such as a missing `needs`.

    This really boots and tears down the stack, several times and in different orders, so the stack
    must be down. It exits 1 if it finds a mistake.
    """
    import random

    from revl.cli.views.findings import findings_document, findings_lines
    from revl.cli.views.notices import teller
    from revl.cli.views.progress import NoticesOnly
    from revl.cli.views.result import show_trouble
    from revl.host.process.signals import Signals
    from revl.protocol import Result
    from revl.verify import verification
    from revl.verify.findings import Findings
    from revl.verify.stack_driver import StackDriver, VerifyInterrupted, refuse_a_live_stack

    target = stack.find(to_read=True)
    manifest = target.manifest()
    refuse_a_live_stack(target)
    if not yes:
        _ask_first()
    manifest = target.pin(manifest, teller(quiet))
    verdict = Findings(random.randrange(100_000) if seed is None else seed)
    signal, progress = None, NoticesOnly(quiet)
    with Signals() as signals:
        try:
            driver = StackDriver(target, progress, signals, progress.summary)
            verification.verify(manifest, driver, rounds, ignore or (), verdict)
        except VerifyInterrupted as interruption:
            signal, verdict.left = interruption.signal, interruption.result.left
            verdict.error = interruption.result.error or "verify was stopped before it finished"
    if as_json:
        print_json(findings_document(verdict, manifest))
    else:
        flags = [] if rounds == _DEFAULT_ROUNDS else ["--rounds", str(rounds)]
        flags += [word for glob in ignore or () for word in ("--ignore", glob)]
        replay = target.command("verify", "--seed", str(verdict.seed), *flags)
        for line in findings_lines(verdict, manifest, replay, Painter(sys.stdout)):
            print(line, flush=True)
    if verdict.error:
        complain(verdict.error)
        failures = [verdict.failure] if verdict.failure else []
        show_trouble(Result(failures=failures, left=verdict.left), target)
    return 128 + signal if signal else int(verdict.has_faults or bool(verdict.error))


def _ask_first() -> None:
    from revl.cli.sessions.questions import is_agreed

    if not (sys.stdin and sys.stdin.isatty()):
        raise UsageError(f"{_WARNING}; if that is safe here, pass --yes")
    if not is_agreed(f"{_WARNING}.\nGo on?"):
        raise UsageError("nothing was run")
