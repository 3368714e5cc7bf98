"""The report of an emit that ends early, and undo from a call's own threads."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

import revl

pytestmark = pytest.mark.anyio


async def edit(edits, name):
    revl.on_undo(lambda: edits.remove(name))
    edits.append(name)
    revl.record(name)
    return name


@pytest.mark.parametrize("ending", [TimeoutError, SystemExit, KeyboardInterrupt])
@pytest.mark.parametrize("on_error", ["continue", "stop"])
async def test_results_and_undo_are_to_be_had_after_an_early_end(ending, on_error):
    edits, report = [], revl.Report()

    async def end():
        await edit(edits, "half")
        if ending is not TimeoutError:
            raise ending
        scope.deadline = anyio.current_time()
        await anyio.sleep_forever()

    calls = [revl.call(edit, edits, "a"), revl.call(end), revl.call(edit, edits, "b")]
    with pytest.raises(ending), anyio.fail_after(None) as scope:
        await revl.emit(calls, on_error=on_error, report=report)
    assert (report.results[0], report.audit) == ("a", ["a", "half"])
    assert isinstance(report.errors[1], revl.Interrupted) and "cut off" in str(report.errors[1])
    if on_error == "continue":
        assert "did not start" in str(report.results[2])
        assert (edits, report.owed) == (["a", "half"], [0, 1])
        await report.undo()
    assert edits == []


async def test_undo_works_inside_the_cancelled_scope_and_a_call_with_an_undo_may_finish():
    edits, report = [], revl.Report()

    @revl.emission(writes="a", undo=edits.remove)
    async def add(name):
        scope.cancel()
        await anyio.lowlevel.checkpoint()
        edits.append(name)

    with anyio.CancelScope() as scope:
        try:
            await revl.emit([revl.call(add, "a")], on_error="continue", report=report)
        finally:
            seen = list(edits)
            await report.undo()
    assert (seen, edits, scope.cancelled_caught) == (["a"], [], True)


def test_the_report_outlives_asyncios_own_timeout_and_the_event_loop():
    edits, report = [], revl.Report()

    async def hang(limit):
        limit.reschedule(0)
        await asyncio.Event().wait()

    async def main():
        async with asyncio.timeout(None) as limit:
            calls = [revl.call(edit, edits, "a"), revl.call(hang, limit)]
            await revl.emit(calls, on_error="continue", report=report)

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert (report.results[0], edits) == ("a", ["a"])
    asyncio.run(report.undo())
    assert edits == []


async def test_a_report_serves_one_emit():
    report = revl.Report()
    assert await revl.emit([revl.call(abs, -1)], report=report) is report
    with pytest.raises(ValueError, match="another emit"):
        await revl.emit([revl.call(sys.exit)], report=report)
    with pytest.raises(TypeError, match=r"revl\.Report\(\)"):
        await revl.emit([revl.call(sys.exit)], report=revl.Report)
    assert report.results == [1]


async def test_undo_from_a_calls_own_pool_is_kept_if_wrapped_and_otherwise_warns():
    undone = []

    def work(number):
        revl.on_undo(lambda: undone.append(number))

    def fan_out(wrap):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(wrap(work), range(6)))

    await (await revl.emit([revl.call(fan_out, revl.in_this_call)])).undo()
    assert sorted(undone) == list(range(6))
    with pytest.warns(RuntimeWarning, match="on_undo did nothing.*in_this_call"):
        await revl.emit([revl.call(fan_out, lambda function: function)])


@pytest.mark.filterwarnings("error")
def test_no_warning_comes_outside_emit():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(revl.on_undo, pytest.fail).result() is None


@pytest.mark.filterwarnings("error")
async def test_an_undo_may_call_a_function_that_registers_its_own():
    values = []

    def put(value):
        revl.on_undo(lambda: put("old"))
        values.append(value)

    with pytest.raises(SystemExit):
        await revl.emit([revl.call(put, "new"), revl.call(sys.exit)])
    assert values == ["new", "old"]
