"""A supervisor dies, or loses its files, and the stack goes on."""

import os
import signal
import socket
import sys
import sysconfig
from pathlib import Path

import psutil
import pytest
from sandbox import ROOT, is_alive, until

STACK = """
[component.data]
up = 'note up'
down = 'note down'
[component.db]
needs = "data"
run = 'exec serve db'
ready = { log = "serving" }
restart = "always"
"""
LIFE = ["up", "start db", "stop db", "down"]


def logged(box, text):
    return any(text in path.read_text() for path in Path(box.location.logs).iterdir())


def await_adoption(client):
    """Of a command that is still running."""
    assert any("still running" in line for line in client.stderr)


def kill_during(box, event, *command):
    client = box.start(*command)
    box.await_event(event)
    box.kill_supervisor()
    assert "supervisor died" in box.finish(client, 1).stderr


def test_output_reaches_the_log_with_no_supervisor_and_with_the_next(box):
    box.script(
        "chatter",
        'for n in 1 2 3 4; do await go$n; seq -f %0200g 1000; echo "$1 $n"; done; exec sleep 1000',
    )
    box.write("""[component.service]
        run = 'chatter service'
        [component.step]
        up = 'setsid chatter daemon &'
    """).revl("boot")
    for turn, act in enumerate([box.kill_supervisor, lambda: box.revl("boot")] * 2, 1):
        act()
        box.touch(f"go{turn}")
        for line in (f"service {turn}", f"daemon {turn}"):
            until(lambda: logged(box, line), line)  # noqa: B023
    logs = "".join(path.read_text() for path in Path(box.location.logs).iterdir())
    assert logs.count("0" * 190) == 2 * 4 * 1000
    box.revl("teardown")
    box.assert_nothing_left()


@pytest.mark.parametrize("is_adopted_first", [False, True])
@pytest.mark.parametrize("status", [0, 3])
def test_a_running_up_finishes_once_and_its_status_is_kept(box, status, is_adopted_first):
    box.write(f"""[component.a]
        up = 'note up; await go; echo X=given >> $REVL_OUTPUT; exit {status}'
        down = 'note down $X'
        outputs = "X"
    """)
    kill_during(box, "up", "boot")
    client = box.start("teardown") if is_adopted_first else None
    if client:
        await_adoption(client)
    box.touch("go")
    if not client:
        until(lambda: not box.processes())
    box.finish(client or box.start("teardown"))
    assert box.events() == ["up", *["down given"] * (status == 0)]
    box.assert_nothing_left()


@pytest.mark.parametrize("status", [0, 3])
def test_a_running_down_finishes_once_and_its_status_is_kept(box, status):
    box.write(f"""[component.a]
        up = 'true'
        down = 'note down; await go; test -e again || exit {status}'
    """).revl("boot")
    kill_during(box, "down", "teardown")
    box.touch("go")
    until(lambda: not box.processes())
    box.write("", "again").revl("teardown")  # a failed one is owed, and not in doubt
    assert box.events() == ["down"] * (2 if status else 1)
    box.assert_nothing_left()


def test_a_command_outlasts_two_kills_in_a_row(box):
    box.write(STACK.replace("note up", "note up; await go"))
    kill_during(box, "up", "boot")
    client = box.start("boot")
    await_adoption(client)
    box.kill_supervisor()
    box.finish(client, 1)
    box.touch("go")
    box.revl("boot")
    box.revl("teardown")
    assert box.events() == LIFE
    box.assert_nothing_left()


def test_boot_adopts_again_and_again_and_teardown_leaves_no_keeper(box):
    box.write(STACK).revl("boot")
    pid, keepers = box.pid("db"), []
    for _ in range(2):
        keepers.append(psutil.Process(box.status().supervisor).ppid())
        box.kill_supervisor()
        assert box.json("boot")["started"] == []
        assert (box.pid("db"), box.status().state) == (pid, "up")
    keepers.append(psutil.Process(box.status().supervisor).ppid())
    box.revl("teardown")
    assert not any(map(is_alive, keepers))
    assert box.events() == LIFE
    assert os.listdir(box.location.scratch) == []
    box.assert_nothing_left()


def test_an_adopted_service_is_restarted_as_its_status_asks(box):
    box.write(
        "".join(
            f"""[component.exits{status}]
            run = 'note start {status}; mkdir {status} || exec sleep 1000; await go; exit {status}'
            restart = "on-failure"
            """
            for status in (0, 1)
        )
    ).revl("boot")
    box.kill_supervisor()
    box.revl("boot")
    box.touch("go")
    box.await_event("start 1", 2)
    until(lambda: box.record("exits0").service.actual == "dead")
    assert "status 0" in box.record("exits0").service.note
    box.revl("teardown")
    assert sorted(box.events()) == ["start 0", "start 1", "start 1"]
    box.assert_nothing_left()


@pytest.mark.parametrize("is_ready_unheard", [False, True])
def test_a_service_that_was_still_starting_is_awaited(box, is_ready_unheard):
    box.write(STACK.replace("exec serve", "note spawned; await go; exec serve"))
    kill_during(box, "spawned", "boot")
    if is_ready_unheard:
        box.touch("go")
        until(lambda: logged(box, "serving"))
    client = box.start("boot")
    assert "adopts" in client.stderr.readline()
    box.touch("go")
    box.finish(client)
    assert (box.events(), box.status().state) == (["up", "spawned", "start db"], "up")


@pytest.mark.parametrize("command", ["teardown", "boot"])
def test_the_stack_of_a_killed_run_is_still_taken_down(box, command):
    client = box.write(STACK).start("run", "sh", "-c", "note command; await go")
    box.await_event("command")
    os.kill(box.status().supervisor, signal.SIGSTOP)
    client.kill()
    box.kill_supervisor()
    box.touch("go")
    box.finish(client, None)
    assert box.take_events() == ["up", "start db", "command"]
    box.revl(command)
    assert box.events() == LIFE[2:] + (LIFE[:2] if command == "boot" else [])


def test_a_dry_run_on_an_orphaned_stack_agrees_with_the_real_one(box):
    task = "[component.{0}]\nneeds = '{1}'\nup = 'true'\ndown = 'note down {0}'\n"
    box.write(STACK + task.format("b", "db") + task.format("c", "b")).revl("boot")
    pid = box.pid("db")
    box.kill_supervisor()
    box.revl("teardown", "nosuch", "--dry-run", code=2)
    box.revl("teardown", "nosuch", code=2)
    actions = box.json("teardown", "b", "--dry-run")["actions"]
    assert box.take_events() == LIFE[:2]
    box.revl("teardown", "b")
    assert [f"{one['action']} {one['name']}" for one in actions] == ["down c", "down b"]
    assert box.events() == ["down c", "down b"]
    assert (box.pid("db"), box.status().state) == (pid, "up")


RESUMED = f"""{STACK}
[component.mount]
needs = "db"
up = 'note mount; ! test -e broken'
down = 'note umount'
volatile = true
[component.migrate]
needs = "mount"
up = 'note migrate'
down = 'note unmigrate'
idempotent = true
"""


def test_boot_resumes_after_a_restart_of_the_host(box, container):
    box.write(RESUMED).revl("boot", program=container)
    assert box.take_events() == ["up", "start db", "mount", "migrate"]
    assert "restarted" in box.revl("boot", program=container).stderr
    assert box.events() == ["start db", "mount", "migrate"]


def test_a_resumption_that_fails_undoes_nothing_and_names_teardown(box, container):
    box.write(RESUMED).revl("boot", program=container)
    box.take_events()
    told = box.write("", "broken").revl("boot", program=container, code=1).stderr
    assert "`revl teardown`" in told
    assert [event for event in box.take_events() if event != "stop db"] == ["start db", "mount"]
    box.revl("teardown", program=container)
    assert box.events() == ["start db", "unmigrate", "stop db", "down"]


def test_a_supervisor_works_on_when_its_installed_files_are_removed(box):
    links = {box.base / "revl": ROOT / "src", box.base / "packages": sysconfig.get_path("purelib")}
    for link, target in links.items():
        link.symlink_to(target)
    box.write(f"""{STACK}
        [component.web]
        ports = "PORT"
        run = 'exec {sys.executable} -S -m http.server -b 127.0.0.1 $PORT'
        ready = {{ http = "http://localhost:${{PORT}}/" }}
        health = {{ command = "true" }}
    """)
    start = f"import sys; sys.path += {list(map(str, links))}; import revl.__main__"
    # It is forked before it knows of the manifest, so nothing that this needs was loaded for it.
    box.revl("boot", "data", "db", program=[sys.executable, "-S", "-c", start])
    supervisor = box.status().supervisor
    for link in links:
        link.unlink()
    port = box.json("boot")["ports"]["PORT"]
    box.revl("stop", "web")
    with socket.create_server(("127.0.0.1", port)):
        assert f"pid {os.getpid()}" in box.revl("restart", "web", code=1).stderr
    box.revl("restart", "web")
    box.revl("restart", "wbe", code=2)
    box.edit("note up", "note  up")
    box.revl("boot", "--yes")
    assert box.status().supervisor == supervisor
    box.revl("teardown")
    assert box.events() == LIFE * 2
    box.assert_nothing_left()
