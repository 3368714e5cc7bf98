"""No `down` runs that the user has not asked for or agreed to."""

import os
import pty
import sys

import pytest
from sandbox import until

STACK = """
env_file = ".env"
[component.install]
up = 'note install'
[component.uploads]
needs = "install"
up = 'mkdir -p uploads; : $OWNER'
down = 'rm -rf uploads'
[component.web]
needs = "uploads"
run = 'serve web'
ready = { log = "serving" }
"""
CHANGES = {
    "removal": (lambda box: box.write("[component.install]\nup = 'note install'"), ["boot"]),
    "edit": (lambda box: box.edit("mkdir -p", "mkdir  -p"), ["boot"]),
    "variable": (lambda box: box.write("OWNER=you", ".env"), ["boot"]),
    "restart": (lambda box: None, ["restart", "install"]),
}


@pytest.fixture
def live(box):
    box.write(STACK).write("OWNER=me", ".env").revl("boot")
    box.write("mine", "uploads/file").take_events()
    return box


def is_kept(box):
    return (box.folder / "uploads/file").exists()


def on_a_terminal(box, arguments, answer):
    master, slave = pty.openpty()
    client = box.start(*arguments, stdin=slave, stderr=slave)
    os.close(slave)
    shown = b""
    while b"[y/N]" not in shown:
        shown += os.read(master, 4096)
    os.write(master, answer)
    return client, master, shown.decode()


@pytest.mark.parametrize("change", CHANGES)
def test_without_a_terminal_nothing_changes_until_yes(live, change):
    edit, command = CHANGES[change]
    edit(live)
    pid, refusal = live.pid("web"), live.revl(*command, code=1).stderr
    assert "rm -rf uploads" in refusal and "--yes" in refusal
    [down] = live.json(*command, code=1)["unapproved"]
    assert (down["step"], down["command"]) == ("uploads", "rm -rf uploads")
    assert is_kept(live) and live.events() == [] and live.pid("web") == pid
    assert live.status().state == "up"
    live.revl(*command, env={"REVL_YES": "1"})
    assert not is_kept(live)


@pytest.mark.parametrize("answer, code", [(b"y\n", 0), (b"\n", 1), (b"no\n", 1), (b"\x04", 1)])
def test_a_terminal_is_asked(live, answer, code):
    live.write("OWNER=you", ".env")
    client, master, shown = on_a_terminal(live, ["boot"], answer)
    assert "uploads (OWNER changed)" in shown and "rm -rf uploads" in shown
    assert client.wait(40) == code and is_kept(live) == bool(code)
    os.close(master)


def test_a_foreground_boot_asks_too(live):
    live.write("OWNER=you", ".env")
    client, master, _ = on_a_terminal(live, ["boot", "--foreground"], b"y\n")
    live.await_event("start web")
    until(lambda: live.status().state == "up")
    client.terminate()
    assert client.wait(40) == 0 and not is_kept(live)
    os.close(master)


def test_a_named_task_and_a_teardown_need_no_question(live):
    live.revl("restart", "uploads")
    assert not is_kept(live)
    live.revl("teardown")
    assert not (live.folder / "uploads").exists()


def test_revl_yes_is_not_passed_on_and_does_not_answer_verify(box):
    box.write("[component.a]\nup = 'note ${REVL_YES:-unset}'")
    box.revl("verify", code=2, env={"REVL_YES": "1"})
    box.revl("boot", env={"REVL_YES": "1"})
    assert box.events() == ["unset"]


def test_the_question_has_the_downs_that_hang_on_an_output(box):
    box.write("""
        [component.a]
        up = 'echo WHERE=one >> $REVL_OUTPUT'
        outputs = "WHERE"
        [component.b]
        needs = "a"
        up = 'note up $WHERE'
        down = 'note down $WHERE'
    """).revl("boot")
    box.edit("=one", "=two")
    assert "b (if WHERE gets a new value)" in box.revl("boot", code=1).stderr
    assert "maybe down: note down $WHERE" in box.revl("boot", "--dry-run").stdout
    assert "WHERE=one" in box.revl("env").stdout.replace("'", "")
    box.revl("boot", "--yes")
    assert box.events() == ["up one", "down one", "up two"]


@pytest.mark.parametrize("command", [["boot"], ["run", "--", "true"], ["boot", "web"]])
def test_a_renamed_component_keeps_its_records(live, command):
    live.write(
        STACK.replace("component.uploads", "component.files").replace('"uploads"', '"files"')
    )
    assert [one["action"] for one in live.json("boot", "--dry-run")["actions"]] == ["rename"]
    live.revl(*command)
    assert is_kept(live) and live.events() == []
    assert sorted(live.json("status")["components"]) == ["files", "install", "web"]
    live.revl("teardown")
    assert not (live.folder / "uploads").exists()


def test_a_renamed_service_keeps_running_through_a_kill(box):
    box.write(
        "[component.a]\nup = 'true'\ndown = 'note down'\nrun = 'await go; echo hi; sleep 999'"
    )
    box.revl("boot")
    pid = box.pid("a")
    box.edit("component.a", "component.b")
    box.revl("boot")
    box.touch("go")
    until(lambda: "hi" in box.revl("logs", "b").stdout)
    box.kill_supervisor()
    box.revl("boot")
    assert box.pid("b") == pid and box.events() == []
    box.revl("teardown")
    box.assert_nothing_left()


def test_a_run_does_not_undo_what_a_boot_made_under_another_name(live):
    live.write("[component.files]\nup = 'mkdir -p ./uploads'\ndown = 'rm -rf uploads'")
    for command in (["run", "--", "true"], ["boot", "files"]):
        assert "revl boot" in live.revl(*command, code=1).stderr
    assert is_kept(live)


def private_stack(box, body="pass", **options):
    program = f"import revl\nwith revl.stack() as stack: {body}"
    return box.start("-c", program, program=[sys.executable], **options)


@pytest.mark.parametrize(
    "env", [{}, {"NODE_ENV": "test", "OWNER": "test"}, {"REVL_STATE_DIR": "../other"}], ids=str
)
def test_a_private_stack_leaves_a_down_that_the_ordinary_one_owes(live, env):
    said = live.finish(private_stack(live, "stack.restart('install')", env=env)).stderr
    assert "rm -rf uploads" in said and "input_env" in said and is_kept(live)
    live.revl("teardown")
    assert not (live.folder / "uploads").exists()


def test_no_other_stack_removes_the_same_folder_by_another_command(live):
    live.write(
        "[component.files]\nup = 'mkdir -p $D/tmp'\ndown = 'rm -r \"$D\"'\nenv.D = './uploads/'"
    )
    live.finish(private_stack(live))
    live.revl("run", "--name", "other", "--", "true")
    assert is_kept(live)


def test_a_private_stack_runs_a_down_that_names_its_own_values(box):
    box.script("drop", "note drop $NAME")
    box.write("""
        env.NAME = "db-${REVL_STACK}"
        [component.a]
        up = 'true'
        down = 'drop'
        input_env = "NAME"
    """).revl("boot")
    assert box.finish(private_stack(box)).stderr == ""
    [event] = box.events()
    assert event.startswith("drop db-") and box.location.id not in event


@pytest.mark.parametrize("creates", ["", "creates = 'shared'"])
def test_among_private_stacks_the_last_one_runs_it(box, creates):
    box.write(f"[component.a]\nup = 'mkdir -p shared'\ndown = 'rmdir shared'\n{creates}")
    body = "import os; os.system('note in; await {}')"
    first = private_stack(box, body.format("one"))
    box.await_event("in")
    second = private_stack(box, body.format("two"))
    box.await_event("in", 2)
    box.touch("one")
    box.finish(first)
    assert (box.folder / "shared").exists()
    box.touch("two")
    box.finish(second)
    assert not (box.folder / "shared").exists()


def test_an_edit_that_restarts_a_service_repeats_the_steps_that_filled_it(box):
    box.write("""
        [component.cache]
        run = 'serve cache'
        ready = { log = "serving" }
        [component.api]
        needs = "cache"
        run = 'serve api'
        ready = { log = "serving" }
        [component.seed]
        needs = "api"
        step = [{ up = 'note once' }, { up = 'note seed', idempotent = true }]
        run = 'serve worker'
        ready = { log = "serving" }
    """).revl("boot")
    for command in (["boot"], ["boot", "cache"]):
        box.take_events()
        box.edit("serve cache", "serve cache x")
        box.revl(*command)
        assert box.events() == ["stop cache", "start cache", "seed"]


@pytest.mark.parametrize("own, top", [("env_file = '.env'", ""), ("", "env_file = '.env'")])
def test_a_watched_env_file_gives_its_new_values(box, own, top):
    box.write(f"{top}\n[component.web]\n{own}\nrun = 'serve $V'\nwatch = ['.env']")
    box.write("V=1", ".env").revl("boot")
    for value, count in (("2", 1), ("1", 2)):
        box.write(f"V={value}", ".env").await_event(f"start {value}", count)
    until(lambda: box.status().state == "up")
    assert not box.json("status")["stale"]


def test_the_advice_for_a_stale_step_of_replicas_works(box):
    box.write("[component.a]\nup = 'true'\nrun = 'sleep 999'\nreplicas = 2\nenv.V = 1").revl("boot")
    box.edit("V = 1", "V = 2")
    advice = box.revl("boot").stderr.partition("Run `")[2].partition("`")[0]
    box.revl("-c", advice, program=["sh"])
    assert not box.json("status")["stale"]
