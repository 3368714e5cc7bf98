"""A result that is skipped or restored is the one that a fresh run gives."""

import os
import shutil
import sys

import pytest
from sandbox import require
from test_consent import private_stack
from test_inputs import said, worktree

API = "[component.api]\nports = 'API_PORT'\nrun = 'sleep 999'\n"
COPY = "mkdir -p out && cp src/* out"


def task(up, more="", creates="out"):
    return f"[component.a]\nup = 'note ran; {up}'\ncreates = '{creates}'\n{more}\n"


def cached(up, more="", inputs="in"):
    return task(up, f"inputs = '{inputs}'\ncache = true\n{more}")


def run(box, *options, **settings):
    return said(box, "run", *options, "--", "true", **settings)


def test_an_up_gets_only_the_addresses_that_it_names(box):
    box.script("build", 'echo "${API_PORT-none} ${URL-none} ${REVL_STACK-none}" > out')
    manifest = 'env.URL = "http://h:${API_PORT}"\n' + API + cached("build", "needs = 'api'")
    first, second = (worktree(box, name, manifest) for name in ("project", "second"))
    box.revl("boot")
    assert "without API_PORT, REVL_HOST, REVL_STACK, URL" in said(box, "logs", "a")
    assert "restored" in run(box, cwd=second) and box.take_events() == ["ran"]
    assert (first / "out").read_text() == (second / "out").read_text() == "none none none\n"
    for folder in (first, second):
        worktree(box, folder.name, manifest + "input_env = ['API_PORT']")
        port = box.json("boot", cwd=folder)["ports"]["API_PORT"]
        assert (folder / "out").read_text() == f"{port} none none\n"


def test_an_inherited_output_counts(box):
    version = "[component.v]\nup = 'echo VERSION=$V >> $REVL_OUTPUT'\noutputs = 'VERSION'\n"
    box.script("build", "echo $VERSION > out")
    box.write(version + task("build", "needs = 'v'"))
    for value in "112":
        run(box, env={"V": value})
    assert box.events() == ["ran", "ran"] and (box.folder / "out").read_text() == "2\n"


@pytest.mark.parametrize("command", [["boot"], ["run", "--", "true"]])
def test_build_variables_and_programs_count(box, command):
    box.write(task("compile > out")).script("compile", "echo 1")
    for value in ("production", "production", "test"):
        box.revl(*command, env={"NODE_ENV": value, "UNRELATED": os.urandom(4).hex()})
    assert box.take_events() == ["ran", "ran"]
    box.script("compile", "echo 2")
    assert "the program compile changed" in said(box, *command, env={"NODE_ENV": "test"})
    assert (box.folder / "out").read_text() == "2\n"


def test_a_program_in_the_result_and_the_rest_of_path_do_not_count(box):
    box.write('env.PATH = "${PATH}:bin"\n' + task("mkdir -p out; cp /bin/true out/cp"))
    run(box)
    assert "skipped" in run(box, env={"PATH": f"{box.folder}/out:{box.env['PATH']}"})


def test_an_install_beside_a_database_is_shared_by_all_stacks(box):
    require(shutil.which("redis-server"), "Redis is not installed")
    box.write("[component.db]\nuse = 'redis'\n" + task("mkdir -p out", "needs = 'db'"))
    run(box)
    box.revl("boot")
    box.finish(private_stack(box))
    box.revl("teardown")
    assert box.events() == ["ran"]


def test_no_stack_rebuilds_what_another_is_using(box):
    box.write(task("echo $NODE_ENV > out")).revl("boot", env={"NODE_ENV": "development"})
    refusal = private_stack(box, env={"NODE_ENV": "test"}).communicate()[1]
    assert "revl.toml is using" in refusal and "NODE_ENV" in refusal and "input_env" in refusal
    box.revl("teardown")
    body = "import os; os.system('note in; await go; note $(cat out)')"
    private = private_stack(box, body, env={"NODE_ENV": "test"})
    box.await_event("in")
    boot = box.start("boot", env={"NODE_ENV": "development"})
    assert any("a waits, as the stack 'private-" in line for line in boot.stderr)
    box.touch("go")
    box.finish(private), box.finish(boot)
    assert box.events() == ["ran", "ran", "in", "test", "ran"]


def test_a_command_that_outlives_its_supervisor_keeps_others_out(box):
    worktree(box, "project", cached("await go; echo x >> out; note done"))
    boot = box.start("boot")
    box.await_event("ran")
    box.kill_supervisor()
    box.finish(boot, code=1)
    other = box.start("run", "--name", "other", "--", "true")
    assert any("is working on" in line for line in other.stderr)
    box.touch("go")
    box.finish(other)
    assert box.events() == ["ran", "done", "ran", "done"] and box.json("cache")["entries"] == []


@pytest.mark.parametrize("command", [["boot"], ["run", "--", "true"]])
def test_a_removed_file_is_made_again_and_an_edited_one_is_kept(box, command):
    box.write(task("mkdir -p out/in; echo 1 > out/in/a; echo 1 > out/b")).revl(*command)
    box.write("x", "out/added").write("1\n", "out/b").revl(*command)
    assert box.take_events() == ["ran"]
    (box.folder / "out/in/a").unlink()
    assert "out/in/a is missing" in said(box, *command) and box.take_events() == ["ran"]
    box.write("y", "out/added")
    assert "edited" not in said(box, *command)
    box.write("mine", "out/b")
    (box.folder / "out/in/a").unlink()
    line = said(box, *command)
    assert "out/b was edited and out/in/a is missing" in line
    assert "revl restart a" in line and "up to date" not in line
    assert box.events() == [] and (box.folder / "out/b").read_text() == "mine"
    box.revl(command[0], "--fresh", *command[1:])
    assert (box.folder / "out/b").read_text() == "1\n"


@pytest.mark.parametrize("command", [("boot",), ("run", "--", "true")])
def test_a_step_that_is_out_of_date_names_the_edit_that_it_may_overwrite(box, command):
    box.write("1", "in").write(task("cp in out", "inputs = 'in'")).revl(*command)
    assert "overwrite" not in said(box.write("2", "in"), *command)
    box.write("mine", "out").write("3", "in")
    assert "may overwrite the edit of out" in said(box, "boot", "--dry-run")
    assert (box.folder / "out").read_text() == "mine"
    assert "may overwrite the edit of out" in said(box, *command)


def test_edits_are_copied_before_a_step_that_is_out_of_date_runs(box):
    edits = box.base / "cache/edits"
    build = "mkdir -p out/sub; for f in a sub/b c; do cp in out/$f; done"
    run(box.write("1", "in").write(task(build, "inputs = 'in'")))
    box.write("mine", "out/a").write("mine too", "out/sub/b").write("2", "in")
    box.revl("boot", "--dry-run")
    assert not edits.exists()
    edits.write_text("in the way")
    assert "cannot be copied" in box.revl("run", "true", code=1).stderr
    assert (box.folder / "out/a").read_text() == "mine"
    edits.unlink()
    (edits / "old").mkdir(parents=True)
    os.utime(edits / "old", (0, 0))
    told = run(box, "--private")
    [folder] = edits.iterdir()
    copies = {str(x.relative_to(folder)): x.read_text() for x in folder.rglob("*") if x.is_file()}
    assert copies == {"a": "mine", "sub/b": "mine too"} and str(folder) in told
    assert (box.folder / "out/a").read_text() == "2"


@pytest.mark.parametrize("is_power_cut", [True, False])
def test_a_file_that_never_reached_the_disk_is_not_taken_for_an_edit(box, is_power_cut):
    run(box.write(task("echo whole > out")))
    out, [stamp] = box.folder / "out", (box.base / "cache/stamps").glob("?" * 32)
    written = out.stat().st_mtime_ns
    out.write_text("")
    os.utime(out, ns=(written, written))
    # A power cut empties the file and leaves its times, all of which are before the stamp's.
    stamped = out.stat().st_ctime_ns - (0 if is_power_cut else 1)
    os.utime(stamp, ns=(stamped, stamped))
    assert ("out is incomplete" if is_power_cut else "out was edited") in run(box)
    assert out.read_text() == ("whole\n" if is_power_cut else "")


def test_status_names_a_result_that_is_gone(box):
    box.write(task("touch out")).revl("boot")
    (box.folder / "out").unlink()
    assert "Stale: a (out is missing)" in said(box, "status")


@pytest.mark.parametrize(
    "up, is_stored",
    [
        (COPY, False),
        ("cat src/* >> out", False),
        ("cat src/* out > new 2> /dev/null; mv new out", False),
        ("cat src/* > out", True),
        (f"rm -rf out; {COPY}", True),
    ],
)
def test_what_an_earlier_run_left_is_not_stored(box, up, is_stored):
    first, clean = (worktree(box, name, cached(up, inputs="src")) for name in ("project", "clean"))
    for folder in (first, clean):
        (folder / "src").mkdir()
        (folder / "src/a").write_text("a")
    box.write("b", "src/b")
    run(box)
    (first / "src/b").unlink()
    assert ("was not stored" in run(box)) != is_stored
    assert ("restored" in run(box, cwd=clean)) == is_stored
    out = clean / "out"
    assert (os.listdir(out) if out.is_dir() else [out.read_text()]) == ["a"]


def test_a_result_that_leads_outside_itself_works_only_where_it_was_made(box):
    folder, other = (worktree(box, name, cached("pwd > out")) for name in ("project", "other"))
    run(box)
    assert "restored" not in run(box, cwd=other)
    (folder / "out").unlink()
    assert "restored" in run(box) and (folder / "out").read_text() == f"{folder}\n"
    linked = worktree(box, "linked", cached("touch part; mkdir out; ln -s ../part out/link"))
    assert "out/link leads out" in run(box, cwd=linked)


def test_inputs_that_match_nothing_are_no_reason_to_reuse(box):
    box.write(cached("touch out", inputs="*.lock"))
    assert "match no file" in run(box) and "match no file" in run(box)
    assert box.events() == ["ran", "ran"] and box.json("cache")["entries"] == []


@pytest.mark.parametrize(
    "setup, more, code",
    [
        ("true', inputs = '*.sql", "", 0),
        ("true', inputs = 'in", "needs = 'api'", 0),
        ("redis-cli -u $DB_URL shutdown nosave; true', inputs = 'in", "", 1),
    ],
)
def test_data_that_may_be_wrong_is_not_stored(box, setup, more, code):
    require(shutil.which("redis-server"), "Redis is not installed")
    server = f"[component.db]\nuse = 'redis'\nwith = {{ setup = '{setup}' }}\n{more}"
    worktree(box, "project", API + server)
    run(box, code=code)
    assert box.json("cache")["entries"] == []


def test_a_cache_that_cannot_be_cleared_is_an_error(box):
    worktree(box, "project", cached("touch out"))
    run(box)
    program = """import errno, os
def refuse(*_, **__): raise OSError(errno.EROFS, "Read-only file system")
os.rename = os.unlink = os.rmdir = os.mkdir = refuse
import revl.__main__"""
    done = box.revl("-c", program, "cache", "--clear", program=[sys.executable], code=1)
    assert "could not be removed" in done.stderr and "Removed" not in done.stdout
    assert box.json("cache", "--clear")["removed"]
