import pytest

STACK = """
[component.base]
up = 'note up base'
down = 'note down base'
[component.db]
needs = "base"
env = { LEVEL = "${LEVEL:-1}" }
up = 'note up db'
down = 'note down db'
[component.api]
needs = "db"
run = 'serve api'
ready = { log = "serving" }
[component.other]
needs = "base"
env_file = "vars"
run = 'serve other'
ready = { log = "serving" }
"""
CYCLE = ["stop api", "down db", "up db", "start api"]


@pytest.fixture
def live(box):
    box.write(STACK).write("A=1", "vars").revl("boot")
    box.take_events()
    return box


def actions(document):
    return [f"{action['action']} {action['name']}" for action in document["actions"]]


def test_a_change_takes_along_what_needs_it_and_a_dry_run_shows_that_first(live):
    live.edit("'note up db'", "'note up db;'")
    assert actions(live.json("boot", "--dry-run")) == ["down api", "down db", "up db", "up api"]
    assert live.events() == []
    live.revl("boot", "db")
    assert live.events() == CYCLE


def test_expanded_values_and_env_files_count_and_other_variables_do_not(live):
    live.revl("boot", env={"UNRELATED": "2"})
    assert live.events() == []
    live.write("A=2", "vars").revl("boot")
    assert live.take_events() == ["stop other", "start other"]
    live.revl("boot", env={"LEVEL": "2"})
    assert live.events() == []
    assert live.json("status")["components"]["db"]["stale"]


def test_a_removed_component_goes_and_a_new_one_comes(live):
    live.edit("[component.other]", "[component.renamed]")
    live.edit("serve other", "serve renamed")
    live.revl("boot")
    assert live.events() == ["stop other", "start renamed"]


def test_a_rollback_takes_only_what_that_boot_brought_up(live):
    new = "[component.new]\nup = 'true'\ndown = 'note down new'\n"
    live.write(STACK + new + "[component.bad]\nneeds = 'new'\nup = 'false'").revl("boot", code=1)
    assert live.events() == ["down new"]
    assert live.status().state == "up"


def test_teardown_of_one_name(live):
    assert actions(live.json("teardown", "db", "--dry-run")) == ["down api", "down db"]
    assert "did you mean 'db'" in live.revl("teardown", "dbb", code=2).stderr
    live.revl("teardown", "db")
    assert live.events() == ["stop api", "down db"]
    states = {name: item["state"] for name, item in live.json("status")["components"].items()}
    assert states == {"base": "up", "db": "down", "api": "down", "other": "up"}


def test_restart(live):
    live.revl("restart", "api")
    assert live.take_events() == ["stop api", "start api"]
    (live.folder / "revl.toml").unlink()
    live.revl("restart", "db")
    assert live.events() == CYCLE


def test_a_later_component_whose_down_conflicts_is_taken_along(box):
    text = "[component.{0}]\nup = 'true'\ndown = 'note down {0}'\nwrites = '{1}'\n"
    reader = "[component.reader]\nup = 'true'\nreads = 'conf'\n"
    box.write(
        text.format("a", "conf") + reader + text.format("b", "conf/b") + text.format("c", "x")
    )
    box.revl("boot")
    assert box.json("teardown", "a")["undone"] == ["b", "a"]


def test_teardown_all_goes_on_past_a_damaged_stack(box):
    box.write("[component.a]\nup = 'true'\ndown = 'note down $REVL_NAME'")
    for name in ("", "one", "two"):
        box.revl("boot", "--name", name)
    assert [stack["state"] for stack in box.json("status", "--all")["stacks"]] == ["up"] * 3
    with open(box.location.journal, "r+b") as journal:
        journal.write(b"rubbish")
    assert "is damaged" in box.revl("teardown", "--all", code=1).stderr
    assert box.events() == ["down one", "down two"]


def test_a_failed_change_degrades_the_stack_until_a_boot_succeeds(live):
    live.edit("note up db", "false")
    assert "now down until a boot succeeds: db, api" in live.revl("boot", code=1).stderr
    assert "db: it was taken down by a change" in live.revl("status", code=1).stdout
    live.write(STACK).revl("boot")
    assert live.status().state == "up"


def test_a_shell_that_has_the_stacks_variables_sees_no_change(box):
    box.write("LEVEL=1", "vars").write("""
        env_file = "vars"
        env = { PATH = "${PATH}:bin" }
        [component.a]
        up = 'note "up $LEVEL"'
        down = "note down"
    """)
    again = 'eval "$(revl env)" && revl boot && revl run -- revl boot'
    box.revl("-c", f"revl boot && {again} && {again}", program=["sh"])
    box.revl("boot")
    assert box.take_events() == ["up 1"]
    edit = 'eval "$(revl env)" && echo LEVEL=2 > vars && revl boot'
    assert "a: LEVEL changed" in box.revl("-c", edit, program=["sh"]).stderr
    assert box.events() == ["down", "up 2"]


def test_what_was_left_unfinished_goes_down_after_what_came_later(box):
    box.write("""
        [component.a]
        up = "false"
        down = "note a"
        idempotent = true
        [component.b]
        up = "true"
        down = "note b"
    """).revl("boot", "a", "--no-rollback", code=1)
    steps = '{"step": [{"up": "note emitted"}]}'
    assert "a is half done" in box.revl("emit", "-", input=steps, code=1).stderr
    box.revl("boot", "b")
    box.revl("teardown")
    assert box.events() == ["b", "a"]
