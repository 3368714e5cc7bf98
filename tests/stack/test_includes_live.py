"""Included manifests and local files, through the real command."""

import shutil

import pytest
from sandbox import require

STEP = """
[component.a]
up = 'note "up $V ${PWD##*/}"'
down = 'note "down $V ${PWD##*/}"'
"""
MAIN = "include = ['sub']\n[component.m]\nup = 'note up m'\n"


@pytest.fixture
def sub(box):
    (box.folder / "sub").mkdir()
    box.write(MAIN).write("env.V = 1" + STEP, "sub/revl.toml")
    return box.folder / "sub"


def is_stale(box):
    return "edited since the boot" in box.revl("status", code=None).stdout


def test_each_change_of_a_file_is_an_edit(box, sub):
    box.revl("boot")
    assert sorted(box.take_events()) == ["up 1 sub", "up m"] and not is_stale(box)
    changes = [
        (lambda: box.write("env.V = 2" + STEP, "sub/revl.toml"), 1, 2),
        (lambda: box.write("component.a.env.V = 3", "revl.local.toml"), 2, 3),
        ((box.folder / "revl.local.toml").unlink, 3, 2),
    ]
    for change, old, new in changes:
        change()
        assert is_stale(box) and "V changed" in box.revl("boot", "--dry-run").stdout
        box.revl("boot", "--yes")
        assert box.take_events() == [f"down {old} sub", f"up {new} sub"]


def test_moving_a_component_runs_nothing(box, sub):
    service = "[component.s]\nrun = 'serve s'\nready = { log = 'serving' }\n"
    box.write("env.V = 1" + STEP + service, "sub/revl.toml").revl("boot")
    box.take_events()
    own = "cwd = 'sub'\nenv.V = 1\n"
    for text in (MAIN.replace("include = ['sub']", STEP + own + service + own), MAIN):
        box.write(text).revl("boot")
        assert box.events() == []
    box.kill_supervisor()
    box.revl("restart", "a")
    assert box.events() == ["down 1 sub", "up 1 sub"]
    box.revl("teardown")


def test_an_emptied_file_takes_nothing_down(box, sub):
    box.revl("boot")
    box.take_events()
    box.write("", "sub/revl.toml")
    assert "sub/revl.toml: has no components" in box.revl("boot", code=2).stderr
    assert box.events() == []
    box.revl("teardown")
    assert box.events() == ["down 1 sub"]


def test_a_command_in_an_included_folder_means_the_whole_stack(box, sub):
    assert f"using {box.folder}/revl.toml" in box.revl("boot", cwd=sub).stderr
    assert set(box.status().records.components) == {"a", "m"}
    box.write(MAIN + "[broken")
    assert "not valid TOML" in box.revl("boot", cwd=sub, code=2).stderr
    assert "m" in box.json("status", cwd=sub)["components"]
    box.write(MAIN.replace("sub", "sbu"))
    assert "sbu does not exist" in box.revl("boot", cwd=sub, code=2).stderr
    box.write(MAIN).take_events()
    box.revl("boot", "-f", ".", cwd=sub)
    assert f"`revl teardown -f {sub}/revl.toml` takes" in box.revl("boot").stderr
    box.revl("teardown", cwd=sub)
    assert "own stack is down" in box.revl("teardown", cwd=sub, code=2).stderr
    assert box.events() == ["up 1 sub", "down 1 sub"] and box.status().state == "up"


def test_a_manifest_that_is_not_included_keeps_its_own_stack(box, sub):
    box.write(MAIN.replace("include", "# include"))
    assert list(box.json("plan", cwd=sub)["components"]) == ["a"]
    box.revl("boot")
    box.write(MAIN + "[broken").revl("teardown", cwd=sub, code=None)
    assert box.status().state == "up"


def test_plan_and_completion_know_every_file(box, sub):
    box.write("component.a.env.V = 'secret'", "revl.local.toml")
    text, document = box.revl("plan").stdout, box.json("plan")
    assert "Declared in sub/revl.toml:\n  a\n" in text and "secret" not in text
    assert "Set by revl.local.toml:\n  component.a.env.V" in text
    assert document["files"] == {"a": f"{sub}/revl.toml", "m": f"{box.folder}/revl.toml"}
    local = f"{box.folder}/revl.local.toml"
    assert document["overrides"] == [{"key": "component.a.env.V", "file": local}]
    words = {"_REVL_COMPLETE": "complete_bash", "COMP_WORDS": "revl boot ", "COMP_CWORD": "2"}
    assert box.revl(env=words).stdout.split() == ["a", "m"]


def test_worktrees_share_the_cache_unless_a_variable_differs(box, sub):
    step = (
        "[component.a]\nup = 'note built; cp in out'\ninputs = 'in'\ncreates = 'out'\ncache = true"
    )
    box.write("env.V = 1\n" + step, "sub/revl.toml").write("text", "sub/in")
    same, other = (shutil.copytree(box.folder, box.base / name) for name in ("same", "other"))
    (other / "sub/revl.local.toml").write_text("env.V = 2")
    for folder, builds in ((box.folder, 1), (same, 1), (other, 2)):
        box.revl("boot", "a", cwd=folder)
        assert box.events() == ["built"] * builds and (folder / "sub/out").read_text() == "text"


def test_verify_names_the_file_to_fix(box, sub):
    require(shutil.which("strace"), "needs strace")
    box.write("include = 'sub'").write("", "sub/one").write("", "sub/two")
    box.write("[component.a]\nup = 'cat one two'\ninputs = 'one'", "sub/revl.toml")
    output = box.revl("verify", "--yes", "--rounds", 1, code=1).stdout
    assert 'fix, in [component.a] of sub/revl.toml:\n    inputs = ["one", "two"]' in output
    box.write("component.a.inputs = 'two'", "revl.local.toml")
    [finding] = box.json("verify", "--yes", "--rounds", 1, code=1)["findings"]
    assert finding["fix"][0]["file"] == f"{box.folder}/revl.local.toml"
