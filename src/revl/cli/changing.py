"""What the commands that change a stack have in common."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import cache

from revl.cli.conversation import Conversation, SupervisorDied
from revl.cli.live import LiveProgress
from revl.cli.outcome import exit_code, show_trouble, summary_of_teardown
from revl.cli.progress import Progress
from revl.cli.signals import Signals
from revl.cli.target import Target
from revl.cli.text import is_terminal
from revl.control.messages import Report, Request
from revl.manifest.model import Manifest


def progress_for(target: Target, is_quiet: bool, manifest: Manifest | None = None) -> Progress:
    is_live = not is_quiet and _has_the_terminal()
    progress = LiveProgress(target.location.logs) if is_live else Progress(is_quiet)
    if manifest:
        progress.waits_for = _waits_in(manifest)
    return progress


def _has_the_terminal() -> bool:
    """A job in the background would redraw over the prompt."""
    if not is_terminal(sys.stderr):
        return False
    try:
        return os.tcgetpgrp(sys.stderr.fileno()) == os.getpgrp()
    except OSError:  # it is no controlling terminal, so no shell shares it
        return True


def _waits_in(manifest: Manifest) -> Callable[[str], Iterable[str]]:
    names = list(manifest.components)
    numbers = {name: number for number, name in enumerate(names)}
    plan = cache(lambda: manifest.plan(list(manifest.components.values())))
    return lambda name: (names[other] for other in plan().waits_for(numbers[name]))


def carry_out(
    target: Target, request: Request, progress: Progress, summarise: Callable[[Report], str]
) -> tuple[Report, int]:
    """For a request that needs no lease. Returns the exit code too."""
    with Signals() as signals:
        conversation = Conversation(target, progress, signals)
        report = conversation.ask(request)
    conclude(report, target, progress, summarise, request.rollback)
    return report, exit_code(report, conversation.signal)


def conclude(
    report: Report,
    target: Target,
    progress: Progress,
    summarise: Callable[[Report], str],
    is_rolled_back: bool = True,
) -> None:
    show_trouble(report, target, is_rolled_back)
    if report.is_success:
        progress.summary(summarise(report))


def end_lease(conversation: Conversation, target: Target, progress: Progress) -> bool:
    """Tear down, by a new supervisor if need be, and tell whether all went well."""
    try:
        report = conversation.release()
    except SupervisorDied:
        report = conversation.clear_up()
    if report.undone or not report.is_success:
        conclude(report, target, progress, summary_of_teardown)
    return report.is_success
