"""Calls that arrive one by one, time limits, and which thread a call runs on."""

import contextvars
import functools
import random
import sqlite3
import threading

import anyio
import pytest

import revl

pytestmark = pytest.mark.anyio
both_modes = pytest.mark.parametrize("on_error", ["stop", "continue"])


@revl.emission(writes="{name}", idempotent=True, undo=True)
async def add(edits, name, then=lambda: None):
    revl.on_undo(lambda: edits.remove(name))
    edits.append(name)
    then()
    return name


@both_modes
async def test_each_call_starts_before_the_next_arrives_and_overlaps_it(on_error):
    started, second_ran = anyio.Event(), anyio.Event()

    @revl.emission(reads="a")
    async def first():
        started.set()
        await second_ran.wait()

    async def stream():
        yield revl.call(first)
        await started.wait()
        yield revl.call(add, [], "b", second_ran.set)

    with anyio.fail_after(30):
        assert (await revl.emit(stream(), on_error=on_error)).results == [None, "b"]


@both_modes
@pytest.mark.parametrize("cause", [ConnectionError, TypeError])
async def test_a_stream_that_breaks_lets_its_calls_finish_and_gives_the_report(on_error, cause):
    edits, broken = [], anyio.Event()

    async def stream():
        yield revl.call(broken.wait)
        yield revl.call(add, edits, "a")
        broken.set()
        if cause is TypeError:
            yield "no call"
        raise cause

    with pytest.raises(revl.EmitError, match="call 2, the stream") as caught:
        await revl.emit(stream(), on_error=on_error)
    assert isinstance(caught.value.__cause__, cause)
    assert (caught.value.report.results[1], edits) == ("a", ["a"] * (on_error == "continue"))


@pytest.mark.parametrize("is_idle", [True, False])
async def test_a_failure_stops_and_closes_an_endless_stream(is_idle):
    edits, closed = [], []

    async def stream():
        try:
            yield revl.call(add, edits, "a")
            yield revl.call(divmod, 1, 0)
            while True:
                yield await anyio.sleep_forever() if is_idle else revl.call(pytest.fail)
        finally:
            closed.append(True)

    with anyio.fail_after(30), pytest.raises(revl.EmitError, match=r"call 1.*ZeroDivisionError"):
        await revl.emit(stream())
    assert (edits, closed) == ([], [True])


@both_modes
@pytest.mark.parametrize("ending", [TimeoutError, SystemExit])
async def test_a_stream_that_is_cancelled_or_exits(on_error, ending):
    edits, report, added = [], revl.Report(), anyio.Event()

    async def stream():
        yield revl.call(add, edits, "a", added.set)
        await added.wait()
        if ending is SystemExit:
            raise SystemExit
        scope.deadline = anyio.current_time()
        await anyio.sleep_forever()

    with pytest.raises(ending), anyio.fail_after(None) as scope:
        await revl.emit(stream(), on_error=on_error, report=report)
    assert (report.results, edits) == (["a"], ["a"] * (on_error == "continue"))


async def test_a_channel_is_a_stream_and_may_be_empty():
    for size in (0, 3):
        send, receive = anyio.create_memory_object_stream(size)
        with receive:
            with send:
                for number in range(size):
                    send.send_nowait(revl.call(abs, -number))
            assert (await revl.emit(receive)).results == list(range(size))


@both_modes
async def test_a_timeout_fails_only_its_own_call(on_error):
    undone = []

    @revl.emission(writes="a", idempotent=True, undo=lambda: undone.append(1), timeout=0.01)
    async def hang():
        await anyio.sleep_forever()

    quick = revl.emission(writes="a", timeout=60)(lambda: "quick")
    try:
        report = await revl.emit([revl.call(hang), revl.call(quick)], on_error=on_error)
        assert report.results[1] == "quick"
        await report.undo()
    except revl.EmitError as error:
        report = error.report
    assert repr(report.errors[0]) == "TimeoutError('hang() timed out after 0.01s, and was cut off')"
    assert undone == [1]


async def test_a_late_thread_is_left_behind_only_if_it_just_reads():
    events, release = [], threading.Event()

    @revl.emission(writes="a", undo=lambda: events.append("undone"), timeout=0.2)
    def write():
        release.wait(0.3)
        events.append("written")

    read = revl.emission(reads="a", timeout=0.01)(lambda: release.wait(30) or events.append("read"))
    calls = [revl.call(write), revl.call(read), revl.call(events.append, "next")]
    report = await revl.emit(calls, on_error="continue")
    release.set()
    await report.undo()
    assert events == ["written", "next", "undone"]
    assert "ran to its end" in str(report.errors[0]) and "cut off" in str(report.errors[1])


async def test_a_call_and_its_undo_can_stay_on_the_callers_thread():
    database = sqlite3.connect(":memory:")  # refuses every other thread

    @revl.emission(writes="tables/{name}", undo=True, thread=False)
    def create(name):
        revl.on_undo(lambda: database.execute(f"drop table {name}"))
        database.execute(f"create table {name} (x)")

    report = await revl.emit([revl.call(threading.get_ident), revl.call(create, "a")])
    assert report.results[0] != threading.get_ident()
    assert database.execute("select name from sqlite_master").fetchall() == [("a",)]
    await report.undo()
    assert database.execute("select name from sqlite_master").fetchall() == []
    database.close()


async def test_plain_calls_that_share_a_thread_share_no_context_and_may_run_a_loop():
    variable = contextvars.ContextVar("variable", default="fresh")

    def change():
        seen = variable.get()
        variable.set("changed")
        anyio.run(anyio.sleep, 0)
        return seen

    assert (await revl.emit([revl.call(change)] * 3)).results == ["fresh"] * 3


async def test_calls_that_a_plain_one_frees_overlap():
    barrier = threading.Barrier(4, timeout=30)
    meet = revl.call(revl.emission(reads="a")(lambda: barrier.wait() is not None))
    report = await revl.emit([revl.call(abs, 1), *[meet] * 4] * 20)
    assert all(report.results)


async def test_random_mixes_of_plain_and_async_calls_keep_each_keys_order():
    def plain(logs, key, number):
        logs[key].append(number)
        return number

    async def awaited(logs, key, number):
        await anyio.lowlevel.checkpoint()
        return plain(logs, key, number)

    declare = revl.emission(writes="{key}")
    tools = [*[declare(plain)] * 6, declare(awaited), plain]
    tools.append(declare(lambda logs, key, number: awaited(logs, key, number)))
    for seed in range(20):
        rng, logs = random.Random(seed), {key: [] for key in "abcde"}
        keys = rng.choices("abcde", k=60)
        calls = [revl.call(rng.choice(tools), logs, key, n) for n, key in enumerate(keys)]
        report = await revl.emit(calls, on_error="continue", limit=rng.choice([1, 3, None]))
        assert report.results == list(range(60))
        assert logs == {key: [n for n in range(60) if keys[n] == key] for key in logs}


async def test_a_call_whose_decorator_supplies_an_argument_runs():
    def with_store(function):
        return functools.wraps(function)(lambda *args: function(store, *args))

    @with_store
    @revl.emission(writes="{key}")
    def put(store, key):
        store.append(key)

    store = []
    await revl.emit([revl.call(put, "a"), revl.call(put, "b")])
    assert store == ["a", "b"]


async def test_bad_arguments_do_not_hold_back_the_undo_of_earlier_calls():
    undone = []
    write = revl.emission(writes="{key}", idempotent=True, undo=lambda key: undone.append(key))
    calls = [revl.call(write(lambda key: None), **one) for one in ({"key": "a"}, {"kye": "b"})]
    with pytest.raises(revl.EmitError, match="TypeError") as caught:
        await revl.emit(calls)
    assert (undone, caught.value.report.owed) == (["a"], [])
