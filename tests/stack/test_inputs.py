"""`inputs`, `creates` and `cache`, through the real command."""

import json
import os
import pwd
import shutil
import subprocess

import pytest
from sandbox import require

from revl.host.files.lock import lock_holder

BUILD = """
[component.build]
up = "note build; rm -rf out; mkdir out; cp in out/copy; chmod 751 out/copy; ln -s copy out/link"
inputs = ["in"]
creates = ["out"]
"""
CACHED = BUILD + "cache = true\n"


def worktree(box, name, manifest=CACHED, text="1"):
    folder = box.base / name
    folder.mkdir(exist_ok=True)
    (folder / "revl.toml").write_text(manifest)
    (folder / "in").write_text(text)
    return folder


def said(box, *arguments, **options):
    done = box.revl(*arguments, **options)
    return " ".join((done.stdout + done.stderr).split())


def test_a_skip_owes_no_down_and_a_restore_owes_one(box):
    folder = worktree(box, "project", CACHED + 'down = "note down"\n')
    (box.folder / "other.toml").write_text((folder / "revl.toml").read_text())
    box.revl("boot")
    assert "skip" in said(box, "boot", "--dry-run", "-f", "other.toml")
    assert "skipped" in said(box, "run", "-f", "other.toml", "--", "true")
    assert box.take_events() == ["build"]
    box.revl("teardown")
    box.revl("run", "--", "true")  # the `down` erased the success, and `out` is in the way
    assert box.take_events() == ["down", "build", "down"]
    shutil.rmtree(folder / "out")
    assert "restore" in said(box, "boot", "--dry-run")
    assert "restored" in said(box, "boot") and "restored" in said(box, "timeline")
    assert (folder / "out/copy").stat().st_mode & 0o777 == 0o751
    assert os.readlink(folder / "out/link") == "copy" and (folder / "out/copy").stat().st_nlink == 1
    box.revl("teardown")
    assert box.take_events() == ["down"]


def test_state_and_cache_in_the_project_are_no_inputs(box):
    service = '[component.api]\nneeds = ["build"]\nrun = "serve api"\nready = { log = "serving" }\n'
    folder = worktree(box, "project", CACHED.replace('["in"]', '[".", "!*.md"]') + service)
    env = {"REVL_STATE_DIR": str(folder / ".state"), "REVL_CACHE_DIR": str(folder / ".cache")}
    box.revl("boot", env=env)
    [lock] = folder.glob(".state/*/lock")
    assert lock_holder(str(lock))
    box.revl("teardown", env=env)
    (folder / "notes.md").touch()
    box.revl("run", "--", "true", env=env)
    assert box.events().count("build") == 1


def test_a_touch_changes_nothing_and_an_edit_is_named(box):
    folder = worktree(box, "project", BUILD)
    box.revl("run", "--", "true")
    (folder / "in").touch()
    box.revl("run", "--", "true")
    assert box.take_events() == ["build"]
    box.revl("run", "--fresh", "--", "true")
    (folder / "in").write_text("2")
    for command in (["boot", "--dry-run"], ["boot"], ["timeline"]):
        assert "its input in changed" in said(box, *command)
    assert box.take_events() == ["build", "build"]
    (folder / "in").unlink()
    assert "its input in does not exist" in said(box, "boot", code=1)
    box.write("[component.a]\nup = 'true'\ncreates = ['nothing']")
    assert "did not create nothing" in said(box, "boot", code=1)


def test_a_live_step_runs_again_in_place_or_is_stale(box):
    api = '[component.api]\nneeds = ["build"]\nrun = "serve api"\nready = { log = "serving" }\n'
    folder = worktree(box, "project", BUILD + 'down = "note down"\nidempotent = true\n' + api)
    box.revl("boot")
    box.take_events()
    (folder / "in").write_text("2")
    assert "its input in changed" in said(box, "status", code=None)
    box.revl("boot", "build")
    assert box.take_events() == ["build", "stop api", "start api"]
    box.edit("idempotent = true", "")
    box.revl("boot")
    (folder / "in").write_text("3")
    assert "revl restart build" in said(box, "status", code=None)
    assert "revl restart build" in said(box, "boot", code=1)
    assert '"stale": true' in json.dumps(box.json("status", code=None))
    assert box.take_events() == []
    box.revl("restart", "build")
    box.revl("boot")
    assert box.take_events() == ["stop api", "down", "build", "start api"]
    box.revl("teardown")


def test_a_result_is_known_by_the_variables_that_made_it(box):
    manifest = """[component.a]
up = "note $V; echo $V > out"
down = "true"
idempotent = true
env = { V = "${GIVEN}" }
inputs = ["in"]
creates = ["out"]
cache = true
"""
    folder = worktree(box, "project", manifest)
    box.revl("boot", env={"GIVEN": "old"})
    (folder / "in").write_text("2")
    box.revl("boot", env={"GIVEN": "new"})  # it keeps the variables that its `down` will get
    other = worktree(box, "other", manifest, "2")
    box.revl("boot", cwd=other, env={"GIVEN": "new"})
    assert box.take_events() == ["old", "old", "new"]
    (other / "second.toml").write_text(manifest)
    refusal = said(box, "boot", "-f", "second.toml", cwd=other, env={"GIVEN": "third"}, code=1)
    assert f"{other}/revl.toml is using {other}/out" in refusal and "input_env" in refusal
    assert (other / "out").read_text() == "new\n" and box.events() == []


def test_naming_a_component_does_not_change_what_it_waits_for(box):
    worktree(box, "project", f"[component.a]\nup = 'true'\nwrites = ['x']{BUILD}reads = ['x']")
    box.revl("boot")
    box.revl("boot", "build")
    assert box.events() == ["build"]


def test_an_up_that_outlives_its_supervisor_is_not_repeated(box):
    worktree(box, "project", BUILD.replace("note build;", "note build; await go;"))
    client = box.start("boot")
    box.await_event("build")
    box.kill_supervisor()
    box.touch("go")
    box.finish(client, code=None)
    box.revl("boot")
    assert box.events() == ["build"]


def test_a_step_that_touches_its_own_input_is_skipped_from_its_third_boot(box):
    worktree(box, "project", BUILD.replace("note build;", "note build; touch in;"))
    for _ in range(3):
        box.revl("run", "--", "true")
    assert box.events() == ["build", "build"]


def test_eight_boots_at_once_on_a_cold_cache(box):
    manifest = CACHED.replace("note build;", "note build; await go;")
    folders = [worktree(box, f"tree{n}", manifest) for n in range(9)]
    clients = [box.start("boot", cwd=folder) for folder in folders[:8]]
    box.await_event("build", 8)
    box.touch("go")
    for client in clients:
        box.finish(client)
    assert "restored" in said(box, "boot", cwd=folders[8])
    assert {(folder / "out/link").read_text() for folder in folders} == {"1"}
    assert len(os.listdir(box.base / "cache/entries")) == 1
    assert not os.listdir(box.base / "cache/drafts")


def test_the_least_recently_used_entry_goes_and_a_damaged_one_is_a_miss(box):
    def boot(text):
        shutil.rmtree(box.folder / "out", ignore_errors=True)
        worktree(box, "project", text=text * 1000)
        box.revl("boot", env={"REVL_CACHE_SIZE": "2500"})
        assert (box.folder / "out/copy").read_text() == text * 1000
        return box.take_events() == ["build"]

    assert [boot(text) for text in "abacab"] == [True, True, False, True, False, True]
    for copy in box.base.glob("cache/entries/*/0/copy"):
        copy.write_text("x" * 1000)
    assert boot("a")
    assert "build" in said(box, "cache")
    box.revl("cache", "--clear")
    assert not os.listdir(box.base / "cache/entries")


def test_a_full_disk_costs_only_the_copy(box):
    (cache := box.base / "cache").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", cache]).returncode:
        pytest.skip("this machine does not allow a tmpfs to be mounted")
    try:
        folder = worktree(box, "project")
        box.revl("run", "--", "true")
        subprocess.run(f"cat /dev/zero > {cache}/filler", shell=True, capture_output=True)
        (folder / "in").write_text("2" * 100_000)
        assert "was not stored" in said(box, "run", "--", "true")
        assert not os.listdir(cache / "drafts")
        (folder / "in").write_text("1")
        box.revl("run", "--", "true")
        assert (folder / "out/copy").read_text() == "1"
    finally:
        subprocess.run(["umount", "--lazy", cache], check=True)


def test_a_restored_result_belongs_to_the_steps_user(open_box):
    require(os.geteuid() == 0, "only root can run a step as another user")
    folder = worktree(open_box, "project", CACHED.replace("note build;", "") + 'user = "nobody"')
    folder.chmod(0o777)
    open_box.revl("run", "--", "true")
    shutil.rmtree(folder / "out")
    assert "restored" in said(open_box, "run", "--", "true")
    owners = {(folder / name).lstat().st_uid for name in ("out", "out/copy", "out/link")}
    assert owners == {pwd.getpwnam("nobody").pw_uid}


def test_emitted_steps_are_skipped_too(box):
    box.write("").write("1", "in")
    steps = [{"up": "note made; cp in out", "inputs": ["in"], "creates": ["out"]}]
    for _ in range(2):
        box.revl("emit", "-", input=json.dumps({"step": steps}))
    assert box.events() == ["made"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("cache = true\ninputs = ['a']", "creates"),
        ("creates = ['a']\noutputs = ['B']", "outputs"),
        ("creates = ['*.o']", "is a glob"),
        ("inputs = ['src/**.py']", "must stand alone"),
    ],
)
def test_bad_keys_are_refused(box, keys, cause):
    assert cause in said(box.write(f"[component.a]\nup = 'true'\n{keys}"), "plan", code=2)


def test_fresh_on_a_live_stack_runs_a_step_that_was_restored(box):
    folder = worktree(box, "project")
    box.revl("run", "--", "true")
    shutil.rmtree(folder / "out")
    assert "restored" in said(box, "boot")
    assert "--fresh was given" in said(box, "boot", "--fresh")
    assert box.take_events() == ["build", "build"]
    assert "it was restarted" in said(box, "restart", "build")


def test_a_dry_run_refuses_a_missing_input_unless_an_earlier_step_may_make_it(box):
    box.write(BUILD)
    assert "refuse" in said(box, "boot", "--dry-run", code=1)
    box.write(BUILD + "needs = 'make'\n[component.make]\nup = 'touch in'")
    assert "refuse" not in said(box, "boot", "--dry-run")
