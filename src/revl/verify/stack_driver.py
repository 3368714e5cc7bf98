"""Boots and tears down for `revl verify`, under a lease, so that nothing outlives this command."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

from revl.client.link.conversation import Conversation, Interruptions, Observer
from revl.client.link.lease import Lease
from revl.client.status import read_status
from revl.client.target import Target
from revl.core.errors import UsageError
from revl.manifest.model import Manifest
from revl.protocol import Boot, Result
from revl.state.journal.records import Owner
from revl.state.timings import Timings, read_timings


class VerifyInterrupted(Exception):
    def __init__(self, signal: int | None, result: Result) -> None:
        super().__init__()
        self.signal = signal
        self.result = result


def refuse_a_live_stack(target: Target) -> None:
    if (state := read_status(target.location).state) != "down":
        raise UsageError(
            f"the stack is {state}, and verify must boot it from nothing; "
            f"run `{target.command('teardown')}` first"
        )


class StackDriver:
    def __init__(
        self,
        target: Target,
        observer: Observer,
        signals: Interruptions,
        announce: Callable[[str], None],
    ) -> None:
        """`announce` is given a line before each boot."""
        import revl.supervisor.listener  # noqa: F401  (loaded once, and not after each fork)

        self.target = target
        self._signals = signals
        self._observer = observer
        self._announce = announce
        self._conversation = Conversation(target, self._observer, signals)
        self._boots = 0
        self._has_debts = False
        self._began = time.monotonic()

    def boot(self, manifest: Manifest, purpose: str) -> tuple[Result, Timings | None]:
        """A boot that fails has been rolled back by the time this returns."""
        location = self.target.location
        for number in self._signals.take():
            raise VerifyInterrupted(number, Result())
        if not self._has_debts and read_status(location).state != "down":
            raise VerifyInterrupted(None, Result(error="something else booted the stack meanwhile"))
        self._boots += 1
        seconds = time.monotonic() - self._began
        self._announce(f"{seconds:7.1f}s  boot {self._boots}: {purpose}")
        with suppress(FileNotFoundError):
            os.unlink(location.timings)
        self._conversation = Conversation(self.target, self._observer, self._signals)
        result = Lease(self._conversation).take(
            Boot(manifest, self.target.caller(), (), Owner.RUN, fresh=True)
        )
        if result.is_success and self._conversation.signal:
            self.tear_down()
        if not result.is_success:
            self._check(result)
        return result, read_timings(location.timings) if os.path.exists(location.timings) else None

    def tear_down(self) -> Result:
        result = Lease(self._conversation).release()
        self._check(result)
        return result

    def _check(self, result: Result) -> None:
        self._has_debts = bool(result.left)
        if self._conversation.signal or result.cancelled or (result.error and not result.left):
            raise VerifyInterrupted(self._conversation.signal, result)
