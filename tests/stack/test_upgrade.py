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
WITH_UNNAMED_PIPES = release("""
p._PROTOCOL = p.VERSION[0] = p._PROTOCOL - 1
import os, revl.host.output.pipes
revl.host.output.pipes.PipePool.take = lambda _: os.close(-1)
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


def test_a_daemon_with_an_unnamed_pipe_as_in_0_1_0_is_never_without_a_reader(box):
    box.script("ticker", "for n in 1 2; do await go$n; echo tick $n; note $n; done; await never")
    box.write("[component.a]\nup = 'setsid ticker &'").revl("boot", program=WITH_UNNAMED_PIPES)
    for turn in "12":
        box.revl("boot")
        keeper = psutil.Process(box.status().supervisor).parent()
        keeper.suspend()  # as if it were slow to take over
        box.kill_supervisor()
        box.touch(f"go{turn}")
        box.await_event(turn)
        keeper.resume()
        until(lambda: f"tick {turn}" in box.revl("logs").stdout)  # noqa: B023
    box.revl("teardown")
    box.assert_nothing_left()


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
