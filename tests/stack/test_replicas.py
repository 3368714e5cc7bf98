"""`replicas`, and the ports that a manifest prefers."""

import socket

import pytest
from sandbox import free_port

STACK = """
[component.web]
replicas = 2
ports = "PORT"
up = "note prepare"
down = "note undo"
env.ADDRESS = "localhost:${PORT}"
run = 'echo "$ADDRESS" > address.$REVL_REPLICA; exec serve $REVL_REPLICA'
ready = { log = "serving" }

[component.proxy]
needs = "web"
run = 'cat address.1 address.2 > seen; exec serve proxy'
ready = { log = "serving" }
"""


def test_the_steps_run_once_and_each_replica_has_its_own_port(box):
    ports = box.write(STACK).json("boot")["ports"]
    assert list(ports) == ["PORT_1", "PORT_2"]
    assert (box.folder / "seen").read_text().split() == [f"localhost:{p}" for p in ports.values()]
    events = box.take_events()
    assert (events[0], set(events[1:3]), events[3]) == (
        "prepare",
        {"start 1", "start 2"},
        "start proxy",
    )
    logs = box.revl("logs", "web").stdout
    assert "web.1" in logs and "web.2" in logs and "proxy" not in logs
    box.revl("teardown")
    events = box.events()
    assert (events[0], events[-1], len(events)) == ("stop proxy", "undo", 4)


def test_the_name_means_all_of_them(box):
    box.write(STACK).revl("boot")
    box.take_events()
    box.revl("restart", "web.2")
    assert box.take_events() == ["stop 2", "start 2"]
    box.revl("stop", "web")
    assert sorted(box.take_events()) == ["stop 1", "stop 2"]
    box.revl("boot", "web")
    box.kill_supervisor()
    box.revl("restart", "web")
    assert sorted(box.take_events()) == [*["start 1"] * 2, *["start 2"] * 2, "stop 1", "stop 2"]
    assert "exec web.1" in box.revl("exec", "web", code=2).stderr


def test_another_count_disturbs_nothing_else(box):
    box.write(STACK.replace('ports = "PORT"', "").replace("${PORT}", "")).revl("boot")
    box.take_events()
    for old, new, expected in (
        ("replicas = 2", "replicas = 3", ["start 3"]),
        ("replicas = 3", "replicas = 1", ["stop 2", "stop 3"]),
        ("replicas = 1", "", ["start ", "stop 1"]),
        ("[component.web]", "[component.web]\nreplicas = 1", ["start 1", "stop "]),
    ):
        box.edit(old, new)
        assert "serve proxy" not in box.revl("boot", "--dry-run").stdout
        box.revl("boot")
        assert sorted(box.take_events()) == expected
        assert not box.json("status")["stale"]


def test_without_steps_only_the_replicas_are_shown_and_verified(box):
    box.write("[component.w]\nreplicas = 2\nrun = 'echo go; sleep 99'\nready.log = 'go'")
    box.revl("verify", "--yes")
    assert sorted(box.json("boot")["started"]) == ["w.1", "w.2"]
    assert list(box.json("status")["components"]) == ["w.1", "w.2"]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ('[component."w.2"]', "another component is named 'w.2'"),
        ("pid_file = 'pid'", "would share this file"),
        ("ports = 'P'\n[component.x]\nports = 'P_1'", "P_1 is already declared"),
    ],
)
def test_what_replicas_cannot_share(box, more, cause):
    box.write(f"[component.w]\nreplicas = 2\nrun = 'x'\n{more}")
    assert cause in box.revl("plan", code=2).stderr


def test_a_preferred_port_is_used_while_it_is_free(box):
    port = free_port()
    with socket.create_server(("127.0.0.1", port)):
        box.write(f"[component.w]\nports.P = {port}\nrun = 'serve $P'\nready.log = 'serving'")
        assert f"port {port} is not free" in box.revl("boot").stderr
    other = box.json("boot")["ports"]["P"]  # a live stack keeps the one that it has
    assert box.take_events() == [f"start {other}"] and other != port
    box.revl("teardown")
    assert box.json("boot")["ports"] == {"P": port}
    assert box.json("boot", "--name", "second")["ports"] != {"P": port}
    box.take_events()
    box.edit(str(port), str(other))
    box.revl("boot")
    assert box.events() == [f"stop {port}", f"start {other}"]
