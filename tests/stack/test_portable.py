"""The portable side of the seam, with the differences of macOS simulated by `like_macos.py`."""

import json
import time
from pathlib import Path

import psutil
import pytest
from sandbox import REVL, ROOT, is_alive, until

PROGRAM = [str(Path(REVL[0]).with_name("python")), str(ROOT / "tests" / "like_macos.py")]
STACK = """
[component.step]
up = 'sleep 300 & echo $! > background'
down = 'note undo step'
volatile = true

[component.api]
needs = ["step"]
run = 'serve api'
restart = "always"
ready = { log = "serving" }
"""


@pytest.fixture
def mac(box):
    box.env["LIKE_MACOS_BOOT"] = str(time.time() - time.clock_gettime(time.CLOCK_BOOTTIME))
    return box


def revl(box, *arguments):
    return box.revl(*arguments, program=PROGRAM)


def status(box):
    return json.loads(box.revl("status", "--json", program=PROGRAM, code=None).stdout)


def kill_supervisor(box, with_keeper=False):
    supervisor = psutil.Process(box.status().supervisor)
    if with_keeper:
        supervisor.parent().kill()
    box.kill_supervisor()


def test_a_boot_a_crash_and_a_teardown_that_leaves_nothing(mac):
    revl(mac.write(STACK), "boot")
    first = psutil.Process(mac.pid("api"))
    [worker] = until(first.children)
    first.kill()
    mac.await_event("start api", 2)
    assert not is_alive(worker.pid)
    assert is_alive(int((mac.folder / "background").read_text()))
    until(lambda: psutil.Process(mac.pid("api")).children())
    revl(mac, "teardown")
    assert mac.events()[-2:] == ["stop api", "undo step"]
    mac.assert_nothing_left()


def test_adoption_twice_over_with_a_step_of_the_clock(mac):
    revl(mac.write(STACK), "boot")
    pid = mac.pid("api")
    kill_supervisor(mac)
    (mac.base / "clock").write_text("3600")
    assert "restarted" not in revl(mac, "boot").stderr
    assert mac.pid("api") == pid
    (mac.base / "clock").write_text("7200")
    assert str(pid) in json.dumps(status(mac))
    kill_supervisor(mac, with_keeper=True)
    revl(mac, "teardown")
    assert mac.events() == ["start api", "stop api", "undo step"]
    mac.assert_nothing_left()


def test_a_daemon_is_found_by_its_variable(mac):
    daemon = "import os, time; os.fork() and os._exit(0); os.setsid(); print(); time.sleep(300)"
    wait = "until [ -s started ]; do sleep 0.01; done"
    mac.write(f"""[component.a]\nup = 'python -uc "{daemon}" > started; {wait}'""")
    revl(mac, "boot")
    revl(mac, "teardown")
    mac.assert_nothing_left()


def test_the_keeper_ends_with_the_last_writer_of_a_pipe(mac):
    revl(mac.write("[component.a]\nrun = 'await go; echo heard; await end'"), "boot")
    keeper = psutil.Process(mac.status().supervisor).ppid()
    kill_supervisor(mac)
    mac.touch("go")
    until(lambda: "heard" in revl(mac, "logs").stdout)
    mac.touch("end")
    until(lambda: not is_alive(keeper), "the keeper's end")
