"""Sends a request from the command line, and shows how it goes."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

from revl.cli.sessions.questions import with_consent
from revl.cli.views.advice import stopped_lines
from revl.cli.views.progress import Progress
from revl.cli.views.result import (
    exit_code,
    result_document,
    show_trouble,
    show_what_follows,
    summary_of,
)
from revl.cli.views.services import off_lines, off_reasons
from revl.cli.views.text import is_terminal, print_json, safe, say
from revl.client.addresses import why_misdirected
from revl.client.link.conversation import Conversation
from revl.client.link.lease import Lease, scope_after
from revl.client.target import Target
from revl.core.errors import RevlError
from revl.host.process.signals import Signals
from revl.manifest.model import Manifest
from revl.manifest.variables.scope import NO_COMPONENT
from revl.protocol import Boot, Emit, Release, Request, Restart, Result, Start, Stop
from revl.state.journal.records import Owner


def progress_for(target: Target, is_quiet: bool, manifest: Manifest | None = None) -> Progress:
    progress = Progress(is_quiet)
    if not is_quiet and _has_the_terminal():
        from revl.cli.views.live_progress import LiveProgress

        progress = LiveProgress(target.location.logs)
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
    target: Target, request: Request, is_quiet: bool, as_json: bool = False
) -> tuple[Result, int]:
    """For a request that needs no lease. Returns the exit code too."""
    progress = progress_for(
        target, is_quiet, request.manifest if isinstance(request, Boot) else None
    )
    signal = None

    def attempt(sent: Request) -> Result:
        nonlocal signal
        result, signal = send(target, sent, progress)
        return result

    result = with_consent(request, attempt)
    conclude(request, result, target, progress)
    if result.failures and not result.left and isinstance(request, Boot | Start | Restart):
        from revl.client.status import read_status

        with suppress(RevlError):  # the failure itself may be that the journal cannot be read
            status, names = read_status(target.location), (one.name for one in result.failures)
            show_what_follows(status.states_of(names), request, target)
    if as_json:
        print_json(
            result_document(result)
            | ({"off": off_reasons(request.manifest)} if isinstance(request, Boot) else {})
        )
    return result, exit_code(result, signal)


def send(target: Target, request: Request, progress: Progress) -> tuple[Result, int | None]:
    """Also the first signal that came meanwhile."""
    with Signals() as signals:
        conversation = Conversation(target, progress, signals)
        return conversation.ask(request), conversation.signal


def control(target: Target, request: Start | Stop | Restart, is_quiet: bool, as_json: bool) -> int:
    from revl.client.status import read_status

    if read_status(target.location).state == "down":
        raise RevlError(f"the stack is down; `{target.command('boot')}` starts it")
    return carry_out(target, request, is_quiet, as_json)[1]


def conclude(request: Request, result: Result, target: Target, progress: Progress) -> None:
    is_kept = (isinstance(request, Boot) and not request.rollback) or (
        isinstance(request, Emit) and request.keep_going
    )
    show_trouble(
        result, target, not is_kept, isinstance(request, Boot) and request.owner is Owner.BOOT
    )
    for note in result.notes:
        say(safe(f"note: {note}"))
    if result.is_success:
        progress.summary(summary_of(request, result, target))
        if isinstance(request, Boot) and request.owner is not Owner.RUN:
            _show_services(request, result, target, progress)
    elif result.failures:  # a need that is stopped may well be the cause
        for line in stopped_lines(result.stopped, target):
            say(safe(f"  {line}"))


def _show_services(request: Boot, result: Result, target: Target, progress: Progress) -> None:
    settings = request.manifest.settings
    if settings.dialled_ports:
        variables = scope_after(request, result, target).variables(NO_COMPONENT, result.outputs)
        if cause := why_misdirected(settings, result.ports, result.outputs, variables):
            say("\n".join(map(safe, f"note: {cause}".split("\n"))))
    if not request.names and (lines := off_lines(request.manifest)):
        progress.summary("\n".join(lines))


def end_lease(lease: Lease, target: Target, progress: Progress) -> bool:
    """Tell whether all went well."""
    result = lease.release()
    if result.undone or not result.is_success:
        conclude(Release(), result, target, progress)
    return result.is_success
