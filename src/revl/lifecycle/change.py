"""One boot, teardown, restart or emit while it is under way."""

import asyncio
import time

from revl.control.messages import Failure, Report, Request
from revl.host.waiting import Flag


class Failed(Exception):
    def __init__(self, name: str, cause: str, log: list[str] | None = None) -> None:
        super().__init__(cause)
        self.failure = Failure(name, cause, log or [])


class Change:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.report = Report()
        self.began = time.monotonic()
        self.halted = Flag()  # nothing more starts
        self.waits_ended = Flag()  # nor is readiness worth waiting for
        self.cancelled = Flag()  # running steps are stopped
        self.hurried = Flag()  # processes are killed without their time to stop
        self.abandoned = Flag()  # even running `down`s are cut off
        self.slots = asyncio.Semaphore()

    def fail(self, failure: Failure) -> None:
        if failure not in self.report.failures:
            self.report.failures.append(failure)
        self.halt()

    def halt(self) -> None:
        self.halted.set()
        if self.request.rollback:
            self.waits_ended.set()

    def cancel(self, why: str) -> None:
        """A teardown is what a cancelled change ends with, so it is never cancelled itself."""
        if self.request.kind != "teardown" and not self.cancelled:
            self.report.cancelled = why
            for flag in (self.halted, self.waits_ended, self.cancelled):
                flag.set()

    def hurry(self) -> None:
        (self.abandoned if self.hurried else self.hurried).set()

    def elapsed(self) -> float:
        return time.monotonic() - self.began
