import os
import signal
import socket
import subprocess
from pathlib import Path

import psutil
import pytest
from sandbox import is_alive, until

SERVER = """
import http.server, os, socket, sys, time
kind = sys.argv[1]
def become_ready():
    time.sleep(0.15)
    open("evidence", "w").close()
if kind == "http":
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(302 if os.path.exists("evidence") else 503)
            self.end_headers()
            if not os.path.exists("evidence"):
                become_ready()
    http.server.HTTPServer(("127.0.0.1", int(os.environ["P"])), Handler).serve_forever()
become_ready()
if kind in ("tcp", "unix"):
    server = socket.socket(socket.AF_UNIX if kind == "unix" else socket.AF_INET)
    server.bind("sock" if kind == "unix" else ("127.0.0.1", int(os.environ["P"])))
    server.listen()
elif kind == "log":
    print("now \\033[32mready\\033[0m on 80", end="", flush=True)
elif kind == "file":
    open("old", "w").write("new")
elif kind == "notify":
    address = os.environ["NOTIFY_SOCKET"].replace("@", "\\0")
    socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"STATUS=x\\nREADY=1", address)
time.sleep(1000)
"""
PROBES = {
    "tcp": '"${P}"',
    "unix": '"sock"',
    "http": '"http://localhost:${P}/a b?c=d"',
    "command": '"test -e evidence"',
    "log": '"ready on \\\\d+"',
    "file": '"old"',
    "notify": "true",
}


def service(name, needs=(), extra=""):
    return (
        f"[component.{name}]\nneeds = {list(needs)}\nrun = 'serve {name}'\n"
        f"ready = {{ log = 'serving' }}\n{extra}\n"
    )


@pytest.mark.parametrize("kind", PROBES)
def test_a_dependant_starts_only_once_the_probe_passes(box, kind):
    box.write(SERVER, "server.py").write("from before", "old").write(f"""
        [component.server]
        ports = "P"
        run = "python server.py {kind}"
        ready = {{ {kind} = {PROBES[kind]} }}
        [component.client]
        needs = "server"
        up = "test -e evidence"
    """)
    box.revl("run", "true")
    box.assert_nothing_left()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("run = 'echo oops; exit 4'\nready = { tcp = '${P}' }", "4 before it was ready\n  | oops"),
        ("run = 'sleep 1000 &'\nready = { tcp = '${P}' }", "must stay in the foreground"),
        ("run = 'exit 4'", "`run` exited with status 4"),
        ("run = 'sleep 99'\nready = { tcp = '${P}', timeout = 0.2 }", "(connection refused)"),
        ("up = 'echo hi'\nrun = 'sleep 99'\nready = { log = 'hi', timeout = 0.2 }", "after 0.2s"),
        ("run = 'sleep 99'\nready = { file = 'revl.toml', timeout = 0.2 }", "is unchanged"),
        ("ready = { command = 'sleep 1000', timeout = 0.4 }", "did not end within"),
    ],
)
def test_a_service_that_is_not_ready_fails_the_boot(box, keys, cause):
    box.write(f"[component.a]\nports = 'P'\n{keys}")
    assert cause in box.revl("boot", code=1).stderr
    box.assert_nothing_left()


def test_a_hung_attempt_is_ended_and_another_is_made(box):
    box.write("""[component.a]
        ready = { command = 'test -e tried || { touch tried; sleep 1000; }', timeout = 3 }""")
    box.revl("boot")
    assert box.processes() == []


@pytest.mark.parametrize("probe", ["tcp = {}", "http = 'http://127.0.0.1:{}/'"])
def test_a_taken_address_names_its_holder(box, probe):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        ready = probe.format(holder.getsockname()[1])
        box.write(f"[component.a]\nrun = 'serve a'\nready = {{ {ready} }}")
        assert f"(pid {os.getpid()})" in box.revl("boot", code=1).stderr
    assert box.events() == []


def test_a_service_that_dies_later_in_the_boot_fails_it(box):
    box.write("""
        [component.a]
        run = 'echo $$ > pid; echo serving; await die; exit 5'
        ready = { log = "serving" }
        [component.b]
        needs = "a"
        up = 'touch $SANDBOX/die; while kill -0 $(cat pid); do sleep 0.01; done'
    """)
    assert "a failed: `run` exited with status 5" in box.revl("boot", code=1).stderr


def test_services_outlive_boot_and_stop_in_reverse_before_their_downs(box):
    box.write(service("a", extra="up = 'true'\ndown = 'note down a'") + service("b", ["a"]))
    box.revl("boot")
    status = box.json("status")
    assert is_alive(status["supervisor"]) and is_alive(status["components"]["a"]["pid"])
    assert box.revl("logs").stdout == "a | serving\nb | serving\n"
    box.revl("teardown")
    assert box.events() == ["start a", "start b", "stop b", "stop a", "down a"]
    box.assert_nothing_left()


def test_the_ways_to_stop(box):
    box.script("slow", "trap 'sleep 0.2; note slow done; exit' TERM; echo go; sleep 1000 & wait")
    box.write("""
        [component.behind-a-shell]
        run = 'slow; true'
        ready = { log = "go" }
        [component.by-signal]
        run = '''trap 'note got INT; exit' INT; echo go; while sleep 0.05; do :; done'''
        ready = { log = "go" }
        stop_signal = "INT"
        [component.by-command]
        run = 'await quit; note asked'
        stop = 'touch $SANDBOX/quit'
        [component.by-failed-command]
        run = 'serve fallback'
        ready = { log = "serving" }
        stop = 'false'
        [component.by-force]
        run = '''trap '' TERM; echo go; sleep 1000'''
        ready = { log = "go" }
        stop_timeout = 0.1
        [component.reads-its-input]
        run = 'cat'
    """)
    box.revl("run", "true")
    assert set(box.events()) == {"slow done", "got INT", "asked", "start fallback", "stop fallback"}
    box.assert_nothing_left()


def test_a_crash_degrades_the_stack_and_boot_starts_the_service_in_place(box):
    box.write(service("a", extra="up = 'note up a'") + service("b", ["a"]))
    box.revl("boot")
    os.kill(box.pid("a"), signal.SIGKILL)
    until(lambda: box.status().state == "degraded")
    shown = box.revl("status", code=1).stdout
    assert "a: `run` was killed by SIGKILL" in shown and "`revl boot` starts" in shown
    box.revl("boot")
    assert box.events() == ["up a", "start a", "start b", "start a"]
    assert len([p for p in box.processes() if p.name() == "sleep"]) == 2


def test_on_failure_restarts_and_gives_up_after_five_crashes(box):
    box.write("[component.a]\nrun = 'note start; await die; exit 1'\nrestart = 'on-failure'")
    box.revl("boot")
    box.touch("die")
    until(lambda: box.status().supervisor is None)
    assert box.events() == ["start"] * 5
    assert "gave up after 5 crashes" in box.revl("status", code=1).stdout


def test_failed_health_checks_count_as_a_crash(box):
    box.write("""[component.a]
        run = 'rm -f sick; exec serve a'
        ready = { log = "serving" }
        health = { command = '! test -e sick || { note miss; false; }', every = 0.03, failures = 2 }
        restart = "always"
    """)
    box.revl("boot")
    box.write("", "sick")
    box.await_event("start a", 2)
    assert box.events() == ["start a", "miss", "miss", "stop a", "start a"]
    until(lambda: box.status().state == "up")
    assert box.json("status")["components"]["a"]["restarts"] == 1


def test_restarts_leak_nothing(box):
    box.write(service("a", extra="restart = 'always'"))
    box.revl("boot")
    supervisor = psutil.Process(box.status().supervisor)

    def usage():
        return supervisor.num_fds(), supervisor.num_threads(), len(supervisor.children())

    before = usage()
    for restarts in range(1, 4):
        os.kill(box.pid("a"), signal.SIGKILL)
        until(
            lambda n=restarts: box.record("a").service.restarts == n and box.status().state == "up"
        )
    assert all(now <= then for now, then in zip(usage(), before, strict=True))


def test_an_idle_supervisor_never_wakes(box):
    box.write(service("a"))
    box.revl("boot")
    supervisor = psutil.Process(box.status().supervisor)

    def is_asleep_with_no_timer():
        """The time limit of the call in which it waits is -1, so only an event can wake it."""
        call, *arguments = Path(f"/proc/{supervisor.pid}/syscall").read_text().split()
        has_no_limit = call != "running" and int(arguments[3], 16) & 0xFFFFFFFF == 0xFFFFFFFF
        return has_no_limit and "poll" in Path(f"/proc/{supervisor.pid}/wchan").read_text()

    until(is_asleep_with_no_timer, "a wait without a time limit")
    before = supervisor.num_ctx_switches()
    box.revl("status")
    box.revl("logs")
    assert (supervisor.num_ctx_switches(), supervisor.num_threads()) == (before, 1)


def test_a_flood_is_rotated_and_does_not_block_a_teardown(box):
    box.write("[component.a]\nrun = 'cat /dev/zero'")
    box.revl("boot")
    until(lambda: list(box.state.glob("*/logs/*.log.1")))
    box.revl("teardown")
    assert sum(path.stat().st_size for path in box.state.glob("*/logs/*")) < 21 * 2**20


def test_logs_tail_follow_and_a_closed_pipe(box):
    box.write("[component.a]\nrun = 'seq 30000; await more; echo later; sleep 1000'\n"
              "ready = { log = '^30000$' }")  # fmt: skip
    box.revl("boot")
    follower = box.start("logs", "a", "--follow", "--tail", "2")
    assert [follower.stdout.readline() for _ in range(2)] == ["29999\n", "30000\n"]
    box.touch("more")
    assert follower.stdout.readline() == "later\n"
    follower.stdout.close()
    assert (follower.wait(), follower.stderr.read()) == (0, "")
    piped = subprocess.run(
        "revl logs | head -1", shell=True, cwd=box.folder, env=box.env, capture_output=True
    )
    assert (piped.stdout, piped.stderr) == (b"a | 1\n", b"")
