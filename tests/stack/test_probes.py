"""A probe passes on its own service's word alone, whatever happens to the supervisor."""

import base64
import os
import signal
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager

import psutil
import pytest
from sandbox import Sandbox, free_port, is_alive, is_listening, require, until

LISTEN = """
import socket, sys, time
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
time.sleep(1000)
"""
NOTIFY = """
import os, socket, sys
with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
    if len(sys.argv) > 2:
        os.setuid(int(sys.argv[2]))
    sender.sendto(sys.argv[1].encode(), os.environ["NOTIFY_SOCKET"].replace("@", "\\0"))
"""


@pytest.fixture
def port():
    return free_port()


@contextmanager
def serving(answer, port=0):
    """A server outside the stack. `answer` gets the bytes of a request."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            if request := self.request.recv(65536):
                self.request.sendall(answer(request))

    with socketserver.ThreadingTCPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextmanager
def paused(pid, seconds):
    """For longer than a time limit, which is the input here."""
    os.kill(pid, signal.SIGSTOP)
    try:
        until(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
        yield
        threading.Event().wait(seconds)
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_server_that_hangs_up_is_not_ready_for_https(box):
    with serving(lambda _: b"") as port:
        ready = f"http = 'https://127.0.0.1:{port}/', timeout = '0.3s'"
        box.write(f"[component.a]\nready = {{ {ready} }}")
        assert "not ready" in box.revl("boot", code=1).stderr


@pytest.mark.parametrize(
    ("login", "decoded"), [("me:p%40%FF", b"me:p@\xff"), ("token", b"token:")], ids=["pair", "name"]
)
def test_a_probe_asks_as_an_ordinary_client_does(box, login, decoded):
    requests = []
    with serving(lambda request: requests.append(request) or b"HTTP/1.1 200 OK\r\n\r\n") as port:
        ready = f"http = 'http://{login}@bücher.localhost:{port}/é?a=b c', timeout = '3s'"
        box.write(f"[component.a]\nready = {{ {ready} }}").revl("run", "--", "true")
    assert set(requests[0].split(b"\r\n")) >= {
        b"GET /%C3%A9?a=b%20c HTTP/1.1",
        b"Host: xn--bcher-kva.localhost:%d" % port,
        b"Accept: */*",
        b"Authorization: Basic " + base64.b64encode(decoded),
    }


def test_a_server_that_needs_an_accept_header_becomes_ready(box):
    def answer(request):
        return b"HTTP/1.1 %d \r\n\r\n" % (200 if b"\r\nAccept: */*" in request else 404)

    with serving(answer) as port:
        box.write(f"[component.a]\nready = {{ http = 'http://127.0.0.1:{port}', timeout = 3 }}")
        box.revl("run", "--", "true")


def test_another_stacks_server_does_not_pass_for_a_service(box, port):
    other = Sandbox(box.base / "other").write(LISTEN, "listen.py")
    try:
        other.write(
            f"[component.a]\nrun = ['python', 'listen.py', '{port}']\nready = {{ tcp = {port} }}"
        )
        box.write(f"[component.a]\nrun = 'serve a'\nready = {{ tcp = {port} }}")
        slower = box.start("boot")
        box.await_event("start a")
        other.revl("boot")
        assert f"(pid {other.pid('a')}), which another stack" in box.finish(slower, 1).stderr
        other.revl("teardown")
    finally:
        other.close()


@pytest.mark.parametrize("probe", ["tcp = %d", "tcp = '${P}' }\nports = { P = %d"])
def test_an_unrelated_program_does_not_pass_for_a_service(box, port, probe):
    dependant = "[component.b]\nneeds = 'a'\nup = 'note b'"
    box.write(f"[component.a]\nrun = 'serve a'\nready = {{ {probe % port} }}\n{dependant}")
    client = box.start("boot")
    box.await_event("start a")
    with serving(lambda _: b"", port):
        said = box.finish(client, 1).stderr
    assert f"(pid {os.getpid()}), which this service did not start" in said
    assert "b" not in box.events()


def test_an_unrelated_socket_does_not_pass_for_a_service(box):
    client = box.write("[component.a]\nrun = 'serve a'\nready = { unix = 's' }").start("boot")
    box.await_event("start a")
    bind = "import socket; s = socket.socket(socket.AF_UNIX); s.bind('s'); s.listen(); input()"
    stranger = box.start("-c", bind, program=[sys.executable], stdin=subprocess.PIPE)
    assert f"(pid {stranger.pid}), which this service did not" in box.finish(client, 1).stderr
    box.finish(stranger, input="\n")


def test_a_service_without_a_probe_is_tried_again_if_it_dies_at_once(box):
    run = "test -e tried || { touch tried; exit 1; }; serve a"
    box.write(f"[component.a]\nrun = '{run}'\nrestart = 'on-failure'").revl("run", "true")
    assert box.events() == ["start a", "stop a"]


def test_dockers_forwarder_may_listen_for_a_service(box, port):
    client = box.write(f"[component.a]\nrun = 'serve a'\nready = {{ tcp = {port} }}").start("boot")
    box.await_event("start a")
    rename = "open('/proc/self/comm', 'w').write('docker-proxy')"
    forwarder = box.start("-c", rename + LISTEN, port, program=[sys.executable])
    box.finish(client)
    forwarder.kill()
    box.revl("teardown")


def test_a_listener_that_has_shed_its_marks_still_counts(box, port):
    shed = f"(setsid env -i prlimit --locks=unlimited {sys.executable} listen.py {port} &)"
    box.write(LISTEN, "listen.py")
    box.write(f"[component.a]\nrun = '{shed}; serve a'\nready = {{ tcp = {port} }}")
    box.revl("run", "true")


def test_the_end_of_a_pattern_waits_for_the_end_of_the_line(box):
    box.write("""
        [component.a]
        run = 'printf ready; await rest; echo ": no"; note ended; await more; echo ready; serve a'
        ready = { log = '^ready$' }
        [component.b]
        needs = "a"
        up = "note b"
    """)
    client = box.start("boot")
    until(lambda: "ready" in box.revl("logs", code=None).stdout)
    box.touch("rest")
    box.await_event("ended")
    assert "b" not in box.events() and box.record("a").service.actual == "starting"
    box.touch("more")
    box.finish(client)
    box.revl("teardown")


def test_an_old_file_is_still_old_after_an_adoption(box):
    box.write("", "f").write("[component.a]\nrun = 'serve a'\nready = { file = 'f', timeout = 1 }")
    os.utime(box.folder / "f", (1, 1))
    client = box.start("boot")
    box.await_event("start a")
    box.kill_supervisor()
    box.finish(client, 1)
    assert "unchanged since before" in box.revl("boot", code=1).stderr
    box.revl("teardown")


def test_one_of_two_services_with_one_chosen_port_fails(box):
    box.write(LISTEN, "listen.py").write("""
        [component.slow]
        run = 'touch $SANDBOX/started; serve slow'
        ready = { tcp = "${P}" }
        [component.quick]
        ports = "P"
        run = 'await started; exec python listen.py $P'
        ready = { tcp = "${P}" }
    """)
    assert "which quick started" in box.revl("boot", code=1).stderr


def test_an_old_file_with_a_new_mode_is_still_old(box):
    box.write("", "f").write(
        "[component.a]\nrun = 'chmod 600 f; serve a'\nready = { file = 'f', timeout = 0.5 }"
    )
    assert "unchanged since before" in box.revl("boot", code=1).stderr


def test_one_of_two_services_with_one_port_fails(box, port):
    box.write(LISTEN, "listen.py").write(f"""
        [component.slow]
        run = 'touch $SANDBOX/started; serve slow'
        ready = {{ tcp = {port} }}
        [component.quick]
        run = 'await started; exec python listen.py {port}'
        ready = {{ tcp = {port} }}
    """)
    assert "which quick started" in box.revl("boot", code=1).stderr
    assert not is_listening(port)


def test_another_user_outside_the_stack_cannot_say_ready(box):
    require(os.geteuid() == 0 and sys.platform == "linux", "it takes root to be another user")
    box.write(NOTIFY, "notify.py").write("""
        [component.a]
        run = 'note $NOTIFY_SOCKET; await sent; python notify.py STATUS=late; exit 7'
        ready = { notify = true }
        [component.b]
        needs = "a"
        up = 'note b'
    """)
    client = box.start("boot")
    env = {"NOTIFY_SOCKET": until(box.events)[0]}
    subprocess.run([sys.executable, "-c", NOTIFY, "READY=1", "65534"], env=env, check=True)
    box.touch("sent")
    assert "status 7 before it was ready" in box.finish(client, 1).stderr
    assert "b" not in box.events()


def test_a_service_can_ask_for_more_time(box):
    box.write(NOTIFY, "notify.py").write("""
        [component.a]
        run = '''python -S notify.py EXTEND_TIMEOUT_USEC=60000000; sleep 1.6
                 python -S notify.py READY=1; serve a'''
        ready = { notify = true, timeout = "1.5s" }
    """)
    box.revl("run", "--", "true")


def test_no_message_shows_the_value_of_a_variable(box, port):
    url, env = f"http://me:${{PASSWORD}}@127.0.0.1:{port}/?key=${{PASSWORD}}", {"PASSWORD": "hush1"}
    box.write(f"""
        [component.a]
        run = 'serve a'
        ready = {{ log = "serving" }}
        health = {{ http = "{url}", every = "0.2s", failures = 1 }}
    """)
    shown = box.revl("boot", env=env, code=None).stderr
    until(lambda: "health" in box.revl("logs").stdout)
    shown += box.revl("status", code=None).stdout + box.revl("teardown").stderr
    shown += box.revl("logs").stdout
    assert url in shown
    box.write("""
        [component.a]
        up = 'echo "SECRET=$PASSWORD" >> "$REVL_OUTPUT"'
        outputs = ["SECRET"]
        ready = { tcp = "${SECRET}" }
    """)
    shown += box.revl("boot", env=env, code=1).stderr
    assert "hush1" not in shown


def test_a_silent_service_may_be_buffering(box):
    box.write("[component.a]\nrun = 'sleep 1000'\nready = { log = 'up', timeout = '0.1s' }")
    assert "may be buffered" in box.revl("boot", code=1).stderr


def test_stop_gets_the_pid_and_only_a_kill_is_noted(box):
    box.write("""
        [component.a]
        run = 'exec serve a'
        ready = { log = "serving" }
        stop = 'note "pid $REVL_PID"; kill "$REVL_PID"'
        [component.deaf]
        run = 'trap "" TERM; echo serving; exec sleep 1000'
        ready = { log = "serving" }
        stop_timeout = "0.1s"
    """)
    box.revl("boot")
    pid = box.pid("a")
    box.revl("teardown")
    assert box.events() == ["start a", f"pid {pid}", "stop a"]
    assert "killed" in box.revl("logs", "deaf").stdout
    assert "killed" not in box.revl("logs", "a").stdout


def test_a_pause_does_not_use_up_a_time_limit(box):
    box.write("""
        [component.step]
        up = 'note waits; await go'
        timeout = "2s"
        [component.line]
        run = 'note waits; await go; serve line'
        ready = { log = "serving", timeout = "2s" }
        [component.polled]
        run = 'note waits; await go; touch made; serve polled'
        ready = { file = "made", timeout = "2s" }
    """)
    client = box.start("boot")
    box.await_event("waits", 3)
    with paused(box.status().supervisor, 2.1):
        box.touch("go")
    box.finish(client)
    box.revl("teardown")


def test_a_pause_fails_no_health_check(box):
    asked, resumed = [], threading.Event()

    def answer(request):
        asked.append(request)
        resumed.wait()
        return b"HTTP/1.1 200 OK\r\n\r\n"

    with serving(answer) as port:
        health = f"http = 'http://127.0.0.1:{port}', every = '0.2s', failures = 1"
        client = box.write(f"[component.a]\nrun = 'serve a'\nhealth = {{ {health} }}").start("boot")
        try:
            until(lambda: asked)
            pid = box.pid("a")
            with paused(box.status().supervisor, 1.1):
                resumed.set()
        finally:
            resumed.set()
        until(lambda: len(asked) > 1 or not is_alive(pid))
        assert is_alive(pid)
        box.finish(client)
        box.revl("teardown")


def test_a_step_of_the_clock_hides_no_line_from_the_next_supervisor(box):
    clock = """import os, time
real, stepped = time.time, os.environ["SANDBOX"] + "/stepped"
time.time = lambda: real() - 3600 * os.path.exists(stepped)
"""
    box.write(clock, "sitecustomize.py").env["PYTHONPATH"] = str(box.folder)
    box.write("""
        [component.a]
        run = 'note waits; await stepped; serve a'
        ready = { log = "serving", timeout = "5s" }
    """)
    client = box.start("boot")
    box.await_event("waits")
    box.kill_supervisor()
    box.finish(client, None)
    box.touch("stepped")
    until(lambda: "serving" in box.revl("logs").stdout)
    box.revl("boot")
    assert box.events() == ["waits", "start a"]
    box.revl("teardown")
