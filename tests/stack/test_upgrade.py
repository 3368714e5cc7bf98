"""A newer revl takes over an older one's journal and supervisor."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from sandbox import is_alive, until

from revl.host.process.marks import new_token
from revl.host.processes import describe, host_identity
from revl.protocol import Result, refusal
from revl.state.journal.rows import FORMAT

FORMAT_1 = Path(__file__).with_name("format_1")
STACK = """
[component.data]
up = 'note up'
down = 'note down'
[component.db]
needs = "data"
run = 'exec serve db'
ready = { log = "serving" }
"""
LIFE = ["up", "start db", "stop db", "down"]


def release(patch):
    return [sys.executable, "-c", f"import revl.protocol as p\n{patch}\nimport revl.__main__"]


OLDER = release("p._PROTOCOL = p.VERSION[0] = p._PROTOCOL - 1")
NEWER = release("p._PROTOCOL = p.VERSION[0] = p._PROTOCOL + 1")
REFUSING_AS_0_1_0 = release("""
p.refusal = lambda: {"report": {"error": "this stack's supervisor is from another version"}}
""")
REFUSING_AS_0_2_0 = release("""
p._PROTOCOL = p.VERSION[0] = p._PROTOCOL - 1
p.refusal = lambda: {"version": p.VERSION, "report": {"error": "", "failures": [], "left": []}}
""")
WITH_ONE_MORE_FIELD = release("""
envelope = p.envelope
def extended(request, *others):
    message = envelope(request, *others)
    message[p.kind_of(request)]["novelty"] = 1
    return message
p.envelope = extended
p._KINDS = {key: lambda novelty, kind=kind, **rest: kind(**rest) for key, kind in p._KINDS.items()}
""")


@pytest.fixture
def old_service(box):
    """Leaves the box as 0.1.0 would with its supervisor dead, and gives the service's process."""
    box.write((FORMAT_1 / "revl.toml").read_text()).location.record()
    (box.folder / "data").mkdir()
    box.env["WHO"] = "world"
    service = box.start("db", program=["serve"], start_new_session=True, stdout=subprocess.DEVNULL)
    box.await_event("start db")
    box.take_events()
    values = {
        "BASE": box.base,
        "STACK": box.location.id,
        "HOST": host_identity(),
        "PID": service.pid,
        "STARTED": describe(service.pid).started,
        "TOKEN": new_token(),  # or tests that run together would claim each other's processes
    }
    dump = (FORMAT_1 / "journal.sql").read_text()
    for name, value in values.items():
        dump = dump.replace(f"@{name}@", str(value))
    with closing(sqlite3.connect(box.location.journal)) as journal:
        journal.executescript(dump)
    return service


def format_of(box):
    with closing(sqlite3.connect(box.location.journal)) as journal:
        return journal.execute("PRAGMA user_version").fetchone()[0]


def test_a_format_1_journal_opens_whole_and_does_not_look_changed(box, old_service):
    records = box.status().records
    phases = {
        k: [step.phase for step in one.steps.values()] for k, one in records.components.items()
    }
    assert phases == {"data": ["up-done"], "db": [], "rows": ["up-done"] * 3}
    assert all(one.is_up for one in records.components.values())
    assert records.outputs() == {"DATA": f"{box.folder}/data", "ID": "7"}
    assert (records.facts.ports, box.pid("db")) == ({"DB_PORT": 25481}, old_service.pid)
    assert box.json("boot", "--dry-run")["actions"] == []
    assert format_of(box) == 1


@pytest.mark.parametrize("is_adopted", [False, True])
def test_a_format_1_journal_migrates_and_is_undone_with_its_own_values(
    box, old_service, is_adopted
):
    if is_adopted:
        box.revl("boot")
        assert (format_of(box), box.pid("db"), box.events()) == (FORMAT, old_service.pid, [])
        assert not box.json("status")["stale"]
    box.revl("teardown", env={"WHO": "another", "CALLERS": "another"})
    assert box.events() == [
        "unseed hello world recorded",
        "drop users 7 on 25481",
        "stop db",
        f"remove {box.folder}/data",
    ]
    assert format_of(box) == FORMAT
    box.assert_nothing_left()


@pytest.mark.parametrize("later", [NEWER, WITH_ONE_MORE_FIELD], ids=["protocol", "field"])
def test_an_older_supervisor_is_replaced_with_the_same_pids(box, later):
    box.write(STACK).revl("boot")
    pid, supervisor = box.pid("db"), box.status().supervisor
    box.revl("status", program=later)
    box.revl("boot", "--dry-run", program=later)
    box.revl("teardown", "nosuch", program=later, code=2)
    assert box.status().supervisor == supervisor
    assert "replaces the older supervisor" in box.revl("boot", program=later).stderr
    assert not is_alive(supervisor)
    assert (box.pid("db"), box.status().state, box.events()) == (pid, "up", LIFE[:2])
    box.revl("teardown", program=later)
    assert box.events() == LIFE
    box.assert_nothing_left()


def test_a_supervisor_that_refuses_as_0_2_0_does_is_replaced(box):
    box.write(STACK).revl("boot", program=REFUSING_AS_0_2_0)
    assert "replaces the older supervisor" in box.revl("teardown").stderr
    assert box.events() == LIFE
    box.assert_nothing_left()


def test_a_supervisor_of_0_1_0_is_left_alone_and_the_advice_takes_its_stack_down(box):
    box.write(STACK).revl("boot", program=REFUSING_AS_0_1_0)
    supervisor = box.status().supervisor
    for command in ("boot", "teardown"):
        error = box.revl(command, program=NEWER, code=1).stderr
        assert "revl 0.1.0" in error and f"`kill {supervisor}`" in error
    assert (box.status().supervisor, box.events()) == (supervisor, LIFE[:2])
    psutil.Process(supervisor).terminate()
    until(lambda: not is_alive(supervisor))
    assert box.events() == LIFE


def test_a_refusal_reads_as_a_failed_result():
    """A client of 0.2.0 takes any answer with a "result" for one."""
    result = Result.decode(refusal()["result"])
    assert not result.is_success and "with that or a later one" in result.error


def test_a_newer_supervisor_is_not_replaced(box):
    box.write(STACK).revl("boot", program=NEWER)
    supervisor = box.status().supervisor
    for command in ("boot", "teardown"):
        assert "with that or a later one" in box.revl(command, code=1).stderr
    assert (box.status().supervisor, box.events()) == (supervisor, LIFE[:2])


def test_replacement_waits_for_a_change(box):
    older = box.write(STACK.replace("note up", "note up; await go")).start("boot", program=OLDER)
    box.await_event("up")
    newer = box.start("teardown")
    assert "waiting for the change" in newer.stderr.readline()
    box.touch("go")
    box.finish(older)
    box.finish(newer)
    assert box.events() == LIFE
    box.assert_nothing_left()


def test_replacement_is_refused_during_a_run(box):
    run = box.write(STACK).start("run", "sh", "-c", "note command; await go", program=OLDER)
    box.await_event("command")
    assert "cannot be replaced" in box.revl("boot", code=1).stderr
    box.touch("go")
    box.finish(run)
    assert box.events() == [*LIFE[:2], "command", *LIFE[2:]]
    box.assert_nothing_left()
