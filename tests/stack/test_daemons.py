"""`pid_file`: real daemons, and scripts that misbehave as daemons do."""

import os
import shutil
import signal
import subprocess
import time
from urllib.request import urlopen

import psutil
import pytest
from sandbox import is_alive, require, until
from test_portable import PROGRAM, mac  # noqa: F401

NGINX = """pid nginx.pid; error_log error.log; events {}
http { access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
uwsgi_temp_path t; scgi_temp_path t; server { listen 127.0.0.1:PORT; return 401; } }"""
REDIS = """[component.a]
ports = "P"
run = 'redis-server --daemonize yes --bind 127.0.0.1 --port $P --save "" --pidfile "$PWD/$P.pid"'
pid_file = "${P}.pid"
ready = { tcp = "${P}" }
restart = "on-failure"
"""
# It writes its pid when told to, and records the signals that it gets.
DAEMON = """trap 'note "INT $$"; exit 0' INT; trap 'note "TERM $$"; exit 0' TERM
trap 'exit 0' USR1; echo $$ > own; await go; echo $$ > a.pid; sleep 1000 & wait"""


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    require(path, f"{name} is not installed")
    return path


def pid_in(box, name):
    path = box.folder / name
    return int(until(lambda: path.exists() and path.read_text().strip(), name))


def daemon(box, keys="", run="setsid -f daemon"):
    box.script("daemon", DAEMON)
    return box.write(f"[component.a]\nrun = '{run}'\npid_file = 'a.pid'\n{keys}")


def await_restart(box, count=1):
    until(lambda: (one := box.record("a")).service.restarts == count and one.is_up, "a restart")


def finish(box, **options):
    box.revl("teardown", **options)
    box.assert_nothing_left()


def test_nginx_is_supervised_through_an_upgrade_its_rollback_and_a_crash(box):
    box.write(NGINX, "template").write(f"""[component.a]
        ports = "P"
        up = 'sed "s/PORT/$P/" template > nginx.conf'
        run = '{program("nginx")} -p "$PWD/" -e error.log -c nginx.conf'
        pid_file = "nginx.pid"
        ready = {{ http = "http://127.0.0.1:${{P}}/", status = 401 }}
        stop_signal = "QUIT"
        restart = "on-failure"
    """)
    box.revl("boot")
    old = pid_in(box, "nginx.pid")
    assert box.json("status")["components"]["a"]["pid"] == old
    os.kill(old, signal.SIGUSR2)
    new = until(lambda: box.pid("a") != old and box.pid("a"))
    assert new == pid_in(box, "nginx.pid") and is_alive(old)
    until(psutil.Process(new).children)
    os.kill(new, signal.SIGQUIT)
    until(lambda: box.pid("a") == old)
    assert box.record("a").service.restarts == 0
    workers = psutil.Process(old).children()
    os.kill(old, signal.SIGKILL)
    await_restart(box)
    assert workers and not any(is_alive(worker.pid) for worker in workers)
    assert "the process in nginx.pid was killed by SIGKILL" in box.revl("logs").stdout
    finish(box)


def test_redis_is_adopted_and_its_death_is_not_taken_for_the_clean_exit_of_run(box):
    program("redis-server")
    box.write(REDIS).revl("boot")
    pid = pid_in(box, f"{box.status().records.facts.ports['P']}.pid")
    for _ in range(2):
        box.kill_supervisor()
        box.revl("boot")
        assert box.pid("a") == pid
    os.kill(pid, signal.SIGKILL)
    await_restart(box)
    pid = box.pid("a")
    box.kill_supervisor()
    os.kill(pid, signal.SIGKILL)
    box.revl("boot")
    assert is_alive(box.pid("a")) and box.pid("a") != pid
    finish(box)


def test_redis_on_the_portable_side(mac):  # noqa: F811
    program("redis-server")
    mac.write(REDIS).revl("boot", program=PROGRAM)
    assert psutil.Process(mac.pid("a")).name() == "redis-server"
    os.kill(mac.pid("a"), signal.SIGKILL)
    await_restart(mac)
    pid = mac.pid("a")
    mac.kill_supervisor()
    mac.revl("boot", program=PROGRAM)
    assert mac.pid("a") == pid
    finish(mac, program=PROGRAM)


@pytest.mark.parametrize("mode", ["--daemon", ""])
def test_an_upgrade_of_gunicorn_is_followed(box, mode):
    pytest.importorskip("gunicorn")
    box.env["HOME"] = str(box.base)
    box.write("def app(_, start):\n    start('200 OK', [])\n    return [b'hi']", "app.py")
    box.write(f"""[component.a]
        ports = "P"
        run = 'gunicorn {mode} --pid a.pid --bind 127.0.0.1:$P app:app'
        pid_file = "a.pid"
        ready = {{ http = "http://127.0.0.1:${{P}}/" }}
    """).revl("boot")
    old = box.pid("a")
    os.kill(old, signal.SIGUSR2)
    new = pid_in(box, "a.pid.2")
    os.kill(old, signal.SIGTERM)
    until(lambda: box.pid("a") == new)
    assert box.status().state == "up" and box.record("a").service.restarts == 0
    with urlopen(f"http://127.0.0.1:{box.status().records.facts.ports['P']}/") as answer:
        assert answer.read() == b"hi"
    finish(box)


def test_a_late_file_is_awaited_across_a_kill_and_a_stranger_in_it_is_left_alone(box):
    with subprocess.Popen(["sleep", "1000"]) as stranger:
        try:
            daemon(box, "stop = 'note \"stop $REVL_PID\"; false'").write(str(stranger.pid), "a.pid")
            boot = box.start("boot")
            own = pid_in(box, "own")
            box.kill_supervisor()
            box.finish(boot, code=None)
            box.write("", "a.pid").touch("go")
            box.revl("boot")
            assert box.pid("a") == own
            box.write(f"{stranger.pid}\n", "a.pid")
            finish(box)
            assert box.events() == [f"stop {own}", f"TERM {own}"]
            assert stranger.poll() is None
        finally:
            stranger.kill()


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        ("exit 3", "`run` exited with status 3"),
        ("true", "left no process, and no daemon's pid in a.pid (it does not exist)"),
        (": > a.pid; sleep 99 &", "waited for a pid in a.pid (it holds no pid)"),
        ("mkfifo a.pid; sleep 99 &", "it is not a regular file"),
        ("echo $PPID > a.pid; sleep 99 &", "it names no live process that `run` started"),
        ("cp other.pid a.pid; sleep 99 &", "it names no live process that `run` started"),
    ],
)
def test_a_start_that_names_no_daemon_fails(box, run, cause):
    other = "[component.b]\nup = 'sleep 99 & echo $! > other.pid'"
    daemon(box, f"needs = 'b'\nready = {{ command = 'true', timeout = 0.4 }}\n{other}", run)
    assert cause in box.revl("boot", code=1).stderr
    box.assert_nothing_left()


@pytest.mark.parametrize("run", ["exec daemon", "daemon; sleep 1000"])
def test_run_may_stay_in_the_foreground_and_the_supervisor_sleeps(box, run):
    daemon(box, "stop_signal = 'INT'", run).touch("go")
    box.revl("boot")
    assert box.pid("a") == (own := pid_in(box, "own"))
    supervisor = psutil.Process(box.status().supervisor)

    def sleeps_through_work_in_the_folder():
        before = supervisor.num_ctx_switches()
        box.write("", f"file{time.monotonic()}")
        time.sleep(0.6)
        return supervisor.num_ctx_switches() == before

    until(sleeps_through_work_in_the_folder)
    finish(box)
    assert box.events() == [f"INT {own}"]


def test_a_daemon_that_sheds_its_marks_is_still_supervised(box):
    shed = 'env -u REVL_MARK setsid -f bash -c "ulimit -Sx unlimited; exec daemon"'
    daemon(box, "restart = 'always'", shed).touch("go")
    box.revl("boot")
    [worker] = until(psutil.Process(box.pid("a")).children)
    os.kill(box.pid("a"), signal.SIGKILL)
    await_restart(box)
    assert not is_alive(worker.pid)
    finish(box)


def test_a_clean_exit_of_the_daemon_ends_the_service(box):
    box.write("""[component.a]\nrun = 'setsid -f daemon'\npid_file = 'a.pid'
        restart = 'on-failure'""")
    box.script("daemon", "printf ' %s\\r\\nmore' $$ > a.pid; await go")
    box.revl("boot")
    box.touch("go")
    until(lambda: box.status().state == "degraded")
    assert "the process in a.pid exited with status 0" in box.revl("status", code=1).stdout


def test_without_pid_file_a_run_that_daemonises_is_not_up(box):
    box.write("[component.a]\nrun = 'setsid -f sleep 1000; echo hi; await go'\nready.log = 'hi'")
    box.revl("boot")
    box.touch("go")
    until(lambda: box.status().state == "degraded")
    assert "`pid_file`" in box.record("a").service.note
    finish(box)


def test_verify_finds_nothing_in_a_daemon_with_a_log_file(box):
    program("redis-server")
    box.write(f"""{REDIS}log_file = 'logs/all'
        [component.b]
        needs = "a"
        up = 'redis-cli -p $P ping'
        log_file = 'logs/all'
        retries = 1
    """)
    assert box.json("verify", "--yes")["findings"] == []
    box.assert_nothing_left()
