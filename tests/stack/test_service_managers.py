"""What systemd and Docker are told, and what of theirs reaches a command."""

import json
import socket

from sandbox import EXAMPLES

STACK = """
    [component.a]
    up = 'env > seen; note up; await booted'
    down = 'await stopped'
"""


def test_a_managers_variables_stay_with_revl(box):
    managers = ["WATCHDOG_PID", "WATCHDOG_USEC", "LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"]
    box.touch("booted")
    box.write(STACK).revl("boot", env=dict.fromkeys([*managers, "LISTEN_ADDRESS"], "1"))
    seen = {line.partition("=")[0] for line in (box.folder / "seen").read_text().splitlines()}
    assert seen & {*managers, "LISTEN_ADDRESS"} == {"LISTEN_ADDRESS"}


def test_a_foreground_boot_asks_for_time_while_it_boots_and_stops(open_box):
    box = open_box.write(STACK)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(address := str(box.base / "manager"))
        manager.settimeout(20)
        messages = iter(lambda: manager.recv(100).decode(), None)
        client = box.start("boot", "--foreground", env={"NOTIFY_SOCKET": address})
        assert next(messages).startswith("EXTEND_TIMEOUT_USEC=")
        box.touch("booted")
        assert "READY=1" in messages
        client.terminate()
        assert next(messages) == "STOPPING=1"
        assert next(messages).startswith("EXTEND_TIMEOUT_USEC=")
        box.touch("stopped")
        box.finish(client)


def test_the_containers_health_check_fails_until_the_boot_is_over(box):
    lines = (EXAMPLES / "container/Dockerfile").read_text().splitlines()
    line = next(line for line in lines if line.startswith("HEALTHCHECK"))
    check = json.loads(line.partition("CMD")[2])[1:]
    box.touch("stopped")
    client = box.write(STACK).start("boot", "--foreground")
    box.await_event("up")
    box.revl(*check, code=1)  # Docker reserves 2
    box.touch("booted")
    assert any(" up" in line and "component" in line for line in client.stderr)
    box.revl(*check)
    client.terminate()
    box.finish(client)
