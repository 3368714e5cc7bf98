"""`retries`, `max_restarts`, `ready.uptime` and `status`."""

import signal

import pytest
from sandbox import is_alive, until

THIRD_TIME = 'note up; test $(grep -c up "$SANDBOX/events") -ge 3'


def test_a_step_is_tried_again_and_only_its_last_try_counts(box):
    box.script("flaky", f'sleep 1000 & echo $! >> left; echo V=$$ >> "$REVL_OUTPUT"; {THIRD_TIME}')
    box.write("""[component.a]
        up = 'flaky && echo V=good >> "$REVL_OUTPUT"'
        down = 'note down $V'
        outputs = "V"
        retries = 5""")
    assert "succeeded on try 3" in box.revl("boot").stderr
    left = (box.folder / "left").read_text().split()
    assert [is_alive(int(pid)) for pid in left] == [False, False, True]
    assert "status 1; try 3 of 6 in 0.2s" in box.revl("logs").stdout
    box.revl("teardown")
    assert box.events() == ["up", "up", "up", "down good"]


@pytest.mark.parametrize(
    ("keys", "events", "cause"),
    [
        ("up = 'note up; false'", "up up", "gave up after 2 tries"),
        ("up = 'note up; false'\nidempotent = true", "up up down", "gave up after 2 tries"),
        ("up = 'note up; sleep 99'\ntimeout = 0.3\nidempotent = true", "up up down", "time limit"),
        ("up = 'note up; sleep 99'\ntimeout = 0.3", "up", "it is not tried again"),
        ("up = 'note up'\ncreates = 'missing'", "up down", "it is not tried again"),
    ],
)
def test_a_try_never_hides_a_debt(box, keys, events, cause):
    box.write(f"[component.a]\ndown = 'note down'\nretries = 1\n{keys}")
    assert cause in box.revl("boot", code=1).stderr
    assert box.events() == events.split()


@pytest.mark.parametrize("ending", ["cancel", "kill"])
def test_the_tries_end_with_the_boot(box, ending):
    box.write("[component.a]\nup = 'note up; false'\ndown = 'note down'\nretries = 99")
    boot = box.start("boot")
    box.await_event("up", 2)
    if ending == "kill":
        box.kill_supervisor()
    else:
        boot.send_signal(signal.SIGINT)
    assert box.finish(boot, code=None).returncode
    box.revl("teardown")
    assert "down" not in box.events()
    box.assert_nothing_left()


@pytest.mark.parametrize(("restart", "most"), [("always", 2), ("on-failure", 0)])
def test_max_restarts(box, restart, most):
    box.write(f"""[component.a]
        run = 'note start; echo hi; await go; exit 1'
        ready.log = "hi"
        restart = "{restart}"
        max_restarts = {most}""").revl("boot")
    box.touch("go")
    until(lambda: box.record("a").service.actual == "dead")
    assert box.events() == ["start"] * (most + 1)


def test_uptime_must_be_lived_through(box):
    box.write("[component.a]\nrun = 'sleep 0.3; exit 3'\nready.uptime = '2m'")
    assert "status 3 before it was ready" in box.revl("boot", code=1).stderr
    box.write("""[component.a]\nrun = 'sleep 1000'\nready.uptime = '300ms'""")
    assert "waiting for 0.3s of uptime" in box.revl("run", "true").stderr


def test_status_decides_readiness_and_health(box):
    box.write("""[component.a]
        ports = "P"
        run = 'python -m http.server --bind 127.0.0.1 $P'
        ready = { http = "http://127.0.0.1:${P}/f", status = [401, 404] }
        health = { http = "http://127.0.0.1:${P}/f", status = 404, every = 0.05, failures = 1 }
    """).revl("boot")
    box.write("", "f")
    assert "status 200" in until(lambda: box.record("a").service.note)
