import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from sandbox import is_alive, until

ESCAPES = """
[component.escapes]
run = '''
setsid sleep 1000 &
(setsid env -i sleep 1000 >&- 2>&- &)
(setsid prlimit --locks=unlimited sleep 1000 &)
(env -i prlimit --locks=unlimited sleep 1000 &)
(trap '' TERM; exec setsid sleep 1000) &
echo go; exec sleep 1000
'''
ready = { log = "go" }
stop_timeout = 0.2
"""
NEEDS_A_SERVICE = """
[component.db]
run = 'echo $$ > pid; exec serve db'
ready = { log = "serving" }
[component.rows]
needs = "db"
up = 'true'
down = 'kill -0 $(cat pid) && note delete rows'
"""


def sleepers(box):
    return [process for process in box.processes() if process.name() == "sleep"]


def change_journal(box, sql):
    with closing(sqlite3.connect(box.location.journal)) as journal, journal:
        journal.execute(sql)


@pytest.mark.parametrize("is_killed", [False, True])
def test_no_process_gets_away(box, is_killed):
    box.write(ESCAPES).revl("boot")
    until(lambda: len(sleepers(box)) == 6)
    if is_killed:
        box.kill_supervisor()
        assert "`revl teardown` takes the stack down" in box.revl("status", code=1).stdout
        assert box.json("status", code=1)["state"] == "orphaned"
    box.revl("teardown")
    box.assert_nothing_left()


def test_a_live_supervisor_also_finds_what_shed_every_mark(box):
    box.write("[component.a]\nup = '(setsid env -i prlimit --locks=unlimited sleep 1000 &)'")
    box.revl("boot")
    until(lambda: sleepers(box))
    box.revl("teardown")
    box.assert_nothing_left()


def test_a_service_outlives_its_supervisor_and_is_drained_for_a_clean_stop(box):
    box.write("""[component.a]
        run = '''trap 'note clean; exit' TERM
        await go; note writing; while seq 99999; do :; done'''
    """).revl("boot")
    box.kill_supervisor()
    box.touch("go")
    box.await_event("writing")
    box.revl("teardown")
    assert box.events() == ["writing", "clean"]


def test_boot_adopts_the_services_that_still_run(box):
    box.write(NEEDS_A_SERVICE).revl("boot")
    box.kill_supervisor()
    box.revl("boot")
    assert box.events() == ["start db"]
    assert box.status().state == "up"


@pytest.mark.parametrize("is_orphaned", [False, True])
def test_a_dead_service_is_started_again_for_a_down(box, is_orphaned):
    box.write(NEEDS_A_SERVICE).revl("boot")
    pid = box.pid("db")
    if is_orphaned:
        box.kill_supervisor()
    os.killpg(pid, signal.SIGKILL)
    until(lambda: not is_alive(pid))
    box.revl("teardown")
    assert box.events() == ["start db", "start db", "delete rows", "stop db"]
    box.assert_nothing_left()


def test_a_recycled_pid_is_not_signalled(box):
    box.write(NEEDS_A_SERVICE).revl("boot")
    box.kill_supervisor()
    with subprocess.Popen(["sleep", "100"], start_new_session=True) as bystander:
        change_journal(
            box,
            f"UPDATE component SET value = json_replace(value, '$.service.pid', {bystander.pid})",
        )
        box.revl("teardown")
        bystander.send_signal(signal.SIGUSR1)
    assert bystander.returncode == -signal.SIGUSR1
    box.assert_nothing_left()


def test_outputs_of_a_step_that_was_cut_off_are_recovered(box):
    box.write("""[component.a]
        up = 'echo DIR=/made >> $REVL_OUTPUT; note running; sleep 1000'
        down = 'note rm $DIR'
        outputs = "DIR"
        idempotent = true
    """)
    boot = box.start("boot")
    box.await_event("running")
    box.kill_supervisor()
    assert "supervisor died" in box.finish(boot, 1).stderr
    box.revl("teardown")
    assert box.events() == ["running", "rm /made"]
    box.assert_nothing_left()


def test_term_makes_the_supervisor_tear_down(box):
    box.write(NEEDS_A_SERVICE).revl("boot")
    os.kill(box.status().supervisor, signal.SIGTERM)
    until(lambda: not box.processes())
    assert box.events() == ["start db", "delete rows", "stop db"]
    box.assert_nothing_left()


@pytest.mark.parametrize("harm", ["header", "pages", "rows", "newer"])
def test_a_journal_that_cannot_be_trusted_is_left_untouched(box, harm):
    box.write("[component.a]\nup = 'true'\ndown = 'note down'").revl("boot")
    journal = Path(box.location.journal)
    if harm == "header":
        journal.write_bytes(b"not a database" * 100)
    elif harm == "pages":
        journal.write_bytes(journal.read_bytes()[:2048].ljust(journal.stat().st_size, b"\xff"))
    elif harm == "rows":
        change_journal(box, "UPDATE component SET declaration = '[]'")
    else:
        change_journal(box, "PRAGMA user_version = 99")
    before = journal.read_bytes()
    for command in ("boot", "teardown"):
        told = box.revl(command, code=1).stderr
        assert ("from a newer revl" if harm == "newer" else "is damaged") in told
    assert (journal.read_bytes(), box.events()) == (before, [])


@pytest.fixture
def small_disk(box):
    box.state.mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", box.state])
    if mount.returncode:
        pytest.skip("this machine does not allow a tmpfs to be mounted")

    def fill():
        subprocess.run(f"cat /dev/zero >> {box.state}/filler", shell=True, capture_output=True)

    yield fill
    subprocess.run(["umount", "--lazy", box.state], check=True)


@pytest.mark.parametrize("is_killed", [False, True])
def test_on_a_full_disk_nothing_new_starts_and_teardown_still_works(box, small_disk, is_killed):
    chatty = "[component.chatty]\nrun = 'await full; seq 500000; note printed; sleep 1000'\n"
    box.write(NEEDS_A_SERVICE + chatty).revl("boot")
    small_disk()
    box.touch("full")
    box.await_event("printed")
    new = f"[component.new]\nup = 'note new # {'x' * 50000}'\n"
    box.write(NEEDS_A_SERVICE + chatty + new)
    assert "cannot be written" in box.revl("boot", "--no-rollback", code=1).stderr
    if is_killed:
        box.kill_supervisor()
        small_disk()
    box.revl("teardown")
    assert box.events() == ["start db", "printed", "delete rows", "stop db"]
    box.assert_nothing_left()


def test_processes_are_stopped_even_when_no_room_can_be_made(box, small_disk):
    box.write(NEEDS_A_SERVICE).revl("boot")
    os.unlink(f"{box.location.journal}.reserve")
    small_disk()
    told = box.revl("teardown", code=None)
    assert "stop db" in box.events() and box.processes() == []
    assert told.returncode == (0 if "delete rows" in box.events() else 1)
    (box.state / "filler").unlink()
    box.revl("teardown")
    assert box.events().count("delete rows") == 1


def test_a_down_fails_if_the_service_that_it_needs_dies_again_at_once(box):
    box.write(
        NEEDS_A_SERVICE.replace("ready =", "#").replace("echo $$", "mkdir once || exit; echo $$")
    )
    box.revl("boot")
    os.killpg(box.pid("db"), signal.SIGKILL)
    assert "needs db, which could not be started again" in box.revl("teardown", code=1).stderr
    assert "delete rows" not in box.events()


def test_teardown_continues_a_stopped_supervisor(box):
    box.write(NEEDS_A_SERVICE).revl("boot")
    os.kill(box.status().supervisor, signal.SIGSTOP)
    assert "note" not in box.revl("teardown").stderr
    box.assert_nothing_left()


def test_teardown_replaces_a_supervisor_that_cannot_be_reached(box):
    impatient = (
        "import revl.client.link.conversation as c; c.SECONDS_TO_ANSWER = 3; import revl.__main__"
    )
    box.write(NEEDS_A_SERVICE).revl("boot")
    os.unlink(box.location.socket)
    Path(box.location.socket).touch()
    assert (
        "does not answer" in box.revl("teardown", program=[sys.executable, "-c", impatient]).stderr
    )
    assert box.events() == ["start db", "delete rows", "stop db"]
    box.assert_nothing_left()


def test_a_run_clears_up_when_its_supervisor_dies_in_the_boot(box):
    box.write("[component.a]\nup = 'note up; await never'\ndown = 'note down'\nidempotent = true")
    client = box.start("run", "true")
    box.await_event("up")
    os.kill(box.status().supervisor, signal.SIGKILL)
    assert "the supervisor died" in box.finish(client, 1).stderr
    assert box.events() == ["up", "down"]
    box.assert_nothing_left()
