"""Which processes are a stack's, wherever they are and however little the system shows."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from sandbox import REVL, is_alive, until


def pid_in(path):
    return int(until(lambda: path.exists() and path.read_text()))


def skip_unless_it_runs(*command):
    if not shutil.which(command[0]) or subprocess.run(command, capture_output=True).returncode:
        pytest.skip(f"this machine cannot run {command[0]}")


@pytest.mark.parametrize("is_keeper_killed", [False, True])
def test_a_copied_variable_claims_nobody(box, is_keeper_killed):
    box.write("[component.a]\nup = 'export -p > dev.env'\n[component.b]\nrun = 'serve b'")
    box.revl("boot")
    script = """sleep 300 & echo $! > editor
    (. ./dev.env; sleep 300 & echo $! > orphan)
    (. ./dev.env; exec sleep 300) & echo $! > copier; wait"""
    terminal = box.start("-c", script, program=["sh"], start_new_session=True)
    pids = [pid_in(box.folder / name) for name in ("editor", "orphan", "copier")]
    until(lambda: all(psutil.Process(pid).name() == "sleep" for pid in pids))
    service = box.pid("b")
    if is_keeper_killed:
        psutil.Process(box.status().supervisor).parent().kill()
    box.kill_supervisor()
    box.revl("teardown")
    assert not is_alive(service)
    assert all(map(is_alive, [terminal.pid, *pids]))


def test_a_daemon_without_marks_does_not_escape_killed_supervisors(box):
    shed = "env -i setsid bash -c 'ulimit -Sx unlimited; echo $$ > daemon; exec sleep 300'"
    box.write(f'[component.a]\nup = "{shed} &"\n[component.b]\nrun = "serve b"').revl("boot")
    daemon = pid_in(box.folder / "daemon")
    box.kill_supervisor()
    box.revl("boot")
    box.kill_supervisor()
    box.revl("teardown")
    assert not is_alive(daemon)


def test_the_pid_of_a_simple_command_is_the_programs(box):
    box.script("server", 'echo $$ > "$1"; note "$1 $MODE"; exec sleep 300')
    box.write("""
        env = { NAME = "a" }
        component.a.run = 'server "$NAME"'
        component.b.run = "MODE='x y' server b 2>> errors"
    """).revl("boot")
    for name in "ab":
        assert box.pid(name) == pid_in(box.folder / name)
    box.await_event("b x y")
    box.revl("teardown")


def test_a_service_that_proc_hides_is_stopped(open_box):
    box = open_box
    mount = "mount -t proc -o hidepid=2 proc /proc"
    # Root that is not in group 0 and may not trace sees no more than a user does.
    user = "setpriv --regid 65534 --clear-groups --bounding-set -sys_ptrace --inh-caps -all"
    hidden = ["unshare", "--mount", "sh", "-c", f'{mount} && exec {user} "$@"', "sh"]
    skip_unless_it_runs(*hidden, "true")
    service = "import ctypes, time; ctypes.CDLL(None).prctl(4, 0); print('hid'); time.sleep(300)"
    box.write(f"""[component.a]
        run = ["{sys.executable}", "-uc", "{service}"]
        ready = {{ log = "hid" }}""")
    for is_supervisor_killed in (False, True):
        box.revl("boot", program=[*hidden, *REVL])
        pid = box.pid("a")
        box.revl("-e", f"/proc/{pid}/stat", program=[*hidden, "test"], code=1)
        if is_supervisor_killed:
            box.kill_supervisor()
            box.revl("boot", program=[*hidden, *REVL])
            assert box.pid("a") == pid
        box.revl("teardown", program=[*hidden, *REVL])
        assert not is_alive(pid)


def test_a_stack_runs_in_gvisor(box):
    sandbox = ["runsc", *["--rootless"] * bool(os.geteuid()), "--network=none", "do"]
    skip_unless_it_runs(*sandbox, "true")
    box.write("""
        component.a = { up = 'sleep 300 & echo $! > background', down = 'touch undone' }
        component.b = { run = 'serve b', ready = { log = "serving" } }
    """)
    script = '"$0" boot && "$0" teardown && test -e undone && ! kill -0 $(cat background)'
    box.revl("sh", "-c", script, *REVL, program=sandbox, env={"TMPDIR": "/tmp"})


def test_recovery_reads_a_bystander_far_less_than_once_for_each_service(box):
    box.write("".join(f"component.s{n}.run = 'sleep 300'\n" for n in range(100))).revl("boot")
    box.kill_supervisor()
    counter = f"""
import os, sys
from importlib.metadata import entry_points
def count(event, arguments):
    if event == "open" and arguments[0] == "/proc/{os.getpid()}/stat":
        with open("{box.base}/events", "a") as events:
            print("read", file=events)
sys.addaudithook(count)
[script] = entry_points(group="console_scripts", name="revl")
sys.exit(script.load()())
"""
    box.revl("teardown", program=[Path(REVL[0]).with_name("python"), "-c", counter])
    assert 0 < len(box.events()) < 100
    box.assert_nothing_left()
