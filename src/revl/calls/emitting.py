"""Plans a list of calls, and makes them."""

import logging
import os
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Literal

import anyio

from revl.calls.declaration import Call
from revl.calls.firing import Firing, Setting, emitting_threads
from revl.calls.invoking import in_context, invoke
from revl.calls.report import EmitError, Report
from revl.calls.shielding import cancellation_test, in_own_task
from revl.engine import GaveUp, OnFailure, run
from revl.planner import Plan, Use, plan_list

OnError = Literal["stop", "continue"]
Root = str | os.PathLike[str] | None
Approve = Callable[[Call], bool | Awaitable[bool]]

# For a cancelled call whose undo would be in doubt if it were cut off.
SECONDS_TO_FINISH = 10.0


class NotApproved(PermissionError):
    """The error of a call that needed approval, and did not get it."""


def plan(calls: Iterable[Call], *, on_error: OnError = "stop", root: Root = None) -> Plan:
    """Who would wait for whom, with file paths resolved as they are now. Makes no call."""
    folder, setting = real_root(root), setting_for(root)
    items = [Firing(one, setting).resolve(folder) for one in calls]
    return plan_list(items, keeps_going(on_error))


async def emit(
    calls: Iterable[Call],
    *,
    limit: int | None = 4,
    on_error: OnError = "stop",
    root: Root = None,
    approve: Approve | None = None,
    report: Report | None = None,
) -> Report:
    """Make the calls, overlapped where their declarations allow, with the sequential result.

    With `on_error="stop"` a failure undoes what has fired, and raises EmitError. With
    `"continue"` every call is made, and exceptions take the place of results. A `report` that is
    passed in is filled however this ends, even by a cancellation.
    """
    check_limit(limit)
    keep_going, setting, is_held = keeps_going(on_error), setting_for(root), report is not None
    firings = [Firing(one, setting) for one in calls]
    emitting = _Emitting(firings, keep_going, approve, may_undo=is_held or not keep_going)
    report = Report() if report is None else report
    if not isinstance(report, Report):
        raise TypeError(f"report is a new revl.Report(), not {report!r}")
    report.take()
    emitting_threads.append(threading.get_ident())
    try:
        await in_own_task(partial(emitting.run, limit, real_root(root)), emitting.on_cancel)
        if emitting.fatal:
            raise emitting.fatal
    except BaseException:
        for firing in firings:
            firing.note_interruption()
        report.fill(firings, keep_going)
        if not keep_going:
            await emitting.undo(report, is_seen=False)
        raise
    finally:
        emitting_threads.remove(threading.get_ident())
    report.fill(firings, keep_going)
    if keep_going or not report.errors:
        return report
    await emitting.undo(report, is_seen=True)
    [(number, error)] = report.errors.items()
    message = f"call {number}, {emitting.firings[number].call!r}, raised {error!r}"
    undoing = f"; {report.describe_undo_errors()}" if report.undo_errors else ""
    raise EmitError(message + undoing, report) from error


def keeps_going(on_error: OnError) -> bool:
    if on_error not in ("stop", "continue"):
        raise ValueError(f'on_error is "stop" or "continue", not {on_error!r}')
    return on_error == "continue"


def check_limit(limit: int | None) -> None:
    if limit is not None and (type(limit) is not int or limit < 1):
        raise ValueError(f"limit is a whole number from 1, or None, not {limit!r}")


def real_root(root: Root) -> str:
    return os.path.realpath(root or os.curdir)


def setting_for(root: Root) -> Setting:
    return Setting(real_root(root) if root else None)


def parts_of(firings: Sequence[Firing]) -> Iterator[Sequence[Firing]]:
    """An undeclared call may move or link files, so paths after it are resolved after it."""
    start = barrier = 0
    for number, firing in enumerate(firings):
        if firing.declaration.templates is None:
            barrier = number + 1
        elif barrier > start and firing.declaration.has_paths:
            yield firings[start:barrier]
            start = barrier
    yield firings[start:]


class _Emitting:
    def __init__(
        self, firings: list[Firing], keep_going: bool, approve: Approve | None, may_undo: bool
    ) -> None:
        self.firings = firings
        self.fatal: BaseException | None = None  # such as SystemExit, raised by a call
        self._keep_going = keep_going
        self._approve = approve
        self._may_undo = may_undo
        self._is_cancelled = cancellation_test()
        self._shields: set[anyio.CancelScope] = set()

    async def run(self, limit: int | None, root: str) -> None:
        on_failure = OnFailure.CONTINUE if self._keep_going else OnFailure.FINISH_EARLIER
        lasting: set[Use] = set()
        for part in parts_of(self.firings):
            planned = plan_list(
                [firing.resolve(root) for firing in part], self._keep_going, lasting
            )
            outcome = await run(planned, partial(self._act, part), on_failure, limit, self._stopped)
            for number, error in outcome.failures.items():
                part[number].error = error
            if self._stopped() or (outcome.failures and not self._keep_going):
                return

    def on_cancel(self) -> None:
        for shield in self._shields:
            shield.deadline = anyio.current_time() + SECONDS_TO_FINISH

    async def undo(self, report: Report, is_seen: bool) -> None:
        """If no EmitError will tell the caller, what could not be undone is logged."""
        try:
            await report.try_undo()
        except BaseException:
            is_seen = False
            raise
        finally:
            log = logging.getLogger("revl")
            if report.undo_errors and not is_seen:
                log.error("after a cancellation, %s", report.describe_undo_errors())
            for firing in (firing for firing in self.firings if firing.is_in_doubt):
                log.error("%r was cut off and is not idempotent, so it was not undone", firing.call)

    def _stopped(self) -> bool:
        return self.fatal is not None or self._is_cancelled()

    async def _act(self, part: Sequence[Firing], number: int) -> None:
        firing = part[number]
        if firing.error is not None:
            raise firing.error
        try:
            if firing.declaration.approval:
                await self._ask(firing)
            if firing.could_end_in_doubt and self._may_undo:
                await self._fire_shielded(firing)
            else:
                await in_context(firing.setting.context.copy(), firing.fire())
        except Exception:
            raise
        except BaseException as error:
            if self._is_cancelled() and isinstance(error, anyio.get_cancelled_exc_class()):
                raise
            self.fatal = self.fatal or error
            raise GaveUp from None

    async def _fire_shielded(self, firing: Firing) -> None:
        with anyio.CancelScope(shield=True) as shield:
            self._shields.add(shield)
            try:
                await in_context(firing.setting.context.copy(), firing.fire())
            finally:
                self._shields.remove(shield)

    async def _ask(self, firing: Firing) -> None:
        call = firing.call
        if self._approve is None:
            raise NotApproved(f"{call!r} needs approval, and emit has no `approve` callback")
        answer = await invoke(partial(self._approve, call), firing.setting.threads)
        if answer and answer is not True:  # such as the "n" from input()
            raise NotApproved(f"{call!r} is approved only by True, and `approve` gave {answer!r}")
        if not answer:
            raise NotApproved(f"{call!r} was not approved")
        if self._stopped():
            raise GaveUp
