"""`boot --foreground` and `revl run`: signals, the terminal, PID 1 and service managers."""

import fcntl
import os
import pty
import signal
import socket
import subprocess
import termios

import psutil
import pytest
from sandbox import until

STACK = """
[component.task]
up = 'note up ${NOTIFY_SOCKET-}'
down = 'note down'
[component.service]
needs = "task"
run = 'serve service'
ready = { log = "serving" }
"""
LIFE = ["up", "start service", "stop service", "down"]


def await_up(client):
    until(lambda: "components up" in client.stderr.readline())


def test_it_shows_logs_and_speaks_to_a_service_manager(box):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0revl-test-{os.getpid()}")
        manager.settimeout(40)
        env = {"NOTIFY_SOCKET": f"@revl-test-{os.getpid()}"}
        client = box.write(STACK).start("boot", "--foreground", env=env)
        states = (one for one in iter(lambda: manager.recv(100), b"") if b"EXTEND" not in one)
        assert next(states) == b"READY=1"
        assert box.events() == LIFE[:2]
        client.terminate()
        assert next(states) == b"STOPPING=1"
    assert box.finish(client).stdout == "service | serving\n"
    assert box.events() == LIFE
    box.assert_nothing_left()


@pytest.mark.parametrize(
    ("victim", "code"), [("service", 1), ("supervisor", 1), ("client", -9), ("teardown", 0)]
)
def test_the_ways_in_which_a_foreground_stack_ends(box, victim, code):
    client = box.write(STACK).start("boot", "--foreground")
    await_up(client)
    pids = {"service": box.pid("service"), "supervisor": box.status().supervisor}
    if victim == "teardown":
        box.revl("teardown")
    else:
        os.kill(pids.get(victim, client.pid), signal.SIGKILL)
    box.finish(client, code)
    until(lambda: not box.processes())
    assert box.events().count("down") == 1
    box.assert_nothing_left()


def test_as_pid_1_it_reaps_orphans_and_stops_cleanly(box, container):
    client = box.write(STACK).start("boot", "--foreground", program=container)
    await_up(client)
    [init] = psutil.Process(client.pid).children()
    orphan = "(await go &)"
    subprocess.run(["nsenter", "-p", "-t", str(init.pid), "sh", "-c", orphan], env=box.env)
    until(lambda: len(init.children()) == 2)
    box.touch("go")
    until(lambda: len(init.children()) == 1, "the reaping of the orphan")
    init.terminate()
    box.finish(client)
    assert box.events() == LIFE


def test_after_a_containers_restart_only_volatile_steps_owe_nothing(box, container):
    mount = "[component.mount]\nneeds = 'task'\nup = 'true'\ndown = 'note umount'\nvolatile = true"
    box.write(STACK + mount).revl("boot", "mount", program=container)
    assert "container restarted" in box.revl("status", program=container, code=1).stdout
    box.revl("teardown", program=container)
    assert box.take_events() == ["up", "down"]
    box.revl("run", "--only", "mount", "true", program=container)
    assert box.events() == ["up", "umount", "down"]


@pytest.mark.parametrize(
    ("command", "code"),
    [(["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill -9 $$"], 137), (["no-such-program"], 127)],
)
def test_run_exits_as_its_command_did(box, command, code):
    box.write(STACK).revl("run", "--", *command, code=code)
    assert box.events() == LIFE


def test_run_passes_input_and_options_through(box):
    done = box.write("").revl(
        "run", "--", "sh", "-c", 'cat; echo "$@"', "sh", "--", "-q", input="a"
    )
    assert done.stdout == "a-- -q\n"


def test_run_fails_if_a_service_died_meanwhile(box):
    client = box.write(STACK).start("run", "sh", "-c", "note command; await go")
    box.await_event("command")
    os.kill(box.pid("service"), signal.SIGKILL)
    until(lambda: box.status().state == "degraded")
    box.touch("go")
    assert "service failed" in box.finish(client, 1).stderr


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 3), (signal.SIGKILL, -9)])
def test_run_stops_its_command_and_then_the_stack(box, number, code):
    client = box.write(STACK).start("run", "sh", "-c", "trap 'note told; exit 3' TERM; note on; "
                                    "while :; do sleep 0.02; done")  # fmt: skip
    box.await_event("on")
    client.send_signal(number)
    box.finish(client, code)
    until(lambda: not box.processes())
    assert sorted(box.events()) == sorted([*LIFE, "on", "told"])


def test_ctrl_c_at_a_terminal_reaches_the_command_once_and_no_service(box):
    script = "trap 'note interrupted' INT; note on; until read line; do :; done; note read $line"
    ours, theirs = pty.openpty()
    client = box.write(STACK).start(
        *("run", "sh", "-c", script),
        stdin=theirs,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    box.await_event("on")
    until(lambda: psutil.Process(client.pid).children()[-1].children() == [])
    os.write(ours, b"\x03")
    box.await_event("interrupted")
    os.write(ours, b"typed\n")
    box.finish(client)
    os.close(ours)
    os.close(theirs)
    assert box.events() == [*LIFE[:2], "on", "interrupted", "read typed", *LIFE[2:]]
