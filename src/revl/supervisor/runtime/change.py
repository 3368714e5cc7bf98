"""One request while it is under way."""

from asyncio import Semaphore
from collections.abc import Mapping, Sequence

from revl import protocol
from revl.core.engine.flags import Flag
from revl.core.engine.tasks import current_time
from revl.decisions.consent import Consent
from revl.decisions.debts import Policy
from revl.decisions.precedents import Precedents
from revl.protocol import Boot, Emit, Failure, Request, Restart, Result, Start, Teardown
from revl.state.journal.records import Owner


class Failed(Exception):
    def __init__(self, name: str, cause: str, log: list[str] | None = None) -> None:
        super().__init__(cause)
        self.failure = Failure(name, cause, log or [])


class NotStarted(Failed):
    """So it changed nothing."""


class Change:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.result = Result()
        self.began = current_time()
        self.jobs = request.jobs if isinstance(request, Boot | Emit) else None
        self.rollback = not isinstance(request, Boot) or request.rollback
        self.keep_going = isinstance(request, Emit) and request.keep_going
        self.policy = Policy(forget=isinstance(request, Boot) and request.forget)
        if isinstance(request, Teardown):
            self.policy = request.policy
        self.consent = Consent()
        if isinstance(request, Boot) and request.owner is Owner.RUN:
            self.consent = Consent(is_run=True)
        elif isinstance(request, Boot | Start | Restart):
            self.consent = Consent(request.approved, request.names)
        self.is_restoring = isinstance(request, protocol.Restore)
        self.is_replacing_data = isinstance(request, protocol.Restore | protocol.Reset)
        self.is_fresh = isinstance(request, Boot) and request.fresh
        self.reads_inputs = isinstance(request, Boot)  # of the steps that are done
        self.restarted = request.names if isinstance(request, Restart) else ()  # and never skipped
        # Of the plan that is running: what needs each live component, and what each waits for.
        self.dependants: Mapping[str, Sequence[str]] = {}
        self.precedents = Precedents(None)
        self.caches_to_trim: dict[str, int] = {}  # to this size, as it has stored something
        self.setup_snapshot = ""  # the folder of the one that its servers share
        self.spared_snapshots: set[str] = set()  # which its notes tell the user to restore
        self.has_swept_drafts = False
        self.halted = Flag()  # nothing more starts
        self.waits_ended = Flag()  # nor is readiness worth waiting for
        self.cancelled = Flag()  # running steps are stopped
        self.hurried = Flag()  # processes are killed without their time to stop
        self.abandoned = Flag()  # even running `down`s are cut off
        self.is_over = Flag()
        self.slots = Semaphore(1)  # for running steps

    @property
    def is_teardown(self) -> bool:
        return isinstance(self.request, Teardown | protocol.Release)

    def fail(self, failure: Failure) -> None:
        if failure not in self.result.failures:
            self.result.failures.append(failure)
        self.halt()

    def halt(self) -> None:
        self.halted.set()
        if self.rollback:
            self.waits_ended.set()

    def cancel(self, why: str) -> None:
        """A teardown is what a cancelled change ends with, so it is never cancelled itself."""
        if not self.is_teardown and not self.cancelled:
            self.result.cancelled = why
            for flag in (self.halted, self.waits_ended, self.cancelled):
                flag.set()

    def hurry(self) -> None:
        (self.abandoned if self.hurried else self.hurried).set()

    def elapsed(self) -> float:
        return current_time() - self.began
