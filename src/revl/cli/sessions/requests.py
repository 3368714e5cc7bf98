"""Sends a request from the command line, and shows how it goes."""

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

from revl.cli.sessions.questions import is_in_foreground, with_consent
from revl.cli.views.progress import Progress
from revl.cli.views.result import (
    exit_code,
    result_document,
    show_trouble,
    show_what_follows,
    stopped_lines,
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


def progress_for(target: Target, is_quiet: bool, request: Request | None = None) -> Progress:
    progress = Progress(is_quiet)
    # A job in the background would redraw over the prompt.
    if not is_quiet and is_terminal(sys.stderr) and is_in_foreground(sys.stderr):
        from revl.cli.views.live_progress import LiveProgress

        progress = LiveProgress(target.location.logs)
    if isinstance(request, Boot):
        progress.waits_for = _waits_in(request.manifest)
    return progress


def _waits_in(manifest: Manifest) -> Callable[[str], Iterable[str]]:
    names = list(manifest.components)
    numbers = {name: number for number, name in enumerate(names)}
    plan = cache(lambda: manifest.plan(list(manifest.components.values())))
    return lambda name: (names[other] for other in plan().waits_for(numbers[name]))


def carry_out(target: Target, request: Request, is_quiet: bool, as_json: bool = False) -> int:
    """For a request that needs no lease. Returns the exit code."""
    result, code = result_of(target, request, is_quiet)
    if as_json:
        off = {"off": off_reasons(request.manifest)} if isinstance(request, Boot) else {}
        print_json(result_document(result) | off)
    return code


def result_of(target: Target, request: Request, is_quiet: bool) -> tuple[Result, int]:
    progress = progress_for(target, is_quiet, request)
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
    return result, exit_code(result, signal)


def send(target: Target, request: Request, progress: Progress) -> tuple[Result, int | None]:
    """Also the first signal that came meanwhile."""
    with Signals() as signals:
        conversation = Conversation(target, progress, signals)
        return conversation.ask(request), conversation.signal


def control(target: Target, request: Start | Stop | Restart, is_quiet: bool, as_json: bool) -> int:
    from revl.client.status import read_status

    if read_status(target.location).state == "down":
        raise target.down_error()
    return carry_out(target, request, is_quiet, as_json)


def conclude(request: Request, result: Result, target: Target, progress: Progress) -> None:
    is_kept = (isinstance(request, Boot) and not request.rollback) or (
        isinstance(request, Emit) and request.keep_going
    )
    is_boot = isinstance(request, Boot) and request.owner is Owner.BOOT
    show_trouble(result, target, not is_kept, is_boot)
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
