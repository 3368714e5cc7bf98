"""`watch`, with real files and processes.

That a change did nothing is shown by a later one that does something: a stack has one watcher,
which hears of files in order.
"""

import os
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from sandbox import REVL, require, until

API = """
[component.api]
run = 'note "api $(cat src/app.py)"; echo serving; exec sleep 1000'
ready = { log = "serving" }
watch = ["src"]
"""
WITNESS = """
[component.witness]
run = 'note "witness $(cat witness)"; exec sleep 1000'
watch = ["witness"]
"""
BUILD = """
[component.build]
up = 'note "build $(cat src/app.py)"; ! grep -q bad src/app.py'
down = "note down"
idempotent = true
inputs = ["src"]
watch = true
"""
USER = """
[component.user]
needs = ["build"]
run = "serve user"
ready = { log = "serving" }
"""


def save(box, name, text=""):
    path = box.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(str(text))


def prepare(box, manifest):
    save(box, "src/app.py", 0)
    save(box, "witness", 0)
    return box.write(manifest + WITNESS)


def boot(box, manifest, *arguments):
    prepare(box, manifest).revl("boot", *arguments)
    box.take_events()


def settle(box):
    """Returns all that earlier saves have caused."""
    until(lambda: box.status().state != "changing")
    mark = os.urandom(4).hex()
    save(box, "witness", mark)
    box.await_event(f"witness {mark}")
    until(lambda: all(not one.service.actual.startswith(("start", "stopp")) for one in live(box)))
    return [event for event in box.take_events() if not event.startswith("witness")]


def live(box):
    return box.status().records.components.values()


def note_of(box, name):
    lines = box.revl("status", code=None).stdout.splitlines()
    return "".join(line for line in lines if line.startswith(f"{name}: "))


def inotify_watches(pid):
    infos = Path(f"/proc/{pid}/fdinfo").iterdir()
    return sum(info.read_text().count("inotify wd:") for info in infos)


def test_a_burst_restarts_once_and_the_log_names_the_file(box):
    boot(box, API)
    for number in range(20):
        save(box, f"src/module{number}.py")
    save(box, "src/app.py", 1)
    box.await_event("api 1")
    assert settle(box) == ["api 1"]
    assert "revl: src/app.py and 20 more changed; restarting" in box.revl("logs", "api").stdout
    box.revl("teardown")
    box.assert_nothing_left()


def test_renames_new_folders_links_and_a_folder_that_is_made_again(box):
    boot(box, API.replace("cat src/app.py", "cat src/app.py src/new/deep/* 2>/dev/null"))
    save(box, "src/app.py.tmp", 1)
    (box.folder / "src/app.py.tmp").rename(box.folder / "src/app.py")
    box.await_event("api 1")
    save(box, "src/new/deep/a", "a")
    box.await_event("api 1a")
    save(box, "src/new/deep/a", "b")
    box.await_event("api 1b")
    shutil.rmtree(box.folder / "src")
    box.await_event("api ")
    save(box, "src/app.py", 2)
    box.await_event("api 2")
    save(box, "elsewhere/app.py", 3)
    (box.folder / "src/app.py").unlink()
    (box.folder / "src/app.py").symlink_to("../elsewhere/app.py")
    box.await_event("api 3")
    save(box, "elsewhere/app.py", 4)
    box.await_event("api 4")


def test_noise_is_ignored_and_costs_no_watch_unless_it_is_named(box):
    noise = [".git/a/b.py", "node_modules/a/b.py", "src/__pycache__/a.py", "env3/lib/a.py"]
    for name in [*noise, "env3/pyvenv.cfg", "node_modules/mine/a"]:
        save(box, name)
    boot(box, API.replace('["src"]', '["**/*.py", "src", "node_modules/mine"]'))
    if sys.platform == "linux":
        assert inotify_watches(box.status().supervisor) == 4  # ., src, node_modules and mine
    for name in [*noise, "src/.app.py.swp", "src/app.py~", "src/.#app.py", "notes.txt"]:
        save(box, name, 1)
    assert settle(box) == []
    save(box, "node_modules/mine/a", 1)
    box.await_event("api 0")


def test_exclusions_and_braces(box):
    boot(box, API.replace('["src"]', '["src/**/*.{py,go}", "!**/*_test.go", "src/my_test.go"]'))
    for name in ("src/a_test.go", "src/new/b_test.go", "src/a.txt"):
        save(box, name)
    assert settle(box) == []
    for count, name in enumerate(("src/new/b.go", "src/my_test.go"), 1):
        save(box, name)
        box.await_event("api 0", count)


def test_what_git_ignores_is_skipped_unless_it_is_named_or_an_input(box):
    require(shutil.which("git"), "git is not installed")
    subprocess.run(["git", "init", "-q"], cwd=box.folder, check=True)
    save(box, ".gitignore", ".env\ngen/\n")
    save(box, "src/gen/a")
    save(box, "src/old/a")
    boot(box, API.replace('["src"]', '["src", ".env"]') + BUILD.replace('"src"]', '"**/gen/a"]'))
    save(box, "src/gen/a", 1)
    box.await_event("build 0")
    assert settle(box) == ["build 0"]
    save(box, ".env")
    box.await_event("api 0")
    assert settle(box) == ["api 0"]
    save(box, ".gitignore", "old/\n")
    assert settle(box) == []
    save(box, "src/old/a", 1)
    assert settle(box) == []
    save(box, "src/gen/b")
    box.await_event("api 0")


def test_a_name_that_is_not_utf8_does_not_end_the_watch(box):
    require(sys.platform == "linux", "other systems refuse such names")
    boot(box, API)
    save(box, os.fsdecode(b"src/\xff"))
    box.await_event("api 0")
    save(box, "src/app.py", 1)
    box.await_event("api 1")


def test_a_crashed_service_is_revived_and_a_stopped_one_is_not(box):
    boot(box, API.replace("echo serving", "grep -q bad src/app.py && exit 3; echo serving"))
    save(box, "src/app.py", "bad")
    until(lambda: "status 3" in note_of(box, "api"))
    save(box, "src/app.py", 1)
    box.await_event("api 1")
    box.revl("stop", "api")
    box.take_events()
    save(box, "src/app.py", 2)
    assert settle(box) == [] and box.record("api").is_stopped


def test_a_save_cuts_short_a_start_that_hangs(box):
    boot(box, API.replace("echo serving", "grep -q hang src/app.py || echo serving"))
    save(box, "src/app.py", "hang")
    box.await_event("api hang")
    save(box, "src/app.py", 1)
    box.await_event("api 1")


def test_a_save_during_a_boot_or_another_change_is_followed_afterwards(box):
    slow = "[component.slow]\nneeds = ['api', 'build']\nup = 'note slow; await go; rm ../go'\n"
    prepare(box, API + BUILD + slow)
    for number, command in enumerate((["boot"], ["restart", "slow"]), 1):
        client = box.start(*command)
        box.await_event("slow", number)
        save(box, "src/app.py", number)
        box.touch("go")
        box.finish(client)
        box.await_event(f"api {number}")
        box.await_event(f"build {number}")


@pytest.mark.parametrize(
    ("deleted", "expected"),
    [("src/old.py", ["api 0"]), ("src/package", ["api 0"]), ("src/old.log", [])],
)
def test_a_deletion_during_the_first_boot_is_followed_afterwards(box, deleted, expected):
    prepare(box, API + "[component.slow]\nneeds = ['api']\nup = 'note slow; await go'\n")
    for name in ("src/old.py", "src/package/old.py", "src/old.log"):
        save(box, name)
    client = box.start("boot")
    box.await_event("slow")
    box.take_events()
    subprocess.run(["rm", "-r", box.folder / deleted], check=True)
    box.touch("go")
    box.finish(client)
    assert settle(box) == expected


def test_steps_follow_their_inputs_with_no_down_and_no_manifest_edit(box):
    boot(box, BUILD + USER)
    box.edit("serve user", "serve edited")
    (box.folder / "src/app.py").touch()
    assert settle(box) == []
    save(box, "src/app.py", 1)
    box.await_event("start user")
    assert settle(box) == ["build 1", "stop user", "start user"]
    save(box, "src/app.py", "bad")
    until(lambda: "exited with status 1" in note_of(box, "build"))
    assert settle(box) == ["build bad"]
    assert "build failed: `up` exited with status 1" in box.revl("logs", "build").stdout
    save(box, "src/app.py", 2)
    box.await_event("start user")
    assert settle(box) == ["build 2", "stop user", "start user"]
    assert box.status().state == "up"


def test_a_failure_does_not_hold_up_what_does_not_need_it(box):
    other = "[component.other]\nafter = 'build'\nup = 'note other'\ninputs = 'src'\nwatch = true\n"
    boot(box, BUILD + other)
    settle(box)  # a new watch checks the inputs once, which would see the save a second time
    save(box, "src/app.py", "bad")
    box.await_event("other")
    assert settle(box) == ["build bad", "other"]


def test_a_step_that_only_a_down_could_renew_is_stale(box):
    boot(box, BUILD.replace("idempotent = true", ""))
    save(box, "src/app.py", 1)
    until(lambda: "`revl restart build`" in box.revl("logs", "build").stdout)
    assert settle(box) == [] and box.json("status")["stale"]


def test_replicas_follow_globs_and_inputs(box):
    copies = "[component.{}]\nreplicas = 2\nrun = 'note {} $REVL_REPLICA; exec sleep 1000'\n"
    steps = "up = 'note step'\ninputs = 'src'\nwatch = true\n"
    boot(box, copies.format("a", "a") + "watch = ['src']\n" + copies.format("b", "b") + steps)
    save(box, "src/app.py", 1)
    box.await_event("b 2")
    assert sorted(settle(box)) == ["a 1", "a 2", "b 1", "b 2", "step"]


def test_a_stack_of_tasks_keeps_its_supervisor_and_is_adopted(box):
    save(box, "src/app.py", 0)
    box.write(BUILD).revl("boot")
    save(box, "src/app.py", 1)
    box.await_event("build 1")
    until(lambda: box.status().state == "up")
    box.kill_supervisor()
    assert box.status().state == "orphaned"
    box.revl("boot")
    save(box, "src/app.py", 2)
    box.await_event("build 2")
    box.edit("watch = true", "")
    box.revl("boot")
    until(lambda: box.status().supervisor is None)
    assert box.status().state == "up" and "down" not in box.events()


def test_an_adoption_follows_what_was_saved_meanwhile_and_nothing_else(box):
    boot(box, API)
    witness = box.pid("witness")
    box.kill_supervisor()
    save(box, "src/app.py", 1)
    box.revl("boot")
    box.await_event("api 1")
    assert box.pid("witness") == witness


def test_a_live_edit_of_the_key(box):
    boot(box, API)
    box.edit('["src"]', '["lib/*.py"]')
    box.revl("boot")
    save(box, "src/app.py", 1)
    assert settle(box) == []
    save(box, "lib/a.py")
    box.await_event("api 1")


def test_what_only_a_run_brought_up_is_not_watched(box):
    boot(box, API + BUILD, "witness")
    client = box.start("run", "--", "sh", "-c", "note running; await go")
    box.await_event("running")
    box.take_events()
    save(box, "src/app.py", 1)
    assert settle(box) == []
    box.touch("go")
    box.finish(client)


def test_a_bad_save_does_not_end_a_foreground_boot(box):
    manifest = API.replace("echo serving", "grep -q bad src/app.py && exit 3; echo serving")
    client = prepare(box, manifest).start("boot", "--foreground")
    until(lambda: box.status().state == "up")
    save(box, "src/app.py", "bad")
    until(lambda: "status 3" in note_of(box, "api"))
    save(box, "src/app.py", 1)
    box.await_event("api 1")
    client.send_signal(signal.SIGTERM)
    assert "src/app.py changed" in box.finish(client).stderr
    box.assert_nothing_left()


def test_components_that_trigger_themselves_are_stopped_from_looping(box):
    task = "[component.task]\nup = 'date +%N > own/stamp'\ninputs = 'own'\nwatch = true\n"
    save(box, "own/stamp")
    boot(box, API.replace("echo serving", "sleep 0.02; date > src/stamp; echo serving") + task)
    until(lambda: "it triggers itself: src/stamp changed" in note_of(box, "api"))
    until(lambda: "it triggers itself: own/stamp changed" in note_of(box, "task"))
    box.take_events()
    assert settle(box) == []
    assert "triggers itself" in box.revl("logs", "api").stdout
    box.revl("teardown")


@pytest.mark.parametrize("limit", ["watches", "instances"])
def test_a_limit_of_inotify_is_named(box, limit):
    """A user namespace has limits of its own, so the machine's stay as they are."""
    script = f'echo 0 > /proc/sys/user/max_inotify_{limit} && exec "$@"'
    limited = ["unshare", "--map-root-user", "sh", "-c", script, "sh"]
    can_limit = shutil.which("unshare") and not subprocess.call([*limited, "true"])
    if not can_limit:
        pytest.skip("there are no user namespaces")
    told = prepare(box, API).revl("boot", program=[*limited, *REVL]).stderr
    assert f"fs.inotify.max_user_{limit}" in told
    assert f"fs.inotify.max_user_{limit}" in note_of(box, "api")


def test_only_a_supervisor_with_a_watch_loads_watchfiles(box):
    require(sys.platform == "linux", "it reads /proc")

    def is_loaded():
        return "watchfiles" in Path(f"/proc/{box.status().supervisor}/maps").read_text()

    save(box, "src/app.py", 0)
    box.write(API.replace("watch =", "# watch =")).revl("boot")
    assert not is_loaded()
    box.write(API).revl("boot")
    assert is_loaded()


def test_a_services_own_build_may_lie_among_its_inputs(box):
    boot(
        box,
        """
        [component.api]
        up = "note build; cp src/app.py src/built"
        inputs = ["src"]
        creates = ["src/built"]
        run = 'note "api $(cat src/built)"; exec sleep 1000'
        watch = true
        """,
    )
    save(box, "src/app.py", 1)
    box.await_event("api 1")
    assert settle(box) == ["build", "api 1"]


def test_a_log_file_is_no_change(box):
    boot(box, API + 'log_file = "src/output.txt"')
    save(box, "src/app.py", 1)
    box.await_event("api 1")
    assert settle(box) + settle(box) == ["api 1"]


def test_a_first_start_that_failed_is_tried_again(box):
    manifest = API.replace("echo serving", "grep -q 0 src/app.py && exit 3; echo serving")
    prepare(box, manifest).revl("boot", "--no-rollback", "api", code=1)
    save(box, "src/app.py", 1)
    until(lambda: box.status().state == "up")
    assert box.events() == ["api 0", "api 1"]


def test_a_teardown_cuts_a_watched_step_short(box):
    boot(box, BUILD.replace("! grep -q bad src/app.py", "grep -q 0 src/app.py || await never"))
    save(box, "src/app.py", 1)
    box.await_event("build 1")
    box.revl("teardown")
    assert box.events().count("down") == 1
    box.assert_nothing_left()


def test_a_stuck_watched_step_gives_way_and_runs_again(box):
    locked = BUILD.replace("! grep -q bad src/app.py", "grep -q 0 src/app.py || await unlocked")
    holder = """
    [component.holder]
    needs = "build"
    run = 'trap "touch $SANDBOX/unlocked; exit" TERM; echo serving; sleep 1000 & wait'
    ready = { log = "serving" }
    """
    boot(box, locked + holder)
    save(box, "src/app.py", 1)
    box.await_event("build 1")
    box.revl("restart", "holder")
    box.await_event("build 1", count=2)
    until(lambda: box.status().state == "up")
    assert "down" not in box.events()
    box.revl("teardown")


def test_a_stack_is_changing_while_a_save_restarts_a_service(box):
    boot(box, API.replace("echo serving", "grep -q 0 src/app.py || await go; echo serving"))
    save(box, "src/app.py", 1)
    box.await_event("api 1")
    until(lambda: box.record("api").service.actual == "starting")
    assert box.json("status")["state"] == "changing"
    box.revl("status", "--ready", code=1)
    os.kill(until(lambda: box.pid("api")), signal.SIGKILL)
    until(lambda: box.status().state == "degraded")
    box.revl("teardown")


def test_a_watch_outlives_the_installed_files(box):
    installed = box.base / "installed"
    for package in ("revl", "watchfiles"):
        shutil.copytree(Path(find_spec(package).origin).parent, installed / package)
    prepare(box, API + BUILD).revl("boot", env={"PYTHONPATH": str(installed)})
    shutil.rmtree(installed)
    save(box, "src/new/folder")
    save(box, "src/app.py", 1)
    box.await_event("api 1")
    box.await_event("build 1")


def test_the_state_folder_in_the_project_is_no_change(box):
    box.write(BUILD.replace('["src"]', '["."]') + WITNESS)
    save(box, "src/app.py", 1)
    save(box, "witness", 0)
    box.env["REVL_STATE_DIR"] = str(box.folder / ".state")
    box.revl("boot")
    box.await_event("witness 0")
    box.revl("restart", "witness")
    save(box, "src/app.py", 2)
    box.await_event("build 2")
    box.revl("teardown")
    assert box.events().count("build 1") == 1
