"""An async call that is cut off while a thread or a process works for it."""

import asyncio
import os
import sys
import threading
from contextlib import suppress

import anyio
import pytest

import revl


@pytest.mark.parametrize("to_thread", [asyncio.to_thread, anyio.to_thread.run_sync])
@pytest.mark.parametrize("cause", ["timeout", "cancellation"])
def test_the_undo_waits_for_the_thread(cause, to_thread):
    events, undone = [], threading.Event()

    def write():
        undone.wait(0.3)
        events.append("written")

    async def helper():
        await to_thread(write)

    @revl.emission(writes="a", undo=True, timeout=0.1 if cause == "timeout" else None)
    async def tool(limit):
        revl.on_undo(lambda: (events.append("undone"), undone.set()))
        if cause == "cancellation":
            limit.reschedule(asyncio.get_running_loop().time() + 0.1)
        for _ in range(5):
            await helper()

    async def main():
        async with asyncio.timeout(None) as limit:
            await revl.emit([revl.call(tool, limit)])

    with pytest.raises(revl.EmitError if cause == "timeout" else TimeoutError):
        asyncio.run(main())
    assert events == ["written", "undone"]


@pytest.mark.parametrize(("mode", "order"), [("writes", "thread next"), ("reads", "next thread")])
def test_a_later_call_waits_for_a_late_thread_unless_that_only_reads(mode, order):
    events, went_on = [], threading.Event()

    @revl.emission(**{mode: "a"}, timeout=0.05)
    async def tool():
        await asyncio.to_thread(
            lambda: (went_on.wait(0.3 if mode == "writes" else 30), events.append("thread"))
        )

    calls = [revl.call(tool), revl.call(lambda: (events.append("next"), went_on.set()))]
    report = asyncio.run(revl.emit(calls, on_error="continue"))
    assert isinstance(report.results[0], TimeoutError) and events == order.split()


def test_a_call_keeps_its_own_time_limits_and_its_threads_errors():
    release = threading.Event()

    @revl.emission(undo=True)
    async def tool():
        with anyio.move_on_after(0.01) as scope:
            await asyncio.to_thread(release.wait, 30)
        with suppress(TimeoutError):
            async with asyncio.timeout(0.01) as limit:
                await asyncio.to_thread(release.wait, 30)
        release.set()
        with pytest.raises(ZeroDivisionError):
            await asyncio.to_thread(divmod, 1, 0)
        return scope.cancelled_caught, limit.expired(), await asyncio.to_thread(abs, -1)

    assert asyncio.run(revl.emit([revl.call(tool)])).results == [(True, True, 1)]


@pytest.mark.anyio
async def test_a_process_opened_by_anyio_has_ended_before_the_undo():
    @revl.emission(undo=True, timeout=0.3)
    async def tool():
        async with await anyio.open_process([sys.executable, "-c", "input()"]) as process:
            revl.on_undo(lambda: os.kill(process.pid, 0))
            await process.wait()

    with pytest.raises(revl.EmitError, match="timed out") as caught:
        await revl.emit([revl.call(tool)])
    assert isinstance(caught.value.report.undo_errors[0], ProcessLookupError)
