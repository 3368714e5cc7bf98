"""What an `emit` did, and the undoing of it."""

import logging
from collections.abc import Sequence
from typing import Any

import anyio

from revl.agents.emit.running_call import RunningCall
from revl.agents.invoking import in_context, invoke
from revl.agents.shielding import uninterrupted
from revl.core.engine import OnFailure, run
from revl.core.planner import Use, first_conflict, plan_reversal, plan_sequence


class Report:
    """`results` and `audit` are in request order. After a stop they end at the failed call.

    Pass a new one to `emit`, to have it even if `emit` is cancelled.
    """

    def __init__(self) -> None:
        self.results: list[Any] = []
        self.audit: list[Any] = []
        self.errors: dict[int, Exception] = {}
        self.undo_errors: dict[int, Exception] = {}
        self._firings: Sequence[RunningCall] = ()
        self._is_taken = False
        self._undoing = anyio.Lock()

    def take(self) -> None:
        """For `emit`. A second use would lose what the first one owes."""
        if self._is_taken:
            raise ValueError("this report belongs to another emit; pass a new revl.Report()")
        self._is_taken = True

    def fill(self, firings: Sequence[RunningCall], keep_going: bool) -> None:
        """For `emit`, once no call is running."""
        failed = (number for number, firing in enumerate(firings) if firing.error is not None)
        stopped_at = None if keep_going else next(failed, None)
        reached = firings if stopped_at is None else firings[: stopped_at + 1]
        self.results = [
            firing.result if firing.error is None else firing.error
            for firing in firings[:stopped_at]
        ]
        self.audit = [value for firing in reached for value in firing.audit]
        self.errors = {n: one.error for n, one in enumerate(reached) if one.error is not None}
        self._firings = firings

    @property
    def owed(self) -> list[int]:
        """The positions of the calls that `undo` would still undo."""
        return [number for number, firing in enumerate(self._firings) if firing.compensations]

    async def undo(self) -> None:
        """Undo the calls in reverse order. Raises EmitError if any is still owed afterwards."""
        for firing in self._firings:
            firing.setting.saving.is_undo_due = True
        await self.try_undo()
        if self.undo_errors:
            first = next(iter(self.undo_errors.values()))
            raise EmitError(self.describe_undo_errors(), self) from first

    async def try_undo(self) -> None:
        """As `undo`, but failures are only noted in `undo_errors`."""
        await uninterrupted(self._undo_owed)

    def describe_undo_errors(self) -> str:
        failed = [
            f"the undo of call {number}, {self._firings[number].call!r}, raised {error!r}"
            for number, error in self.undo_errors.items()
        ]
        return "; ".join([*failed, f"still owed: calls {self.owed}"])

    async def _undo_owed(self) -> None:
        async with self._undoing:
            owed = self.owed
            held = _HeldBack()

            async def act(place: int) -> None:
                firing = self._firings[owed[place]]
                try:
                    while firing.compensations and not held.covers(firing):
                        undo = invoke(firing.compensations[-1], in_thread=firing.declaration.thread)
                        await in_context(firing.setting.context.copy(), undo)
                        firing.compensations.pop()
                finally:
                    if firing.compensations:
                        held.add(firing)

            outcome = await run(
                plan_reversal(plan_sequence(range(len(owed)))), act, OnFailure.CONTINUE
            )
            self.undo_errors = {owed[place]: error for place, error in outcome.failures.items()}
            for firing in (firing for firing in self._firings if firing.is_in_doubt):
                log = logging.getLogger("revl")
                log.error("%r was cut off and is not idempotent, so it was not undone", firing.call)

    def __repr__(self) -> str:
        return f"Report(results={self.results!r}, audit={self.audit!r})"


class _HeldBack:
    """An undo waits while a later one that conflicts with it is owed.

    Otherwise a retry would put back the state from between the two calls.
    """

    def __init__(self) -> None:
        self._uses: set[Use] = set()
        self._has_any = self._has_undeclared = False

    def add(self, firing: RunningCall) -> None:
        self._has_any = True
        self._has_undeclared |= firing.item.uses is None
        self._uses.update(firing.item.uses or ())

    def covers(self, firing: RunningCall) -> bool:
        if firing.item.uses is None or self._has_undeclared:
            return self._has_any
        return first_conflict(self._uses, firing.item.uses) is not None


class EmitError(Exception):
    """A call failed, or the stream of calls, or an undo. `report` holds what was done."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message)
        self.report = report
