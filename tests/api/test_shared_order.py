"""Emits and gates that are under way at once, in one process."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import anyio
import pytest

import revl

WRITES = {"writes": "{path:path}"}


def through_emit(function, path, root=None, backend="asyncio"):
    anyio.run(partial(revl.emit, [revl.call(function, path)], root=root), backend=backend)


def through_gate(function, path, root=None):
    anyio.run(revl.Gate(root=root).run, "tool", {"path": path}, function)


def through_with(function, path, root=None):
    with revl.Gate({"tool": function}, root=root).enter("tool", {"path": path}):
        function(path)


def through_trio(function, path, root=None):
    through_emit(function, path, root, "trio")


PAIRS = [
    (through_emit, through_trio),
    (through_gate, through_emit),
    (through_emit, through_gate),
    (through_trio, through_with),
]


@pytest.mark.parametrize("declare", [revl.emission(**WRITES), revl.emission()])
@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_calls_on_one_file_never_overlap_across_threads_and_roots(first, second, declare, tmp_path):
    (tmp_path / "d").mkdir()
    events, started, overtaken = [], threading.Event(), threading.Event()

    def slow(path):
        started.set()
        overtaken.wait(0.1)
        events.append("first")

    def quick(path):
        events.append("second")
        overtaken.set()

    with ThreadPoolExecutor() as pool:
        running = pool.submit(first, declare(slow), "d/a", tmp_path)
        assert started.wait(30)
        second(revl.emission(**WRITES)(quick), "a", tmp_path / "d")
        running.result()
    assert events == ["first", "second"]


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_calls_on_different_files_overlap(first, second, tmp_path):
    barrier = threading.Barrier(2, timeout=30)
    meet = revl.emission(**WRITES)(lambda path: barrier.wait())
    with ThreadPoolExecutor() as pool:
        running = pool.submit(first, meet, "a", tmp_path / "one")
        second(meet, "a", tmp_path / "other")
        running.result()


@pytest.mark.anyio
async def test_no_edit_is_lost_among_many_emits_gates_and_undos():
    state, gate = {"a": 0}, revl.Gate()

    async def add(amount):
        found = state["a"]
        await anyio.lowlevel.checkpoint()
        state["a"] = found + amount

    tool = revl.emission(writes="a", undo=lambda amount: add(-amount))(add)

    async def undone():
        await (await revl.emit([revl.call(tool, 100)] * 2)).undo()

    async with anyio.create_task_group() as tasks:
        for _ in range(5):
            tasks.start_soon(revl.emit, [revl.call(tool, 1)] * 3)
            tasks.start_soon(gate.run, "add", {"amount": 1}, tool)
            tasks.start_soon(undone)
    assert state == {"a": 20}


def in_a_thread(work):
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(10)


def in_a_pool(work):
    with ThreadPoolExecutor() as pool:
        pool.submit(work).result(10)


@pytest.mark.parametrize("run", [lambda work: work(), in_a_thread, in_a_pool])
@pytest.mark.parametrize(("outer", "inner"), PAIRS[:3])
def test_a_nested_call_does_not_wait_for_the_call_that_made_it(outer, inner, run):
    events = []
    edit = revl.emission(**WRITES)(lambda path: events.append("inner"))

    def tool(path):
        run(partial(inner, edit, path))
        events.append("outer")

    outer(tool, "a")
    assert events == ["inner", "outer"]


def test_emits_nest_in_a_task_an_executor_and_an_undo():
    events = []

    def inner(name):
        return revl.emit([revl.call(events.append, name)])

    async def outer():
        revl.on_undo(lambda: inner("undo"))
        await asyncio.create_task(inner("task"))
        await asyncio.get_running_loop().run_in_executor(None, asyncio.run, inner("job"))

    asyncio.run(asyncio.run(revl.emit([revl.call(outer)])).undo())
    assert events == ["task", "job", "undo"]


@pytest.mark.anyio
async def test_a_call_can_use_a_gate_at_which_another_is_waiting_for_it():
    events, gate = [], revl.Gate()

    async def note(name):
        events.append(name)

    async def outer():
        started.set()
        await anyio.wait_all_tasks_blocked()
        await gate.run("note", {"name": "inner"}, note)

    async def beside():
        await started.wait()
        await gate.run("note", {"name": "beside"}, note)

    started = anyio.Event()
    with anyio.fail_after(30):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(beside)
            await revl.emit([revl.call(outer)])
    assert events == ["beside", "inner"]


@pytest.mark.anyio
async def test_a_cancelled_emit_gives_up_its_place_whether_it_runs_or_waits():
    events = []
    async with anyio.create_task_group() as tasks:
        for call in (revl.call(anyio.sleep_forever), revl.call(events.append, "waiting")):
            tasks.start_soon(revl.emit, [call])
            await anyio.wait_all_tasks_blocked()
        tasks.cancel_scope.cancel()
    await revl.emit([revl.call(events.append, "later")])
    assert events == ["later"]


def test_a_forked_child_does_not_wait_for_its_parents_calls():
    source = """
import asyncio, contextvars, os, revl
with revl.Gate().enter("tool", {}):
    if os.fork() == 0:
        contextvars.Context().run(asyncio.run, revl.emit([revl.call(print, "child")]))
    else:
        os.wait()
"""
    assert subprocess.check_output([sys.executable, "-c", source], timeout=30) == b"child\n"
