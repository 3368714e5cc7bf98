"""What an `emit` did, and the undoing of it."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import anyio

from revl.agents.emit.running_call import RunningCall
from revl.agents.invoking import in_context, invoke
from revl.agents.shared_order import Hold, inside
from revl.agents.shielding import in_own_task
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
        self._running_calls: Sequence[RunningCall] = ()
        self._is_taken = False
        self._undoing = anyio.Lock()

    def take(self) -> None:
        """For `emit`. A second use would lose what the first one owes."""
        if self._is_taken:
            raise ValueError("this report belongs to another emit; pass a new revl.Report()")
        self._is_taken = True

    def fill(self, running_calls: Sequence[RunningCall], keep_going: bool) -> None:
        """For `emit`, once no call is running."""
        errors = {n: one.error for n, one in enumerate(running_calls) if one.error is not None}
        stopped_at = None if keep_going else next(iter(errors), None)
        reached = running_calls if stopped_at is None else running_calls[: stopped_at + 1]
        self.results = [errors.get(n, one.result) for n, one in enumerate(reached[:stopped_at])]
        self.audit = [value for one in reached for value in one.audit]
        self.errors = {n: error for n, error in errors.items() if n < len(reached)}
        self._running_calls = running_calls

    @property
    def owed(self) -> list[int]:
        """The positions of the calls that `undo` would still undo."""
        return [number for number, one in enumerate(self._running_calls) if one.compensations]

    async def undo(self, *, force: bool = False) -> None:
        """Undo the calls in reverse order. Raises EmitError if any is still owed afterwards.

        A saved path that has changed since its call is restored only with `force`.
        """
        for running_call in self._running_calls:
            running_call.setting.saving.is_undo_due = True
        await self.try_undo(force)
        if self.undo_errors:
            first = next(iter(self.undo_errors.values()))
            raise EmitError(self.describe_undo_errors(), self) from first

    async def try_undo(self, force: bool = False) -> None:
        """As `undo`, but failures are only noted in `undo_errors`."""

        async def shielded() -> None:
            with anyio.CancelScope(shield=True):
                async with self._undoing:
                    await self._undo_owed(force)

        await in_own_task(shielded)

    def describe_undo_errors(self) -> str:
        failed = [
            f"the undo of call {number}, {self._running_calls[number].call!r}, raised {error!r}"
            for number, error in self.undo_errors.items()
        ]
        return "; ".join([*failed, f"still owed: calls {self.owed}"])

    async def _undo_owed(self, force: bool) -> None:
        owed = self.owed
        left: set[tuple[Use, ...] | None] = set()  # the uses of later calls that stay owed

        async def act(place: int) -> None:
            running_call = self._running_calls[owed[place]]
            uses = None if running_call.item.uses is None else tuple(running_call.item.uses)
            try:
                # Undone out of turn, a retry would put back the state from between two calls.
                if not any(uses is None or x is None or first_conflict(uses, x) for x in left):
                    await _undo_call(running_call, force)
            finally:
                if running_call.compensations:
                    left.add(uses)

        backwards = plan_reversal(plan_sequence(range(len(owed))))
        outcome = await run(backwards, act, anyio.create_task_group, OnFailure.CONTINUE)
        self.undo_errors = {owed[place]: error for place, error in outcome.failures.items()}
        log = logging.getLogger("revl")
        for one in self._running_calls:
            if one.is_in_doubt:
                log.error("%r was cut off and is not idempotent, so it was not undone", one.call)

    def __repr__(self) -> str:
        return f"Report(results={self.results!r}, audit={self.audit!r})"


async def _undo_call(running_call: RunningCall, force: bool) -> None:
    async def run_step(step: Callable[[], Any]) -> None:
        context = running_call.setting.context.copy()
        context.run(inside.set, hold)
        await in_context(context, invoke(step, in_thread=running_call.declaration.thread))

    hold = Hold(set(), running_call.claim, inside.get())
    try:
        await hold.wait()
        if not force:  # all first, so that a move is not undone by half
            for saved in running_call.saved:
                await run_step(saved.check_unchanged)
        try:
            while running_call.compensations:
                await run_step(running_call.compensations[-1])
                running_call.compensations.pop()
        except Exception:
            if not force:  # a retry must not take our own changes for someone else's
                await run_step(running_call.note_files_as_left)
            raise
    finally:
        hold.leave()


class EmitError(Exception):
    """A call failed, or the stream of calls, or an undo. `report` holds what was done."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message)
        self.report = report
