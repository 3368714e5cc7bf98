import asyncio
import contextvars
import dataclasses
import functools
import os
import subprocess
import sys
import threading
import uuid

import anyio
import pytest

import revl
from revl.agents.emit import dispatcher

pytestmark = pytest.mark.anyio


def declared(**declaration):
    return revl.emission(**declaration)(lambda key=None, other="default": None)


def overlaps(first, second, **options):
    return revl.plan([first, second], on_error="continue", **options).depth == 1


async def test_disjoint_calls_overlap_up_to_the_cap_of_four():
    barrier, flying, most = threading.Barrier(4, timeout=30), set(), []

    @revl.emission(reads="orders/{number}")
    def get(number):
        flying.add(number)
        barrier.wait()
        most.append(len(flying))
        barrier.wait()
        flying.remove(number)
        return number

    report = await revl.emit(revl.call(get, number) for number in range(8))
    assert (report.results, max(most)) == (list(range(8)), 4)


@pytest.mark.parametrize(
    "decorate", [revl.emission(writes="log", idempotent=True, undo=True), None]
)
async def test_conflicting_and_undeclared_calls_keep_their_order(decorate):
    log = []

    async def write(number):
        for _ in range(20 - 5 * number):
            await anyio.lowlevel.checkpoint()
        log.append(number)

    function = decorate(write) if decorate else write
    await revl.emit([revl.call(function, number) for number in range(4)])
    assert log == [0, 1, 2, 3]


async def test_each_call_has_its_own_context():
    variable = contextvars.ContextVar("variable")
    variable.set("caller")

    async def change():
        before = variable.get()
        variable.set("changed")
        await anyio.lowlevel.checkpoint()
        return before, variable.get()

    report = await revl.emit(
        [revl.call(change), revl.call(change), revl.call(lambda: variable.get())]
    )
    assert report.results == [("caller", "changed"), ("caller", "changed"), "caller"]
    assert variable.get() == "caller"


async def test_continue_puts_errors_in_results_those_of_bad_arguments_too():
    calls = [revl.call(declared(writes="{key:path}"), **bad) for bad in ({"nope": 1}, {"kye": 3})]
    report = await revl.emit(
        [*calls, revl.call(divmod, 1, 0), revl.call(abs, -1)], on_error="continue"
    )
    assert list(map(type, report.results)) == [TypeError, TypeError, ZeroDivisionError, int]
    assert list(report.errors) == [0, 1, 2]


async def test_a_failed_undo_is_reported_stays_owed_and_holds_back_only_what_conflicts():
    undone, broken = [], {2}

    def undo(key, number):
        if number in broken:
            raise OSError("busy")
        undone.append(number)

    write = revl.emission(writes="{key}", undo=undo)(lambda key, number: None)
    calls = [revl.call(write, key, number) for number, key in enumerate("abac")]
    with pytest.raises(revl.EmitError, match=r"ZeroDivisionError.*undo of call 2.*busy") as caught:
        await revl.emit([*calls, revl.call(divmod, 1, 0)])
    report = caught.value.report
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert (undone, report.owed, list(report.undo_errors)) == ([3, 1], [0, 2], [2])
    with pytest.raises(revl.EmitError):
        await report.undo()
    broken.clear()
    await report.undo()
    await report.undo()
    assert undone == [3, 1, 2, 0]


@pytest.mark.parametrize("idempotent", [True, False])
async def test_a_failed_calls_own_undo_runs_only_if_it_is_idempotent(idempotent):
    undone = []

    @revl.emission(writes="a", idempotent=idempotent, undo=lambda: undone.append("declared"))
    def fail():
        revl.on_undo(lambda: undone.append("registered"))
        raise ValueError

    with pytest.raises(revl.EmitError):
        await revl.emit([revl.call(fail)])
    assert undone == ["declared"] * idempotent + ["registered"]


async def test_approval():
    made = []
    pay = revl.emission(reads=[], approval=True)(lambda amount: made.append(amount))
    read = revl.call(declared(reads=[]))
    calls = [read, revl.call(pay, 1), revl.call(pay, 100), read]
    assert revl.plan(calls, on_error="continue").groups == [[0], [1], [2], [3]]
    report = await revl.emit(calls, on_error="continue", approve=lambda call: call.args[0] < 10)
    assert (made, type(report.results[2])) == ([1], revl.NotApproved)
    with pytest.raises(revl.EmitError, match="no `approve` callback"):
        await revl.emit(calls)
    assert made == [1]


@pytest.mark.parametrize("on_error", ["stop", "continue"])
async def test_cancellation_waits_for_a_thread_starts_no_more_and_undoes(on_error):
    events = []

    @revl.emission(writes="a", idempotent=True, undo=lambda: events.append("undone"))
    def cancel_from_within():
        anyio.from_thread.run_sync(scope.cancel)
        anyio.from_thread.run_sync(lambda: None)
        events.append("finished")

    async def later():
        events.append("later")

    with anyio.CancelScope() as scope:
        await revl.emit([revl.call(cancel_from_within), revl.call(later)], on_error=on_error)
    assert scope.cancelled_caught
    assert events == ["finished"] + ["undone"] * (on_error == "stop")


async def test_a_cancelled_call_that_never_ends_is_logged_as_in_doubt(monkeypatch, caplog):
    monkeypatch.setattr(dispatcher, "SECONDS_TO_FINISH", 0)

    @revl.emission(writes="a", undo=pytest.fail)
    async def hang():
        scope.cancel()
        await anyio.sleep_forever()

    with anyio.CancelScope() as scope:
        await revl.emit([revl.call(hang)])
    assert "hang() was cut off and is not idempotent" in caplog.text


def test_repeated_native_cancels_do_not_cut_the_undo_short():
    events = []

    async def undo():
        for _ in range(5):
            tasks[0].cancel()
            await asyncio.sleep(0)
        events.append("undone")

    @revl.emission(writes="a", idempotent=True, undo=undo)
    async def hang():
        tasks[0].cancel()
        await asyncio.Event().wait()

    async def main():
        tasks.append(asyncio.create_task(revl.emit([revl.call(hang)])))
        with pytest.raises(asyncio.CancelledError):
            await tasks[0]
        assert events == ["undone"]

    tasks = []
    asyncio.run(main())


async def test_an_exit_in_a_call_undoes_and_goes_on_as_it_is():
    undone = []
    write = revl.emission(writes="a", undo=lambda: undone.append(1))(lambda: None)
    with pytest.raises(SystemExit):
        await revl.emit([revl.call(write), revl.call(sys.exit, 3), revl.call(pytest.fail)])
    assert undone == [1]


async def test_methods_partials_and_functions_that_return_a_coroutine():
    class Store(list):
        @revl.emission(writes="items/{item}", undo=list.remove)
        def add(self, item, /):
            self.append(item)

    store = Store()
    calls = [revl.call(store.add, "a"), revl.call(functools.partial(store.add, "b"))]
    assert overlaps(*calls)
    report = await revl.emit([*calls, revl.call(lambda: anyio.to_thread.run_sync(len, store))])
    assert report.results[2] == 2
    await report.undo()
    assert store == []


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("1", "2", True),
        ("1", 1, False),
        (1.0, 1, False),
        ("A", "a", False),
        ("a/b", "a", True),
        ("*", "a", True),
        ("..", "a", True),
        (None, "a", False),
        (object(), object(), False),
        (["a", "b"], ["c"], True),
        (["a", "b"], "b", False),
    ],
)
def test_a_plain_argument_stays_in_its_segment(first, second, expected):
    write = declared(writes="orders/{key}/state")
    assert overlaps(revl.call(write, first), revl.call(write, key=second)) is expected
    assert overlaps(revl.call(write, first), revl.call(declared(writes="users")))


def test_a_default_fills_a_template():
    write = declared(writes="{other}")
    assert not overlaps(revl.call(write), revl.call(write, other="default"))
    assert overlaps(revl.call(write), revl.call(write, other="else"))


def test_a_value_whose_text_does_not_name_one_thing_cuts_the_path():
    order = dataclasses.make_dataclass("Order", ["id", "note"])
    write = declared(writes="orders/{key}")
    for one, other in ((order(1, "old"), order(1, "new")), (range(3), 1), ({"id": 1}, 2)):
        assert not overlaps(revl.call(write, one), revl.call(write, other))
    assert overlaps(revl.call(write, uuid.UUID(int=1)), revl.call(write, uuid.UUID(int=2)))


async def test_only_true_approves():
    risky = revl.emission(approval=True)(lambda: "done")
    report = await revl.emit([revl.call(risky)], on_error="continue", approve=lambda call: "n")
    assert isinstance(report.results[0], revl.NotApproved)


def test_an_undo_that_cannot_take_the_arguments_fails_when_the_function_is_decorated():
    with pytest.raises(TypeError, match="`undo` gets the arguments"):
        revl.emission(undo=lambda: None)(lambda key: None)
    revl.emission(undo=lambda **named: None)(lambda key: None)


def test_file_paths(tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/a.txt").touch()
    (tmp_path / "soft").symlink_to("d/a.txt")
    (tmp_path / "hard").hardlink_to(tmp_path / "d/a.txt")
    write = declared(writes="files/{key:path}")

    def is_apart(other):
        return overlaps(revl.call(write, "d/a.txt"), other, root=tmp_path)

    same = ["./d/a.txt", "d/../d/A.TXT", tmp_path / "d/a.txt", "soft", "hard", "d", ".", "..", "/"]
    assert [path for path in same if is_apart(revl.call(write, path))] == []
    assert all(is_apart(revl.call(write, path)) for path in ("d/b.txt", "a.txt", "../d/a.txt"))
    assert not is_apart(revl.call(declared(reads="files/d")))


async def test_a_path_is_resolved_after_the_undeclared_call_before_it(tmp_path):
    @revl.emission(writes="{path:path}")
    async def append(path, text, turns):
        for _ in range(turns):
            await anyio.lowlevel.checkpoint()
        with open(tmp_path / path, "a") as file:
            file.write(text)

    link = revl.call(os.symlink, "a", tmp_path / "link")
    calls = [link, revl.call(append, "a", "1", 20), revl.call(append, "link", "2", 0)]
    await revl.emit(calls, root=tmp_path, on_error="continue")
    assert (tmp_path / "a").read_text() == "12"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("orders/{kye}", r"\{kye\} names no parameter.*did you mean 'key'"),
        ("orders/{key", "brace"),
        ("orders/{}", "neither"),
        ("orders/{key:file}", "neither"),
        ("x{key:path}", "neither"),
        ("../{key}", r"'../\{key\}' holds '..'"),
        ("*/{key}", "wildcard"),
    ],
)
def test_a_bad_template_fails_when_the_function_is_decorated(template, cause):
    with pytest.raises(ValueError, match=cause):
        declared(writes=[template])


@pytest.mark.parametrize("options", [{"limit": 0}, {"on_error": "skip"}])
async def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        await revl.emit([revl.call(pytest.fail)], **options)


def test_a_decorated_function_stays_callable_and_keeps_its_type(tmp_path):
    source = """
import revl
@revl.emission(reads=["orders/{number}"])
def get(number: int) -> str:
    revl.record(number)
    return str(number)
print(get(7))
def wrong() -> None:
    reveal_type(get)
    revl.call(get, "seven")
"""
    (tmp_path / "user.py").write_text(source)
    assert subprocess.check_output([sys.executable, "user.py"], cwd=tmp_path) == b"7\n"
    mypy = [sys.executable, "-m", "mypy", "user.py"]
    told = subprocess.run(mypy, cwd=tmp_path, capture_output=True, text=True).stdout
    assert 'Revealed type is "def (number: int) -> str"' in told.replace("builtins.", "")
    assert 'user.py:10: error: Argument 2 to "call" has incompatible type "str"' in told
