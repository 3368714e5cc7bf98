"""Plans a list of calls, and makes them."""

import logging
import threading
from collections.abc import AsyncIterable, Iterable
from functools import partial
from typing import Literal

from revl.agents.declaration import Approve, Call
from revl.agents.emit.dispatcher import Dispatcher
from revl.agents.emit.report import EmitError, Report
from revl.agents.emit.running_call import RunningCall, Setting, emitting_threads
from revl.agents.file_paths import Folder
from revl.agents.shielding import in_own_task
from revl.agents.side_work import watch_running_loop
from revl.core.planner import Plan, plan_list
from revl.core.planner.admission import check_limit

OnError = Literal["stop", "continue"]


def plan(calls: Iterable[Call], *, on_error: OnError = "stop", root: Folder = None) -> Plan:
    """Who would wait for whom, with file paths resolved as they are now. Makes no call."""
    setting = Setting(root)
    return plan_list([RunningCall(one, setting).resolve() for one in calls], keeps_going(on_error))


async def emit(
    calls: Iterable[Call] | AsyncIterable[Call],
    *,
    limit: int | None = 4,
    on_error: OnError = "stop",
    root: Folder = None,
    approve: Approve | None = None,
    report: Report | None = None,
) -> Report:
    """Make the calls, overlapped where their declarations allow, with the sequential result.

    With `on_error="stop"` a failure undoes what has fired, and raises EmitError. With
    `"continue"` every call is made, and exceptions take the place of results. A `report` that is
    passed in is filled however this ends, even by a cancellation.
    """
    check_limit(limit)
    if not (report is None or isinstance(report, Report)):
        raise TypeError(f"report is a new revl.Report(), not {report!r}")
    keep_going, setting = keeps_going(on_error), Setting(root)
    may_undo = report is not None or not keep_going
    dispatcher = Dispatcher(setting, limit, keep_going, approve, may_undo)
    running_calls, stream = dispatcher.running_calls, None
    if isinstance(calls, AsyncIterable):
        stream = calls
    else:
        running_calls += [RunningCall(one, setting) for one in calls]
    report = report or Report()
    report.take()
    # From the start, as repeated Ctrl-C can end the event loop before anything below runs.
    setting.saving.is_undo_due = not keep_going
    watch_running_loop()
    emitting_threads.append(thread := threading.get_ident())
    try:
        await in_own_task(partial(dispatcher.run, stream), dispatcher.on_cancel)
        if dispatcher.fatal:
            raise dispatcher.fatal
    except BaseException:
        for running_call in running_calls:
            running_call.note_interruption()
        report.fill(running_calls, keep_going)
        if not keep_going:
            await _undo(report, is_seen=False)
        raise
    finally:
        emitting_threads.remove(thread)
    report.fill(running_calls, keep_going)
    if report.errors and not keep_going:
        [(number, error)] = report.errors.items()
        message = f"call {number}, {running_calls[number].call!r}, raised {error!r}"
    elif dispatcher.stream_error is not None:
        error = dispatcher.stream_error
        message = f"asked for call {len(running_calls)}, the stream of calls raised {error!r}"
    else:
        setting.saving.is_undo_due = False
        return report
    if not keep_going:
        await _undo(report, is_seen=True)
    undoing = f"; {report.describe_undo_errors()}" if report.undo_errors else ""
    raise EmitError(message + undoing, report) from error


def keeps_going(on_error: OnError) -> bool:
    if on_error not in ("stop", "continue"):
        raise ValueError(f'on_error is "stop" or "continue", not {on_error!r}')
    return on_error == "continue"


async def _undo(report: Report, is_seen: bool) -> None:
    """If no EmitError will tell the caller, what could not be undone is logged."""
    try:
        await report.try_undo()
    except BaseException:
        is_seen = False
        raise
    finally:
        if report.owed and not is_seen:
            log = logging.getLogger("revl")
            log.error("after a cancellation, %s", report.describe_undo_errors())
