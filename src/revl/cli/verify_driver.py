"""Boots and tears down for `revl verify`, under a lease, so that nothing outlives this command."""

import os
import time
from contextlib import suppress
from typing import NoReturn

from revl.cli.conversation import Conversation, SupervisorDied, caller_of
from revl.cli.progress import Progress
from revl.cli.signals import Signals
from revl.cli.target import Target
from revl.control.messages import Event, Report, Request
from revl.control.status import read_status
from revl.control.timings import Timings, read_timings
from revl.errors import UsageError
from revl.manifest.model import Manifest


class Interrupted(Exception):
    def __init__(self, signal: int | None, report: Report) -> None:
        super().__init__()
        self.signal = signal
        self.report = report


def refuse_a_live_stack(target: Target) -> None:
    if (state := read_status(target.location).state) != "down":
        raise UsageError(
            f"the stack is {state}, and verify must boot it from nothing; "
            f"run `{target.command('teardown')}` first"
        )


class _Background(Progress):
    """Of each boot, only notices and the line on what is still awaited."""

    def is_worth_a_line(self, event: Event) -> bool:
        return event.progress == "notice"


class StackDriver:
    def __init__(self, target: Target, signals: Signals, is_quiet: bool) -> None:
        import revl.supervisor.server  # noqa: F401  (loaded once, and not after each fork)

        self._target = target
        self._signals = signals
        self._progress = _Background(is_quiet)
        self._conversation = Conversation(target, self._progress, signals)
        self._boots = 0
        self._has_debts = False
        self._began = time.monotonic()

    def boot(self, manifest: Manifest, purpose: str) -> tuple[Report, Timings | None]:
        location = self._target.location
        for number in self._signals.take():
            raise Interrupted(number, Report())
        if not self._has_debts and read_status(location).state != "down":
            raise Interrupted(None, Report(error="something else booted the stack meanwhile"))
        self._boots += 1
        seconds = time.monotonic() - self._began
        self._progress.summary(f"{seconds:7.1f}s  boot {self._boots}: {purpose}")
        with suppress(FileNotFoundError):
            os.unlink(location.timings)
        self._conversation = Conversation(self._target, self._progress, self._signals)
        request = Request("boot", location, [], manifest, caller_of(self._target), "run")
        try:
            report = self._conversation.ask(request)
        except SupervisorDied:
            self._clear_up()
        if report.is_success and self._conversation.signal:
            self.tear_down()
        if not report.is_success:
            self._check(report)
        return report, read_timings(location.timings) if os.path.exists(location.timings) else None

    def tear_down(self) -> Report:
        try:
            report = self._conversation.release()
        except SupervisorDied:
            self._clear_up()
        self._check(report)
        return report

    def _check(self, report: Report) -> None:
        self._has_debts = bool(report.left)
        if self._conversation.signal or report.cancelled or (report.error and not report.left):
            raise Interrupted(self._conversation.signal, report)

    def _clear_up(self) -> NoReturn:
        report = self._conversation.clear_up()
        raise Interrupted(self._conversation.signal, report)
