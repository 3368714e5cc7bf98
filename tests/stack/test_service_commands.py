"""`stop`, `start`, `restart`, `exec`, `env NAME` and `status --ready`."""

import os
import signal

import pytest
from sandbox import until

# `api` cannot start while the file `broken` exists, and neither can `seed`.
STACK = """
env = { SHARED = "top" }
[component.db]
ports = ["DB_PORT"]
up = 'note up db; echo TOKEN=secret >> "$REVL_OUTPUT"'
down = 'note down db'
outputs = ["TOKEN"]
run = 'exec serve db'
ready = { log = "serving" }
[component.seed]
needs = "db"
up = 'note up seed; [ ! -e "$SANDBOX/broken" ]'
down = 'note down seed'
idempotent = true
[component.api]
needs = "seed"
cwd = "sub"
env = { OWN = "it's mine" }
run = '[ ! -e "$SANDBOX/broken" ] && exec serve api'
ready = { log = "serving" }
"""


@pytest.fixture
def written(box):
    (box.folder / "sub").mkdir()
    return box.write(STACK)


@pytest.fixture
def live(written):
    written.revl("boot")
    written.take_events()
    return written


def states(box):
    status = box.status()
    return {name: status.state_of(record) for name, record in status.records.components.items()}


def mend(box):
    (box.base / "broken").unlink()


def test_stop_start_and_restart_take_several_in_the_order_of_their_needs(live):
    assert "`revl start api db` starts them" in live.revl("stop", "db", "api").stderr
    assert live.take_events() == ["stop api", "stop db"]
    assert states(live) == {"db": "stopped", "seed": "up", "api": "stopped"}
    live.revl("start", "api", "db")
    assert live.take_events() == ["start db", "start api"]
    assert "api is already up" in live.revl("start", "api").stderr
    assert live.json("restart", "api", "db")["started"] == ["db", "api"]
    assert live.events() == ["stop db", "start db", "stop api", "start api"]


def test_a_stopped_service_counts_as_met_until_it_is_named(live):
    live.revl("stop", "db")
    live.write(STACK + "[component.new]\nneeds = 'db'\nup = 'note up new'")
    for command in (["boot"], ["run", "--", "true"]):
        assert "db is stopped; `revl start db`" in live.revl(*command).stderr
    assert "db is stopped" in live.revl("status").stdout
    live.revl("restart", "api")
    assert live.take_events() == ["stop db", "up new", "stop api", "start api"]
    assert live.revl("boot", "db", "--dry-run").stdout.split()[:2] == ["start", "db"]
    live.revl("boot", "db")
    assert live.events() == ["start db"]


def test_a_stopped_service_is_started_for_a_down_that_needs_it(live):
    live.revl("stop", "db")
    live.take_events()
    live.revl("teardown", "seed")
    assert live.take_events() == ["stop api", "start db", "down seed", "stop db"]
    assert states(live) == {"db": "stopped"}
    live.revl("teardown")
    assert live.events() == ["down db"]
    live.assert_nothing_left()


@pytest.mark.parametrize("name", ["api", "seed"])
def test_a_failed_restart_can_be_repeated(live, name):
    live.touch("broken")
    for _ in range(2):
        assert f"{name} failed" in live.revl("restart", name, code=1).stderr
    mend(live)
    live.revl("restart", name)
    assert set(states(live).values()) == {"up"}
    assert live.events()[-1] == "start api" and "stop db" not in live.events()


def test_start_brings_up_what_failed(live):
    live.touch("broken")
    live.revl("restart", "seed", code=1)
    mend(live)
    live.revl("start", "seed")
    assert set(states(live).values()) == {"up"}


def test_wrong_names_and_no_names_change_nothing(written):
    assert "`revl boot` starts it" in written.revl("start", "db", code=1).stderr
    assert "`revl boot` starts it" in written.revl("exec", "db", code=1).stderr
    written.revl("boot", "seed")
    written.take_events()
    for words, code, advice in [
        ("stop", 2, "`revl teardown`"),
        ("start", 2, "`revl boot`"),
        ("restart", 2, "name the components"),
        ("stop db dbb", 2, "did you mean 'db'"),
        ("restart db dbb", 2, "did you mean 'db'"),
        ("exec dbb", 2, "did you mean 'db'"),
        ("env dbb", 2, "did you mean 'db'"),
        ("stop db seed", 2, "`revl teardown seed`"),
        ("exec seed", 2, "`revl exec seed -- sh`"),
        ("start api", 1, "`revl boot api`"),
        ("env api", 1, "`revl boot api`"),
    ]:
        assert advice in written.revl(*words.split(), code=code).stderr, words
    assert written.events() == []


def test_exec_has_the_components_environment_and_folder(live):
    script = 'echo "$SHARED $OWN $TOKEN $DB_PORT $(pwd -P) $(cat)"; exit 7'
    done = live.revl("exec", "api", "--", "sh", "-c", script, input="typed", code=7)
    port = live.status().records.facts.ports["DB_PORT"]
    assert done.stdout == f"top it's mine secret {port} {live.folder}/sub typed\n"
    assert "'nosuch' cannot be run" in live.revl("exec", "api", "--", "nosuch", code=127).stderr
    assert live.events() == [] and done.stderr == ""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
def test_exec_has_the_components_user(open_box):
    open_box.write("[component.a]\nuser = 'nobody'\nup = 'true'").revl("boot")
    done = open_box.revl("exec", "a", "--", "sh", "-c", "id -un; echo $USER")
    assert done.stdout.split() == ["nobody", "nobody"]


def test_exec_without_a_command_runs_the_service_here_until_ctrl_c(box):
    box.script("by-hand", 'note "start $1"; echo serving; exec sleep 1000')
    box.write("[component.api]\nrun = 'by-hand api'\nready = { log = 'serving' }").revl("boot")
    client = box.start("exec", "api", process_group=0)
    assert client.stdout.readline() == "serving\n"
    assert states(box) == {"api": "stopped"}
    os.killpg(client.pid, signal.SIGINT)
    assert "`revl start" not in box.finish(client, 130).stderr
    assert box.events() == ["start api"] * 3 and states(box) == {"api": "up"}


def test_exec_leaves_a_stopped_service_stopped_and_passes_its_exit_code_on(live):
    live.revl("stop", "api")
    live.touch("broken")
    assert "api is stopped" in live.revl("exec", "api", code=1).stderr
    assert states(live)["api"] == "stopped"


def test_ctrl_c_while_exec_stops_the_service_brings_it_back(box):
    box.script("slow", "trap 'note term; await go; exit' TERM; echo serving; sleep 1000 & wait")
    box.write("[component.api]\nrun = 'exec slow'\nready = { log = 'serving' }").revl("boot")
    client = box.start("exec", "api")
    box.await_event("term")
    client.send_signal(signal.SIGINT)
    assert any("cancelling" in line for line in client.stderr)
    box.touch("go")
    assert box.finish(client, 130).stdout == ""
    assert states(box) == {"api": "up"}


def test_env_of_one_component(live):
    variables = live.json("env", "api")
    assert variables.keys() == {"SHARED", "OWN", "TOKEN", "DB_PORT", "REVL_STACK", "REVL_HOST"}
    shown = live.revl("-c", 'eval "$(revl env api)"; echo "$OWN $TOKEN"', program=["sh"])
    assert shown.stdout == "it's mine secret\n"
    assert "OWN" not in live.json("env", "db")


def test_status_ready_passes_only_while_the_stack_is_up_and_at_rest(box):
    box.write("[component.a]\nup = 'note up; await go'\nrun = 'sleep 1000'")
    box.revl("status", "--ready", code=1)
    boot = box.start("boot")
    box.await_event("up")
    box.revl("status", "--ready", code=1)
    box.touch("go")
    box.finish(boot)
    box.revl("status", "--ready")
    os.kill(box.pid("a"), signal.SIGKILL)
    until(lambda: states(box) == {"a": "failed"})
    box.revl("status", "--ready", code=1)


@pytest.mark.parametrize("command", ["stop", "start", "restart", "exec", "env"])
def test_completion_offers_component_names(written, command):
    env = {"_REVL_COMPLETE": "complete_bash", "COMP_WORDS": f"revl {command} s", "COMP_CWORD": "2"}
    assert written.revl(env=env).stdout.split() == ["seed"]


@pytest.mark.parametrize("command", [["boot"], ["restart", "api"]], ids=" ".join)
def test_a_change_that_fails_during_a_crash_loop_does_not_end_the_restarts(written, command):
    written.write(STACK + "restart = 'always'").revl("boot")
    written.touch("broken")
    os.kill(written.pid("api"), signal.SIGKILL)
    until(lambda: states(written)["api"] == "restarting")
    assert "revl keeps restarting api" in written.revl(*command, code=1).stderr
    mend(written)
    until(lambda: states(written)["api"] == "up")


@pytest.mark.parametrize(
    "command", [["run", "--", "await", "go"], ["boot", "--foreground"]], ids=lambda words: words[0]
)
def test_a_failed_restart_fails_the_run_or_foreground_boot(written, command):
    client = written.start(*command)
    assert any("components up" in line for line in client.stderr)
    written.touch("broken")
    written.revl("restart", "api", code=1)
    written.touch("go")
    assert "api failed" in written.finish(client, 1).stderr
    written.assert_nothing_left()


def test_ctrl_c_hurries_the_stop_of_an_unhealthy_service(box):
    box.script("stubborn", "trap 'note term' TERM; echo serving; while :; do sleep 1 & wait; done")
    client = box.write("""
        [component.api]
        run = "exec stubborn"
        ready = { log = "serving" }
        health = { command = '[ ! -e "$SANDBOX/sick" ]', every = 0.03, failures = 1 }
        stop_timeout = "1h"
    """).start("boot", "--foreground")
    assert any("component up" in line for line in client.stderr)
    box.touch("sick")
    box.await_event("term")
    for answer in ("Ctrl-C again", "killing the processes"):
        client.send_signal(signal.SIGINT)
        assert any(answer in line for line in client.stderr)
    box.finish(client, code=None)
    box.assert_nothing_left()


def test_a_restarted_service_sees_a_port_that_was_added_later(box):
    old = "[component.old]\nrun = 'note \"port ${NEW_PORT:-none}\"; exec serve old'\n"
    old += "ready = { log = 'serving' }\n"
    box.write(old).revl("boot")
    port = box.write(old + "[component.new]\nports = ['NEW_PORT']\nup = 'true'").json("boot", "new")
    box.revl("restart", "old")
    assert f"port {port['ports']['NEW_PORT']}" in box.events()


def test_a_stack_with_a_stopped_service_is_not_ready(box):
    box.write("[component.web]\nrun = 'serve web'\nreplicas = 2\nready.log = 'serving'").revl(
        "boot"
    )
    box.revl("stop", "web.2")
    box.revl("status")
    box.revl("status", "--ready", code=1)
    box.revl("start", "web.2")
    box.revl("status", "--ready")
    box.revl("teardown")


def test_a_stack_is_not_ready_after_a_boot_that_was_rolled_back(box):
    first = '[component.a]\nup = "true"\n'
    box.write(first).revl("boot")
    box.write(first + '[component.b]\nup = "test -f go"').revl("boot", code=1)
    box.revl("status", "--ready", code=1)
    assert "did not bring up b" in box.revl("status").stdout
    box.write("", "go").revl("boot")
    box.revl("status", "--ready")


def test_a_relative_path_entry_works_for_a_component_in_another_folder(box):
    for folder in (".", "near", "part"):
        (box.folder / folder / "tools").mkdir(parents=True)
        box.write(f"#!/bin/sh\nnote $1 {folder}\n", f"{folder}/tools/mine")
        (box.folder / folder / "tools/mine").chmod(0o755)
    for folder in ("sub", "part/sub", "bare"):
        (box.folder / folder).mkdir()
    top = 'env = { PATH = "tools:${PATH}" }\n'
    box.write('[component.c]\nup = "mine c"', "bare/revl.toml")
    own = 'env = { PATH = "../part/tools:${PATH}" }\n'
    box.write(own + '[component.d]\ncwd = "sub"\nup = "mine d"', "part/revl.toml")
    box.write(
        f'{top}include = ["bare/revl.toml", "part/revl.toml"]\n'
        '[component.a]\ncwd = "sub"\nup = ["mine", "a"]\n'
        '[component.b]\ncwd = "near"\nup = "mine b"\n'
    ).revl("run", "true")
    assert sorted(box.events()) == ["a .", "b near", "c .", "d part"]


def test_a_relative_path_entry_works_for_a_command_in_a_subfolder(box):
    box.write('env = { PATH = "tools:${PATH}" }\n[component.a]\nup = "true"')
    for name in ("tools", "sub"):
        (box.folder / name).mkdir()
    box.write("#!/bin/sh\necho found\n", "tools/mine")
    (box.folder / "tools/mine").chmod(0o755)
    assert box.revl("run", "--", "mine", cwd=box.folder / "sub").stdout == "found\n"
