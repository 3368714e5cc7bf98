import glob
import json
import os
import re
import shutil
import signal
import socket
import sys
import tomllib
import urllib.request

import psutil
import pytest
from ordinary_user import become_ordinary
from sandbox import EXAMPLES, free_port, is_listening, require, until
from server_folders import left_by_servers, remove_what_servers_left, watch_server_folders

WEB_COMPONENTS = list(tomllib.loads((EXAMPLES / "web-stack/revl.toml").read_text())["component"])
BREAKAGES = {
    "db": ('use = "postgres"', 'use = "postgres"\nready = { command = "false", timeout = 0.3 }'),
    "redis": ('use = "redis"', 'use = "redis"\nrun = "exit 9"'),
    "app": ("exec python3", "exit 9; python3"),
    "scratch": ("up = 'dir=", "up = 'exit 9; dir="),
    "nginx": ("exec nginx", "exit 9; nginx"),
}


def has_servers():
    programs = shutil.which("redis-server") and os.path.exists("/usr/sbin/nginx")
    return programs and glob.glob("/usr/lib/postgresql/*/bin/initdb")


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """So that PostgreSQL is initialised once."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def web(open_box, shared_cache):
    require(has_servers(), "needs Debian's postgresql, redis-server and nginx-light")
    open_box.copy_example("web-stack")
    open_box.env["REVL_CACHE_DIR"] = str(shared_cache)
    watch_server_folders(open_box)
    yield open_box
    remove_what_servers_left(open_box)


def assert_web_stack_gone(box):
    box.assert_nothing_left()
    assert list((box.base / "tmp").iterdir()) == left_by_servers(box) == []
    assert not any(map(is_listening, box.status().records.facts.ports.values()))
    assert not [p for p in psutil.process_iter(["cmdline"]) if str(box.base) in str(p.info)]


def test_quickstart(box):
    box.copy_example("quickstart")
    assert "4 x mug for Emmy, 38.08" in box.revl("run", "--", "python3", "demo.py").stdout
    box.assert_nothing_left()
    assert list((box.base / "tmp").iterdir()) == []


def test_two_copies_of_the_web_stack_serve_side_by_side(web):
    both = "python3 check.py && revl run --name second -- python3 check.py && python3 check.py"
    answers = web.revl("run", "--", "sh", "-c", both).stdout
    assert answers.count("products in PostgreSQL: kettle, mug, teapot") == 3
    assert [line[-1] for line in answers.splitlines() if "visits in Redis" in line] == list("112")
    assert_web_stack_gone(web)


def test_a_row_in_the_web_stacks_database_outlives_every_change_above_it(web):
    services = ("db", "redis", "app", "nginx")

    def sql(statement):
        web.revl("exec", "app", "--", "sh", "-c", 'psql "$DB_URL" -Xc "$0"', statement)

    def pids():
        return {name: web.pid(name) for name in services}

    def restarted_by_boot(**options):
        before = pids()
        web.revl("boot", **options)
        assert "my row" in fetch(web.status().records.facts.ports["WEB_PORT"])
        return [name for name, pid in pids().items() if pid != before[name]]

    web.revl("boot")
    sql("UPDATE products SET name = 'my row' WHERE name = 'mug'")
    for old, new, restarted in [
        ('use = "postgres"', 'use = "postgres"\nrestart = "always"\nstop_timeout = "9s"', []),
        ("rm -rf", "rm -fr", []),
        ("-X -1", "-X -q -1", ["db", "app"]),  # db stops for the snapshot before `setup`
        ('ports = ["APP_PORT"]', 'ports = ["APP_PORT", "DEBUG_PORT"]', ["app", "nginx"]),
        ('needs = ["scratch", "app"]', 'needs = ["scratch", "app", "db"]', ["nginx"]),
        ("[component.app]", '[component.app]\nenv = { DEBUG = "1" }', ["app"]),
        ("up = 'sed", "up = 'sed -e", ["nginx"]),
        ("[env]", '[env]\nPATH = "${PATH}:bin"\nADDED = "1"', [*services]),
    ]:
        web.edit(old, new)
        assert restarted_by_boot() == restarted, new
    web.env["PATH"] = f"{web.base}/venv/bin:{web.env['PATH']}"
    assert restarted_by_boot() == [*services]
    web.kill_supervisor()
    assert restarted_by_boot() == []

    web.revl("stop", "app")
    before, by_hand = pids(), web.start("exec", "app")
    until(lambda: is_listening(web.status().records.facts.ports["APP_PORT"]))
    assert "my row" in web.revl("run", "--", "python3", "check.py").stdout
    by_hand.send_signal(signal.SIGTERM)
    web.finish(by_hand, 128 + signal.SIGTERM)
    assert pids() == before
    web.revl("teardown")
    assert_web_stack_gone(web)


def test_the_web_stack_as_an_ordinary_user(web):
    web.env["REVL_CACHE_DIR"] = str(web.base / "cache")
    become_ordinary(web)
    done = web.revl("run", "--", "python3", "check.py")
    assert "kettle, mug, teapot" in done.stdout
    assert web.processes() == list((web.base / "tmp").iterdir()) == left_by_servers(web) == []


@pytest.mark.parametrize("name", WEB_COMPONENTS)
def test_the_web_stack_leaves_nothing_after_a_failure_at(web, name):
    web.edit(*BREAKAGES[name])
    assert f"error: {name}" in web.revl("boot", code=1).stderr
    assert_web_stack_gone(web)


@pytest.mark.parametrize("line", ["starting  db\n", "up  app"])
def test_the_web_stack_leaves_nothing_after_ctrl_c_at(web, line):
    with (web.folder / "revl.toml").open("a") as manifest:
        manifest.write("[component.endless]\nup = 'sleep 1000'\n")
    boot = web.start("boot")
    assert any(line in shown for shown in boot.stderr)
    boot.send_signal(signal.SIGINT)
    web.finish(boot, 130)
    assert_web_stack_gone(web)


def fetch(port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return opener.open(f"http://127.0.0.1:{port}/").read().decode()


@pytest.fixture
def port():
    return free_port()


def test_the_containers_entry_point_as_pid_1(box, container, port):
    box.copy_example("container")
    entry_point = (box.folder / "Dockerfile").read_text().partition("ENTRYPOINT")[2]
    client = box.start(*json.loads(entry_point)[1:], program=container, env={"PORT": str(port)})
    assert any("components up" in line for line in client.stderr)
    assert re.search(r"\d\d:\d\d:\d\d", fetch(port))
    psutil.Process(client.pid).children()[0].terminate()
    assert "web   | " in box.finish(client).stdout
    assert box.processes() == list((box.base / "tmp").iterdir()) == []


def test_the_systemd_units_commands(box, port):
    box.copy_example("systemd")
    lines = (box.folder / "site.service").read_text().splitlines()
    unit = {key: value.split()[1:] for key, _, value in (line.partition("=") for line in lines)}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0revl-test-{port}")
        env = {"NOTIFY_SOCKET": f"@revl-test-{port}", "PORT": str(port)}
        main = box.start(*unit["ExecStart"], env=env)
        assert b"READY=1" in iter(lambda: manager.recv(100), b"")
    assert "served since" in fetch(port)
    main.terminate()
    box.finish(main)
    box.revl(*unit["ExecStopPost"])
    assert not (box.folder / "site").exists()
    box.assert_nothing_left()


def test_no_lost_edits(box):
    shown = box.revl(EXAMPLES / "agent-tools/edits.py", program=[sys.executable]).stdout
    without, gated = shown.splitlines()
    assert without in ("all at once: coffee and toast", "all at once: tea and cake")
    assert gated == "with a gate: coffee and cake"


def test_agent_tools(box):
    shown = box.revl(EXAMPLES / "agent-tools/loop.py", program=[sys.executable]).stdout
    assert "groups [[0, 2], [1, 3]]" in shown
    assert "edited: {'menu.txt': 'coffee and cake', 'hours.txt': '9 to 6'}" in shown
    assert "undone: {'menu.txt': 'tea and toast', 'hours.txt': '9 to 5'}" in shown
