"""The gate, under asyncio, trio and threads."""

import asyncio
import contextvars
import gc
import os
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from anyio import wait_all_tasks_blocked as settle

import revl

pytestmark = pytest.mark.anyio

TOOLS = {
    "read": {"reads": ["{path:path}"]},
    "edit": {"writes": ["{path:path}"]},
    "move": {"writes": ["{path:path}", "{to:path}"]},
    "fetch": {"reads": ["web"]},
    "agent": {"reads": []},
}


@pytest.fixture
def gate(tmp_path):
    return revl.Gate(TOOLS, root=tmp_path)


class Caller:
    """Takes a place at once, and holds its turn until it is told to end."""

    def __init__(self, tasks, gate, name, path=None, **arguments):
        self.turn = gate.enter(name, {"path": path, **arguments})
        self.is_inside = False
        self._scope = anyio.CancelScope()
        tasks.start_soon(self._run)

    async def _run(self):
        with self._scope:
            async with self.turn:
                self.is_inside = True
                await anyio.sleep_forever()
        self.is_inside = False

    def end(self):
        self._scope.cancel()


class Scene:
    def __init__(self, gate):
        self._gate, self.callers = gate, []

    async def __aenter__(self):
        self._tasks = await anyio.create_task_group().__aenter__()
        return self

    async def __aexit__(self, *_):
        self._tasks.cancel_scope.cancel()
        await self._tasks.__aexit__(None, None, None)

    def call(self, *lines, **arguments):
        self.callers += [
            Caller(self._tasks, self._gate, *one.split(), **arguments) for one in lines
        ]

    async def inside(self, after_ending=None):
        await settle()
        if after_ending is not None:
            self.callers[after_ending].end()
            await settle()
        return [number for number, caller in enumerate(self.callers) if caller.is_inside]


async def test_edits_of_a_file_keep_their_order_while_other_calls_overlap(gate):
    async with Scene(gate) as scene:
        scene.call("edit a", "edit ./a", "read b", "read a", "unknown", "fetch")
        assert await scene.inside() == [0, 2]
        assert await scene.inside(after_ending=0) == [1, 2]
        assert await scene.inside(after_ending=1) == [2, 3]
        assert await scene.inside(after_ending=3) == [2]
        assert await scene.inside(after_ending=2) == [4]
        assert await scene.inside(after_ending=4) == [5]


async def test_a_cancelled_call_holds_up_nobody_and_lets_nobody_overtake(gate):
    async with Scene(gate) as scene:
        scene.call("edit a")
        scene.call("move a", to="b")
        scene.call("edit b", "edit a")
        assert await scene.inside() == [0]
        assert await scene.inside(after_ending=1) == [0, 2]
        assert await scene.inside(after_ending=0) == [2, 3]


@pytest.mark.parametrize("how", ["left", "dropped", "dropped in a cycle"])
async def test_a_turn_that_is_never_used_holds_up_nobody(gate, how):
    holder = [gate.enter("edit", {"path": "a"})]
    async with Scene(gate) as scene:
        scene.call("edit a")
        assert await scene.inside() == []
        if how == "left":
            holder[0].leave()
            holder[0].leave()
        elif how == "dropped":
            holder.clear()
        else:
            holder.append(holder)
            del holder
            gc.collect()
        assert await scene.inside() == [0]


async def test_the_limit_counts_only_calls_that_have_arrived():
    gate = revl.Gate(TOOLS, limit=2)
    absent = [gate.enter("fetch", {}) for _ in range(2)]
    async with Scene(gate) as scene:
        scene.call("fetch", "fetch")
        await settle()
        scene.call("fetch", "fetch")
        assert await scene.inside() == [0, 1]
        assert await scene.inside(after_ending=1) == [0, 2]
    del absent


async def test_a_turn_is_used_once_and_not_after_it_is_left(gate):
    async def wait(turn):
        with pytest.raises(RuntimeError, match="given up"):
            async with turn:
                pytest.fail("it ran")

    first, second, third = (gate.enter("unknown", {}) for _ in range(3))
    third.leave()
    await wait(third)
    async with first, anyio.create_task_group() as tasks:
        tasks.start_soon(wait, second)
        await settle()
        second.leave()
        with pytest.raises(RuntimeError, match="used once"), first:
            pytest.fail("it ran")


async def test_calls_inside_a_held_call_wait_only_for_their_siblings():
    gate = revl.Gate(TOOLS, limit=2)
    outer, later = gate.enter("unknown", {}), gate.enter("edit", {"path": "a"})
    async with outer, Scene(gate) as scene:
        scene.call("edit a", "edit a", "edit b")
        assert await scene.inside() == [0, 2]
        assert await scene.inside(after_ending=0) == [1, 2]
    with anyio.fail_after(5):
        async with later:
            pass


def test_nesting_cannot_deadlock_on_the_limit_and_another_gate_is_not_inside():
    gate, other = revl.Gate(limit=1), revl.Gate(limit=1)
    with gate.enter("x", {}), other.enter("x", {}), gate.enter("x", {}), gate.enter("x", {}):
        assert (len(gate._admission), len(other._admission)) == (1, 1)


async def test_a_task_that_outlives_its_call_is_no_longer_inside_it(gate):
    async with gate.enter("agent", {}):
        outliving = contextvars.copy_context()
    async with Scene(gate) as scene:
        scene.call("edit a")
        outliving.run(scene.call, "edit a")
        assert await scene.inside() == [0]
        assert await scene.inside(after_ending=0) == [1]


async def test_inner_calls_that_outlive_their_call_keep_its_place(gate):
    async with Scene(gate) as scene:
        outer = gate.enter("unknown", {})
        scene.call("edit a", "read b")
        async with outer:
            scene.call("edit a", "edit a")
            assert await scene.inside() == [2]
        assert await scene.inside() == [1, 2]
        assert await scene.inside(after_ending=2) == [1, 3]
        assert await scene.inside(after_ending=3) == [0, 1]


async def test_paths_behind_a_move_wait_to_be_resolved_but_other_calls_do_not(tmp_path):
    tools = {name: {"writes": "files/{path:path}"} for name in ("edit", "move")}
    tools |= {"move": {"writes": ["files/{path:path}", "files/{to:path}"]}, "fetch": TOOLS["fetch"]}
    (tmp_path / "link").symlink_to("a")
    async with Scene(revl.Gate(tools, root=tmp_path)) as scene:
        scene.call("move link", to="moved")
        scene.call("edit moved", "edit a", "fetch")
        assert await scene.inside() == [0, 3]
        (tmp_path / "link").rename(tmp_path / "moved")
        assert await scene.inside(after_ending=0) == [1, 3]


@pytest.mark.parametrize("existed", [False, True])
async def test_a_link_that_appears_while_a_call_waits_is_seen(gate, tmp_path, existed):
    if existed:
        (tmp_path / "b").touch()
    async with Scene(gate) as scene:
        scene.call("edit b", "edit b", "edit a")
        assert await scene.inside() == [0, 2]
        (tmp_path / "b").unlink(missing_ok=True)
        (tmp_path / "b").symlink_to("a")
        assert await scene.inside(after_ending=0) == [2]
        assert await scene.inside(after_ending=2) == [1]


async def test_a_declared_change_of_folder_comes_before_the_paths_that_read_it(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    os.mkdir("d")
    gate = revl.Gate({"cd": {"writes": "cwd"}, "edit": {"reads": "cwd", "writes": "{path:path}"}})
    async with Scene(gate) as scene:
        scene.call("cd", "edit a")
        scene.call("edit", path=str(tmp_path / "d/a"))
        os.chdir("d")
        assert await scene.inside(after_ending=0) == [1]


def test_threads_and_several_loops_of_both_kinds_share_one_order(gate):
    turns = [gate.enter("edit", {"path": "a"}) for _ in range(300)]
    order, meeting = [], threading.Barrier(4, timeout=10)

    def in_a_thread(numbers):
        with gate.enter("fetch", {}):
            meeting.wait()
        for number in numbers:
            with turns[number]:
                order.append(number)

    async def make(number):
        async with turns[number]:
            await anyio.lowlevel.checkpoint()
            order.append(number)

    async def in_a_loop(numbers):
        async with gate.enter("fetch", {}):
            meeting.wait()
        async with anyio.create_task_group() as tasks:
            for number in reversed(numbers):
                tasks.start_soon(make, number)

    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(in_a_thread, range(0, 300, 4))]
        for first, backend in enumerate(["asyncio", "trio", "asyncio"], 1):
            jobs.append(pool.submit(anyio.run, in_a_loop, range(first, 300, 4), backend=backend))
        for job in jobs:
            job.result(20)
    assert order == list(range(300))


def test_threads_that_enter_and_drop_turns_at_once_lose_no_update(gate):
    total = [0]

    def work():
        for _ in range(200):
            gate.enter("unknown", {})
            with gate.enter("edit", {"path": "a"}):
                seen = total[0]
                os.sched_yield()
                total[0] = seen + 1

    with ThreadPoolExecutor(6) as pool:
        for job in [pool.submit(work) for _ in range(6)]:
            job.result(20)
    assert (total, len(gate._admission)) == ([1200], 0)


def test_a_waiter_whose_loop_has_closed_holds_up_nobody(gate):
    first, abandoned = gate.enter("unknown", {}), gate.enter("unknown", {})
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)
    task = loop.create_task(abandoned.__aenter__())
    loop.run_until_complete(asyncio.sleep(0))
    loop.close()
    first.leave()
    assert not task.done() and len(gate._admission) == 0


def test_a_gate_that_is_never_empty_does_not_grow(gate):
    def work(numbers):
        for number in numbers:
            with gate.enter("edit", {"path": f"d{number}/f"}), gate.enter("unknown", {}):
                pass
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    lasting = gate.enter("fetch", {})
    tracemalloc.start()
    try:
        before = work(range(100))
        assert work(range(100, 2100)) - before < 8000
    finally:
        tracemalloc.stop()
    lasting.leave()


def test_a_bad_limit():
    with pytest.raises(ValueError, match="limit"):
        revl.Gate(limit=0)


async def test_a_plain_with_that_would_block_the_loop_raises_and_holds_up_nobody(gate):
    first, second = gate.enter("edit", {"path": "a"}), gate.enter("edit", {"path": "a"})
    with first, pytest.raises(RuntimeError, match="async with"), second:
        pass
    with gate.enter("edit", {"path": "a"}):  # it need not wait
        pass


async def test_run_gives_the_result_or_the_error_of_either_kind_of_function(gate):
    async def awaited(path):
        return path

    assert await gate.run("edit", {"path": "a"}, awaited) == "a"
    thread = await gate.run("edit", {"path": "a"}, lambda path: threading.current_thread())
    assert thread is not threading.current_thread()
    with pytest.raises(ZeroDivisionError):
        await gate.run("edit", {"path": "a"}, lambda path: 1 / 0)
    assert await gate.run("x", {}, lambda: gate.run("edit", {"path": "b"}, awaited)) == "b"


def test_a_cancelled_run_keeps_its_place_only_if_its_thread_has_started(gate):
    events, started, may_end = [], threading.Event(), threading.Event()

    def edit(path, number):
        started.set()
        may_end.wait(20)
        events.append(number)

    async def note(path):
        events.append("next")

    async def main():
        calls = [gate.run("edit", {"path": "a", "number": n}, edit) for n in (1, 2)]
        *cancelled, last = map(asyncio.create_task, [*calls, gate.run("edit", {"path": "a"}, note)])
        await asyncio.to_thread(started.wait, 20)
        for task in cancelled * 2:
            task.cancel()
            await settle()
        assert (events, [task.done() for task in cancelled]) == ([], [False, True])
        may_end.set()
        await asyncio.wait([*cancelled, last])
        assert all(task.cancelled() for task in cancelled)

    asyncio.run(main())
    assert events == [1, "next"]
