"""An async call that is cut off while a thread or a process works for it."""

import asyncio
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial

import anyio
import psutil
import pytest

import revl


def in_executor(work):
    return asyncio.get_running_loop().run_in_executor(None, work)


def gathered(work):
    return asyncio.gather(asyncio.to_thread(work))


@pytest.mark.parametrize(
    "to_thread", [asyncio.to_thread, anyio.to_thread.run_sync, in_executor, gathered]
)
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


@pytest.mark.parametrize("to_thread", [asyncio.to_thread, in_executor])
def test_a_gate_keeps_the_place_of_a_call_that_timed_out_until_its_job_ends(to_thread):
    events, went_on, gate = [], threading.Event(), revl.Gate()

    async def tool():
        await to_thread(lambda: (went_on.wait(0.2), events.append("job")))

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(gate.run("tool", {}, tool), 0.05)
        await gate.run("next", {}, lambda: (events.append("next"), went_on.set()))

    asyncio.run(main())
    assert events == ["job", "next"]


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


def test_a_call_that_fails_waits_for_its_other_jobs_in_any_executor(tmp_path):
    file = tmp_path / "file"

    @revl.emission(undo=True)
    async def tool(pool):
        revl.restore_on_undo(file)
        write = partial(os.system, f"touch {tmp_path}/started; sleep 0.2; touch {file}")
        asyncio.get_running_loop().run_in_executor(pool, write)
        raise LookupError

    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        pytest.raises(revl.EmitError, match="LookupError"),
    ):
        asyncio.run(revl.emit([revl.call(tool, pool)]))
    assert os.listdir(tmp_path) == ["started"]


@pytest.mark.parametrize("cause", ["emit's limit", "its own limit"])
@pytest.mark.parametrize("library", ["asyncio", "anyio"])
def test_a_command_and_its_children_have_ended_before_the_undo(library, cause):
    command, children, alive = "sleep 20 & echo $!; wait", [], []

    def undo():
        with suppress(psutil.NoSuchProcess):
            alive.extend(one for one in children if one.status() != psutil.STATUS_ZOMBIE)

    async def wait_for(process, pid):
        children.append(psutil.Process(int(pid)))
        async with asyncio.timeout(0 if cause == "its own limit" else None):
            await process.wait()

    @revl.emission(undo=True, timeout=0.5)
    async def tool():
        revl.on_undo(undo)
        if library == "asyncio":
            process = await asyncio.create_subprocess_shell(command, stdout=subprocess.PIPE)
            await wait_for(process, await process.stdout.readline())
        else:
            async with await anyio.open_process(command) as process:
                await wait_for(process, await process.stdout.receive())

    with pytest.raises(revl.EmitError, match="TimeoutError"):
        asyncio.run(revl.emit([revl.call(tool)]))
    assert children and not alive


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
