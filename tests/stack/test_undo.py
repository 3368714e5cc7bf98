"""The table of what is owed, with real commands, and what a failed `down` holds back."""

import shutil
import signal

import pytest
from sandbox import until

ENDINGS = {"exit 0": "up = 'true'", "failed": "up = 'false'", "cut off": "up = 'sleep 99'"}
HELD = """
[component.folder]
up = 'echo DIR=/the/dir >> $REVL_OUTPUT'
down = 'note rm $DIR'
outputs = "DIR"
[component.server]
needs = "folder"
run = 'serve server'
ready = { log = "serving" }
[component.mount]
needs = "server"
up = 'note mount'
down = 'note umount $DIR; echo busy; test -e free'
[component.unrelated]
up = 'true'
down = 'note unrelated'
"""


@pytest.mark.parametrize(
    ("ending", "idempotent", "fate"),
    [
        ("exit 0", "true", "owed"),
        ("exit 0", "false", "owed"),
        ("failed", "true", "owed"),
        ("failed", "false", "not owed"),
        ("cut off", "true", "owed"),
        ("cut off", "false", "in doubt"),
    ],
)
def test_each_cell_of_the_table(box, ending, idempotent, fate):
    box.write(
        f"[component.a]\n{ENDINGS[ending]}\ndown = 'note down'\nidempotent = {idempotent}\n"
        f"timeout = {0.1 if ending == 'cut off' else 60}"
    )
    box.revl("run", "true", code=0 if ending == "exit 0" else 1)
    assert box.events() == (["down"] if fate == "owed" else [])
    if fate == "in doubt":
        report = box.revl("teardown", code=1).stderr
        assert "in doubt   a: `up` was cut off" in report and '"In doubt" means' in report
        assert box.json("boot", "--dry-run", code=1)["actions"][-1]["action"] == "refuse"
        box.revl("teardown", "--force")
        assert box.events() == ["down"]
    box.assert_nothing_left()


def test_a_failed_down_holds_back_what_is_beneath_it_until_a_retry_succeeds(box):
    box.write(HELD).revl("boot")
    box.take_events()
    told = box.revl("teardown", code=1).stderr
    assert sorted(box.take_events()) == ["stop server", "umount /the/dir", "unrelated"]
    assert "failed     mount: `down` exited with status 1" in told and "| busy" in told
    assert "held back  folder" in told and "revl teardown --force" in told
    assert box.processes() == []
    assert box.json("status", code=1)["components"]["folder"]["owed"] == ["folder"]
    assert "nothing was started" in box.revl("boot", code=1).stderr
    box.take_events()
    box.write("", "free").revl("teardown")
    assert box.events() == ["start server", "umount /the/dir", "stop server", "rm /the/dir"]
    box.assert_nothing_left()


def test_force_runs_what_is_held_back_and_a_retry_still_has_its_outputs(box):
    box.write(HELD).revl("boot", "mount")
    box.revl("teardown", "--force", code=1)
    assert box.take_events()[-3:] == ["umount /the/dir", "stop server", "rm /the/dir"]
    box.write("", "free").revl("teardown")
    assert box.events() == ["start server", "umount /the/dir", "stop server"]


@pytest.mark.parametrize("command", ["teardown", "boot"])
def test_forget_drops_what_failed_and_goes_on(box, command):
    box.write(HELD).revl("run", "--only", "mount", "true", code=1)
    box.take_events()
    assert "Forgotten, without running `down`: mount" in box.revl(command, "--forget").stderr
    assert box.events() == ["rm /the/dir"] + ["start server", "mount"] * (command == "boot")


def test_boot_replaces_the_debt_of_an_idempotent_step_only_with_the_same_up(box):
    box.write(HELD.replace("up = 'note mount'", "up = 'note mount'\nidempotent = true"))
    box.revl("run", "--only", "mount", "true", code=1)
    box.edit("note mount", "note other")
    box.revl("boot", "mount", code=1)
    box.edit("note other", "note mount")
    box.edit("; test -e free", "")
    box.take_events()
    box.revl("boot", "mount")
    assert box.take_events()[-2:] == ["start server", "mount"]
    box.revl("teardown")
    assert box.events() == ["umount /the/dir", "stop server", "rm /the/dir"]


def test_a_down_never_runs_without_its_outputs(box):
    box.write("""[component.a]
        up = 'printf DIR=/half >> $REVL_OUTPUT; sleep 99'
        down = 'note rm $DIR'
        outputs = "DIR"
        idempotent = true
        timeout = 0.2
    """)
    assert "did not give DIR" in box.revl("boot", code=1).stderr
    box.revl("teardown", "--force", code=1)
    box.revl("teardown", "--forget")
    assert box.events() == []


@pytest.mark.parametrize(("idempotent", "attempts"), [("true", 2), ("false", 1)])
def test_a_down_that_was_cut_off_is_retried_only_if_idempotent(box, idempotent, attempts):
    box.write(f"""[component.a]
        up = 'true'
        down = 'note down; test -e again || sleep 99'
        down_timeout = 0.5
        idempotent = {idempotent}
    """)
    box.revl("run", "true", code=1)
    box.write("", "again").revl("teardown", code=0 if attempts == 2 else 1)
    assert box.events() == ["down"] * attempts


def test_a_down_waits_for_every_process_of_a_cut_off_attempt(box):
    box.write("""[component.a]
        up = '''(trap '' TERM; exec setsid sleep 1000) & echo $! > pid; note up; wait'''
        down = '! kill -0 $(cat pid)'
        idempotent = true
        stop_timeout = 0.3
    """)
    boot = box.start("boot")
    box.await_event("up")
    boot.terminate()
    box.finish(boot, 143)
    box.assert_nothing_left()


def test_a_moved_folder_is_named_and_force_runs_its_down_in_an_empty_one(box):
    box.write("[component.a]\nup = 'true'\ndown = 'note \"down [$(ls)]\"'").revl("boot")
    moved = shutil.move(box.folder, box.base / "moved")
    assert f"revl teardown -f {box.folder}/revl.toml" in box.revl("teardown", cwd=moved).stderr
    assert "is gone; --force" in box.revl("teardown", "-f", box.folder, cwd=moved, code=1).stderr
    box.revl("teardown", "-f", box.folder / "revl.toml", "--force", cwd=moved)
    assert box.events() == ["down []"]


CANCELLED = """
[component.base]
up = 'true'
down = 'note down base'
[component.stoppable]
needs = "base"
up = 'note running; sleep 1000'
down = 'note down stoppable'
idempotent = true
[component.later]
needs = "stoppable"
up = 'note later'
"""


@pytest.mark.parametrize(
    ("how", "code"),
    [("SIGINT", 130), ("SIGTERM", 143), ("SIGHUP", 129), ("SIGKILL", -9), ("teardown", 1)],
)
def test_cancelling_rolls_back(box, how, code):
    boot = box.write(CANCELLED).start("boot")
    box.await_event("running")
    if how == "teardown":
        box.revl("teardown")
    else:
        boot.send_signal(getattr(signal, how))
    box.finish(boot, code)
    until(lambda: not box.processes())
    assert box.events() == ["running", "down stoppable", "down base"]
    box.assert_nothing_left()


def test_a_time_limit_cancels_the_boot(box):
    assert (
        "time limit of 0.5s"
        in box.write(CANCELLED).revl("boot", "--timeout", "500ms", code=1).stderr
    )
    box.assert_nothing_left()


@pytest.mark.parametrize("is_hurried", [False, True])
def test_a_step_that_would_be_in_doubt_may_finish_unless_hurried(box, is_hurried):
    box.write("[component.a]\nup = 'note running; await go'\ndown = 'note down'\nstop_timeout = 99")
    boot = box.start("boot")
    box.await_event("running")
    boot.send_signal(signal.SIGINT)
    until(lambda: "has up to 99s to finish" in boot.stderr.readline())
    if is_hurried:
        boot.send_signal(signal.SIGINT)
    else:
        box.touch("go")
    box.finish(boot, 130)
    assert box.events() == (["running"] if is_hurried else ["running", "down"])
    assert box.status().state == ("degraded" if is_hurried else "down")


@pytest.mark.parametrize("how", ["key", "flag"])
def test_a_parallel_teardown_overlaps_only_what_is_unrelated(box, how):
    text = "teardown = 'parallel'\n" if how == "key" else ""
    text += "[component.base]\nup = 'true'\ndown = 'note base'\n"
    for name, other in ("ab", "ba"):
        text += f"[component.{name}]\nneeds = 'base'\nup = 'true'\n"
        text += f"down = 'touch $SANDBOX/{name}; await {other}; note met'\n"
    box.write(text).revl("boot")
    box.revl("teardown", *["--parallel"] * (how == "flag"))
    assert box.events() == ["met", "met", "base"]


def test_the_advice_for_a_step_in_doubt_spares_the_rest_of_the_stack(box):
    data = "[component.data]\nup = 'true'\ndown = 'note data lost'\n"
    box.write(data).revl("boot")
    box.write(data + "[component.slow]\nup = 'sleep 99'\ndown = 'note undo'\ntimeout = 0.1")
    assert "revl teardown --force slow " in box.revl("boot", code=1).stderr
    assert "revl teardown --force slow " in box.revl("status", code=1).stdout
    box.revl("teardown", "--force", "slow")
    assert box.events() == ["undo"]
