"""`revl attach` and `tty`, on real pseudo-terminals."""

import fcntl
import os
import select
import signal
import sys
import termios
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from ordinary_user import become_ordinary
from sandbox import ROOT, is_alive, require, until

from revl.client.attach.log_follower import LogFollower
from revl.host.output import logs

LEAVE = "\x1d"
ECHO = """#!/bin/sh
trap 'echo interrupted' INT
trap 'echo "size $(stty size)"' WINCH
trap 'echo farewell; exit 0' TERM
echo "pid $$"
while printf 'ask> '; :; do
    read -r line && case $line in
        !*) eval "${line#!}" ;;
        *) echo "got [$line]" ;;
    esac
done
"""
SERVER = """
import http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        secret = 6 * 7
        if self.path == "/stop":
            breakpoint()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"%d" % secret)
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
BOTH = pytest.mark.parametrize("tty", ["false", "true"])


class Viewer:
    """`revl attach` in a terminal of its own."""

    def __init__(self, box, name="a", size=(24, 80)):
        self.master, self.slave = os.openpty()
        termios.tcsetwinsize(self.master, size)
        self.modes = termios.tcgetattr(self.slave)
        self.seen = self.unread = ""
        self.process = box.start(
            "attach",
            name,
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
            env={"TERM": "xterm"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def read(self):
        while select.select([self.master], [], [], 0)[0]:
            text = os.read(self.master, 65536).decode(errors="replace")
            self.seen, self.unread = self.seen + text, self.unread + text
        return self.unread

    def expect(self, text):
        try:
            until(lambda: text in self.read())
        except AssertionError:
            pytest.fail(f"{text!r} never came after {self.seen[-2000:]!r}")
        self.unread = self.unread.partition(text)[2]
        return self

    def type(self, keys):
        os.write(self.master, keys.encode())
        return self

    def ends(self, code=0):
        until(lambda: (self.read(), self.process.poll() is not None)[1])
        self.read()
        assert self.process.returncode == code, self.seen
        assert termios.tcgetattr(self.slave) == self.modes
        os.close(self.master)
        os.close(self.slave)
        return self.seen


def boot_echo(box, tty, more=""):
    box.script("ask", ECHO)
    keys = f"run = 'ask'\ntty = {tty}\nready = {{ log = '^pid \\d+$' }}\n{more}"
    box.write(f"[component.a]\n{keys}").revl("boot")


def log_of(box, name="a"):
    return box.revl("logs", name, text=False).stdout.decode()


def tear_down(box):
    box.revl("teardown")
    box.assert_nothing_left()
    assert os.listdir(box.location.scratch) == []


@BOTH
def test_a_debugger_in_a_request_outlasts_failed_health_checks(box, tty):
    box.write(SERVER, "server.py")
    box.write(f"""
        [component.a]
        run = "python server.py"
        tty = {tty}
        ports = "PORT"
        ready = {{ tcp = "${{PORT}}" }}
        health = {{ command = "! test -e sick || ! note missed", every = 0.05, failures = 1 }}
    """).revl("boot")
    url = f"http://127.0.0.1:{box.status().records.facts.ports['PORT']}/stop"
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(lambda: fetch(url, timeout=60).read())
        viewer = Viewer(box).expect("(Pdb) ")
        box.write("", "sick")
        box.await_event("missed", 3)
        viewer.type("p secret + 1\r").expect("43").expect("(Pdb) ").type("c\r")
        assert answer.result() == b"42"
    assert "Left a." in viewer.type(LEAVE).ends()
    until(lambda: "failed 1 health checks" in box.record("a").service.note)
    tear_down(box)


def test_a_boot_waits_past_its_timeout_for_someone_who_is_attached(box):
    box.write("""
        [component.a]
        run = "printf 'go? '; read answer; touch ready; exec cat"
        ready = { command = "test -e ready || ! note $(date +%s)", timeout = 2 }
    """)
    boot = box.start("boot")
    until(box.events)
    viewer = Viewer(box).expect("go? ")
    until(lambda: int(box.events()[-1]) - int(box.events()[0]) >= 3 or boot.poll())
    viewer.type("yes\r" + LEAVE).ends()
    box.finish(boot)


@BOTH
def test_several_viewers_follow_a_restart_and_leave_at_a_stop(box, tty):
    boot_echo(box, tty)
    first, second = Viewer(box), Viewer(box)
    for viewer in (first, second):
        viewer.expect(f"pid {box.pid('a')}").expect("ask> ")
    first.type("één\r").expect("got [één]")
    second.expect("got [één]").type(LEAVE).ends()
    box.revl("restart", "a")
    first.expect("farewell").expect("has started again").expect(f"pid {box.pid('a')}")
    first.type("two\r").expect("got [two]")
    box.revl("stop", "a")
    assert "a is stopped; `revl start a` starts it" in first.ends()
    assert log_of(box).count("farewell\n") == 2 and "\r" not in log_of(box)
    tear_down(box)


def test_a_viewer_that_fell_behind_shows_a_restart_in_order(box):
    boot_echo(box, "false")
    viewer = Viewer(box).expect("ask> ")
    viewer.process.send_signal(signal.SIGSTOP)
    box.revl("restart", "a")
    viewer.process.send_signal(signal.SIGCONT)
    viewer.expect("farewell").expect("has ended").expect("has started again")
    viewer.expect(f"pid {box.pid('a')}").type("x\r").expect("got [x]").type(LEAVE).ends()


@BOTH
def test_the_output_of_a_process_that_ends_at_once_is_shown(box, tty):
    box.write("echo good; read line; echo read $line; exec sleep 1000", "app")
    box.write(f"[component.a]\nrun = 'sh app'\ntty = {tty}\nwatch = ['app']").revl("boot")
    viewer = Viewer(box).expect("good")
    viewer.process.send_signal(signal.SIGSTOP)
    box.write("echo broken; exit 3", "app")
    until(lambda: "status 3" in log_of(box))
    viewer.process.send_signal(signal.SIGCONT)
    viewer.expect("broken").expect("status 3")
    box.write("echo mended; read line; echo read $line; exec sleep 1000", "app")
    viewer.expect("app changed; restarting").expect("has started again").expect("mended")
    seen = viewer.type("x\r").expect("read x").type(LEAVE).ends()
    assert [seen.count(word) for word in ("good", "broken", "mended")] == [1, 1, 1]


def test_a_viewer_that_fell_behind_shows_all_of_the_last_output(box):
    boot_echo(box, "false")
    viewer = Viewer(box).expect("ask> ").type("!note asked; await go; seq 100000\r")
    box.await_event("asked")
    viewer.process.send_signal(signal.SIGSTOP)
    box.touch("go")
    until(lambda: "100000\n" in log_of(box))
    box.revl("stop", "a")
    viewer.process.send_signal(signal.SIGCONT)
    viewer.expect("\n100000").expect("farewell").expect("has ended").ends()


@BOTH
def test_piped_input_gives_the_service_no_end_of_input(box, tty):
    box.write(f"[component.a]\nrun = 'tee typed; note ended'\ntty = {tty}").revl("boot")
    assert box.revl("attach", "a", input="one\nno newline").stderr == ""
    until(lambda: (box.folder / "typed").read_text() == "one\nno newline\n")
    # A terminal's echo may be mixed into these lines.
    until(lambda: log_of(box).count("\n") == (4 if tty == "true" else 2))
    assert box.revl("attach", "a", text=False).stdout == log_of(box).encode()
    assert box.events() == []


def test_without_tty_ctrl_c_and_ctrl_d_only_leave(box):
    boot_echo(box, "false")
    Viewer(box).expect("ask> ").type("\x03").ends(130)
    Viewer(box).expect("ask> ").type("\x04").ends()
    Viewer(box).expect("ask> ").type("half a line" + LEAVE).ends()
    viewer = Viewer(box).expect("ask> ").type("x\r").expect("got [x]")
    assert log_of(box).splitlines()[1:] == ["ask> got [x]", "ask> "]
    viewer.type("!exec <&-; echo shut; exec sleep 1000\r").expect("shut\r\n")
    viewer.type("y\r").expect("closed its standard input").type(LEAVE).ends()


def test_a_tty_is_a_real_terminal(box):
    box.env |= {"TERM": "dumb", "COLUMNS": "7"}
    boot_echo(box, "true")
    viewer = Viewer(box, size=(33, 99)).expect("size 33 99").expect("ask> ")
    viewer.type("typé\x7fo\r").expect("got [typo]")
    viewer.type('!echo "$TERM/$COLUMNS/" > /dev/tty\r').expect("xterm-256color//").expect("ask> ")
    viewer.type("\x03").expect("interrupted").expect("ask> ")
    termios.tcsetwinsize(viewer.master, (50, 200))
    viewer.expect("size 50 200").expect("ask> ")
    viewer.type("\x13").type("!printf '\\033[31mred\\033[6n\\033[?1049h\\n'\r").expect(
        "\x1b[31mred"
    )
    assert "\x1b[?1049l" in viewer.expect("ask> ").type(LEAVE).ends()
    until(lambda: "size 30 120" in log_of(box))
    later = Viewer(box).expect("\x1b[31mred").type(LEAVE).ends()
    assert "\x1b[6n" not in later, "the terminal's answer would be typed into the service"


def test_the_terminal_is_restored_after_a_signal_or_a_crash(box):
    boot_echo(box, "true")
    viewers = {n: Viewer(box) for n in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, None)}
    for number, viewer in viewers.items():
        viewer.expect("ask> ")
        assert termios.tcgetattr(viewer.slave) != viewer.modes
        if number:
            viewer.process.send_signal(number)
            viewer.ends(128 + number)
    os.kill(box.pid("a"), signal.SIGKILL)
    assert "a has failed: `run` was killed by SIGKILL" in viewers[None].ends(1)


@BOTH
def test_a_stalled_viewer_holds_nothing_up(box, tty):
    boot_echo(box, tty)
    stalled, dead = Viewer(box).expect("ask> "), Viewer(box).expect("ask> ")
    dead.process.kill()
    stalled.type("!yes $(seq 99) | head -c 2000000; echo; note flooded\r")
    box.await_event("flooded")
    stalled.type("after\r").expect("got [after]").type(LEAVE).ends()


@pytest.fixture(params=[False, True])
def is_portable(box, request):
    if request.param:
        box.env["LIKE_MACOS_BOOT"] = str(time.time() - time.clock_gettime(time.CLOCK_BOOTTIME))
        program, start = [sys.executable, str(ROOT / "tests" / "like_macos.py")], box.start
        box.start = lambda *words, **options: start(*words, program=program, **options)
    return request.param


def test_a_tty_service_outlives_its_supervisor_and_keeps_its_status(box, is_portable):
    boot_echo(box, "true")
    pid, viewer = box.pid("a"), Viewer(box).expect("ask> ")
    box.kill_supervisor()
    viewer.type("orphan\r").expect("got [orphan]").type(LEAVE).ends()
    viewer = Viewer(box).expect("got [orphan]")
    box.revl("boot")
    assert box.pid("a") == pid
    viewer.type("!echo last words; exit 7\r")
    assert ("unknown status" if is_portable else "exited with status 7") in viewer.ends(1)
    assert "got [orphan]\n" in log_of(box) and "\nlast words\n" in log_of(box)
    tear_down(box)


@pytest.mark.parametrize("ready", ["", "ready = { log = 'never' }"])
def test_a_failed_boot_shows_what_a_tty_service_printed(box, ready):
    box.write(f"[component.a]\nrun = 'echo no config; exit 3'\ntty = true\n{ready}")
    told = box.revl("boot", code=1).stderr
    assert "exited with status 3" in told and "no config" in told
    box.write("[component.a]\nrun = ['no-such-program']\ntty = true")
    assert "cannot be started" in box.revl("boot", code=1).stderr
    box.assert_nothing_left()


def test_a_tty_service_may_redirect_all_its_streams(box):
    box.script(
        "quiet", "exec < /dev/null > /dev/null 2>&1; await go; echo back > /dev/tty; serve a"
    )
    box.write("[component.a]\nrun = 'quiet'\ntty = true").revl("boot")
    box.revl("attach", "a")  # so its relay has seen the terminal closed
    box.touch("go")
    box.await_event("start a")
    until(lambda: log_of(box) == "back\n")
    tear_down(box)


def test_a_server_beneath_a_shell_is_not_hung_up_while_it_stops(box, is_portable):
    box.script("slow", "trap 'sleep 0.3; note clean; exit' TERM; echo up; sleep 1000 & wait")
    box.write("[component.a]\nrun = 'slow; note next'\ntty = true\nready = { log = 'up' }")
    box.revl("boot")
    tear_down(box)
    assert box.events() == ["clean"]


def test_a_server_beneath_a_paused_shell_is_killed_at_its_timeout(box):
    box.script("deaf", "trap '' TERM HUP; echo up; exec sleep 1000")
    keys = "run = 'deaf; note next'\ntty = true\nready = { log = 'up' }\nstop_timeout = 0.2"
    box.write(f"[component.a]\n{keys}").revl("boot")
    tear_down(box)
    assert "killed, as it did not stop" in log_of(box) and box.events() == []


def test_verify_and_exec_take_a_tty_service(box):
    boot_echo(box, "true")
    assert box.revl("exec", "a", "--", "echo", "here").stdout == "here\n"
    tear_down(box)
    box.revl("verify", "--yes", "--rounds", "1")
    box.assert_nothing_left()


def test_an_edit_of_tty_restarts_only_the_service(box):
    boot_echo(
        box,
        "false",
        "up = 'note up'\ndown = 'note down'\n[component.b]\nneeds = 'a'\nrun = 'serve b'",
    )
    viewer, pid = Viewer(box).expect("ask> "), box.pid("a")
    box.edit("tty = false", "tty = true")
    assert "tty" in box.revl("boot", "--dry-run").stdout
    box.revl("boot")
    viewer.expect("size 24 80").type("!tty\r").expect("/dev/").type(LEAVE).ends()
    assert not is_alive(pid) and box.events() == ["up", "start b"]


def test_a_viewer_waits_for_a_save_to_mend_a_watched_service(box):
    boot_echo(box, "true", "watch = ['code']")
    viewer = Viewer(box).expect("ask> ").type("!exit 1\r").expect("has ended")
    until(lambda: box.record("a").service.pid is None)
    box.write("x", "code")
    viewer.expect("has started again").expect("ask> ").type("hi\r").expect("got [hi]")
    box.revl("teardown")
    assert "a is down" in viewer.ends()
    tear_down(box)


def test_what_cannot_be_attached_to(box):
    box.write("""
        [component.task]
        up = "true"
        [component.web]
        run = "echo replica $REVL_REPLICA; tty; cat"
        replicas = 2
        tty = true
        [component.later]
        run = "cat"
        autostart = false
    """)
    assert "the stack is down" in box.revl("attach", "web", code=1).stderr
    box.revl("boot")
    box.revl("stop", "web.1")
    for name, (code, message) in {
        "task": (2, "`revl logs task` shows its output"),
        "web": (2, "`revl attach web.1`"),
        "wbe": (2, "did you mean 'web'"),
        "later": (1, "`revl boot later` starts it"),
        "web.1": (1, "`revl start web.1` starts it"),
    }.items():
        assert message in box.revl("attach", name, code=code).stderr
    Viewer(box, "web.2").expect("replica 2").expect("/dev/").type(LEAVE).ends()
    for keys, message in {
        "up = 'x'": "has no effect without `run`",
        "use = 'redis'": "has no effect without `run`",
        "run = 'x'\npid_file = 'p'": "a daemon leaves its terminal",
    }.items():
        box.write(f"[component.a]\ntty = true\n{keys}")
        assert message in box.revl("plan", code=2).stderr


def test_a_service_of_another_user_has_its_terminal_and_only_the_owner_attaches(open_box):
    box = open_box
    require(os.geteuid() == 0, "only root can run a command as another user")
    boot_echo(box, "true", "user = 'nobody'")
    viewer = Viewer(box).expect("ask> ").type('!echo "I am $(id -un)" > "$(tty)"\r')
    viewer.expect("I am nobody").type(LEAVE).ends()
    assert os.stat(box.location.folder).st_mode & 0o077 == 0
    become_ordinary(box)
    os.chown(box.location.folder, 0, 0)
    assert "belongs to another user" in box.revl("attach", "a", code=1).stderr


def test_a_tail_follows_prompts_redraws_and_rotations(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "ROTATE_BYTES", 200)
    log, tail = logs.Log(str(tmp_path), "a"), LogFollower(str(tmp_path), "a")
    assert tail.read() == b""
    for written, shown in [
        (b"> ", b"> "),
        (b"\xc3", b""),
        (b"\xa9\n10%", "é\n10%".encode()),
        (b"\r20%", b"\r20%"),
        (b"\n\n", b"\n\n"),
        *((b"line %d\n> " % n, b"line %d\n> " % n) for n in range(30)),
    ]:
        log.write(written)
        assert b"".join(iter(tail.read, b"")) == shown
    assert os.path.exists(logs.rotated(logs.log_path(str(tmp_path), "a")))
    tail.close()
