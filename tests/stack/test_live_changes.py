"""Changing a live stack: the least that makes it match the manifest, and no `down` unasked."""

import signal

import pytest
from sandbox import until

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


# Data that a `down` would destroy, a step that can run again in place, and services above both.
APP = """
[component.data]
up = 'note up data'
down = 'note down data'
[component.migrate]
needs = "data"
up = 'note migrate; [ ! -e "$SANDBOX/broken" ]'
idempotent = true
[component.api]
needs = "migrate"
run = 'serve api'
ready = { log = "serving", timeout = "30s" }
[component.web]
needs = "api"
run = 'serve web'
ready = { log = "serving" }
"""
EXTRA = "[component.extra]\nneeds = 'data'\nup = 'note up extra'\ndown = 'note down extra'\n"


@pytest.fixture
def app(box):
    box.write(APP).revl("boot")
    box.take_events()
    return box


def actions(document):
    return [f"{action['action']} {action['name']}" for action in document["actions"]]


def change(box, foreseen, **options):
    """Boot, after a dry run that must foresee this and run nothing. Returns the events."""
    assert actions(box.json("boot", "--dry-run", **options)) == foreseen
    assert box.events() == []
    box.revl("boot", "--yes", **options)
    return box.take_events()


def stale(box):
    document = box.json("status")
    names = [name for name, item in document["components"].items() if item["stale"]]
    assert document["stale"] == bool(names)
    return names


def follow_advice(box, text, **options):
    """Run the command that the line on what is stale names."""
    line = next(line for line in text.splitlines() if line.startswith("Stale:"))
    box.revl("-c", line.split("Run `")[1].split("`")[0], program=["sh"], **options)


def test_a_change_takes_along_what_needs_it_and_a_dry_run_shows_that_first(live):
    live.edit("'note up db'", "'note up db;'")
    assert actions(live.json("boot", "--dry-run")) == ["down api", "down db", "redo db", "up api"]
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
    assert "stay down until a boot succeeds: db, api" in live.revl("boot", "--yes", code=1).stderr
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
    edit = 'eval "$(revl env)" && echo LEVEL=2 > vars && revl boot --yes'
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


def test_settings_that_only_steer_revl_are_recorded(app):
    app.edit('"30s"', '"31s"')
    app.edit("note down data", "note new down")
    assert actions(app.json("boot", "--dry-run")) == ["record data", "record api"]
    assert "Recorded the new settings of data, api" in app.revl("boot").stderr
    assert app.events() == stale(app) == []
    app.revl("teardown")
    assert app.events() == ["stop web", "stop api", "new down"]


def test_a_new_run_restarts_that_service_alone(app):
    app.edit("serve api", "serve api2")
    assert change(app, ["restart api"]) == ["stop api", "start api2"]


def test_a_new_top_level_variable_refreshes_and_undoes_nothing(app):
    app.write("env = { NEW = '1' }" + APP)
    events = change(app, ["stale data", "refresh migrate", "restart api", "restart web"])
    assert events == ["migrate", "stop api", "start api", "stop web", "start web"]


def test_a_refresh_stops_at_a_service_whose_steps_did_not_run(app):
    app.edit("idempotent = true", "idempotent = true\nenv = { NEW = '1' }")
    assert change(app, ["refresh migrate", "restart api"]) == ["migrate", "stop api", "start api"]


def test_a_redo_without_a_down_takes_nothing_down(app):
    app.edit("note migrate;", "note migrate2;")
    assert change(app, ["redo migrate", "restart api"]) == ["migrate2", "stop api", "start api"]


def test_a_new_need_refreshes_and_orders_the_teardown(app):
    app.write(APP.replace('needs = "api"', 'needs = ["api", "extra"]') + EXTRA)
    assert change(app, ["up extra", "restart web"]) == ["up extra", "stop web", "start web"]
    app.revl("teardown")
    assert app.events() == ["stop web", "down extra", "stop api", "down data"]


def step_list(*names):
    text = "[component.user]\nneeds = 'list'\nrun = 'serve user'\nready = { log = 'serving' }\n"
    step = "[[component.list.step]]\nup = 'note up {0}'\ndown = 'note down {0}'\n"
    return text + "".join(map(step.format, names))


def test_an_inserted_step_runs_alone_and_an_edited_one_takes_the_later_ones(box):
    box.write(step_list("a", "c")).revl("boot")
    box.take_events()
    assert change(box.write(step_list("a", "b", "c")), ["up list"]) == ["up b"]
    box.write(step_list("a", "B", "c"))
    events = change(box, ["down user", "down list", "redo list", "up user"])
    assert events[0] == "stop user" and sorted(events[1:3]) == ["down b", "down c"]
    assert events[3:] == ["up B", "up c", "start user"]


def test_a_step_that_fails_in_place_stays_owed_and_what_needs_it_keeps_running(app):
    pids = app.pid("api"), app.pid("web")
    app.touch("broken")
    app.edit("note migrate;", "note migrate2;")
    assert "run `revl boot` to try migrate again" in app.revl("boot", code=1).stderr
    assert app.take_events() == ["migrate2"]
    assert (app.pid("api"), app.pid("web")) == pids
    assert "`revl boot`" in app.revl("status", code=1).stdout
    (app.base / "broken").unlink()
    assert change(app, ["up migrate", "restart api"]) == ["migrate2", "stop api", "start api"]
    assert app.status().state == "up"


def test_a_changed_output_takes_down_what_used_the_old_one(box):
    box.write("""
        [component.source]
        up = 'echo WHERE=one >> "$REVL_OUTPUT"'
        outputs = ["WHERE"]
        [component.user]
        needs = "source"
        up = 'note up $WHERE'
        down = 'note down $WHERE'
    """).revl("boot")
    box.edit("echo WHERE=one", "echo  WHERE=one")
    box.revl("boot", "--yes")
    assert box.take_events() == ["up one"]
    box.edit("WHERE=one", "WHERE=two")
    assert "source: \n" not in box.revl("boot", "--yes").stderr
    assert box.events() == ["down one", "up two"]
    assert stale(box) == []


def test_an_output_that_changes_without_an_edit_runs_no_down(box):
    box.write("""
        [component.source]
        env = { VALUE = "${VALUE:-one}" }
        up = 'echo WHERE=$VALUE >> "$REVL_OUTPUT"'
        outputs = ["WHERE"]
        idempotent = true
        [component.user]
        needs = "source"
        up = 'note up $WHERE'
        down = 'note down $WHERE'
    """).revl("boot")
    assert box.json("boot", env={"VALUE": "two"})["stale"] == ["user"]
    box.revl("teardown")
    assert box.events() == ["up one", "down one"]


@pytest.mark.parametrize("run", ["", "run = 'sleep 1000'"], ids=["task", "service"])
def test_a_kept_step_is_stale_until_the_command_that_is_named_has_run(box, run):
    box.write(f"""
        [component.db]
        env = {{ LEVEL = "${{LEVEL:-1}}" }}
        up = 'note up $LEVEL'
        down = 'note down $LEVEL'
        {run}
    """).revl("boot")
    level = {"LEVEL": "2"}
    booted = box.revl("boot", "--json", env=level)
    assert '"stale": ["db"]' in booted.stdout and "Stale: db (LEVEL changed" in booted.stderr
    assert box.take_events() == ["up 1"] and stale(box) == ["db"]
    follow_advice(box, box.revl("status").stdout, env=level)
    assert box.events() == ["down 1", "up 2"] and stale(box) == []


def test_an_edited_component_is_stale_until_a_boot_reaches_it(live):
    live.write("A=2", "vars")
    assert stale(live) == ["other"]
    assert "Stale: other (edited since the boot)" in live.revl("boot", "api").stderr
    follow_advice(live, live.revl("status").stdout)
    assert live.events() == ["stop other", "start other"] and stale(live) == []


def test_another_path_runs_no_down(box):
    box.write('env = { PATH = "${PATH}:bin" }' + APP).revl("boot")
    box.take_events()
    venv = {"PATH": f"{box.base}/venv/bin:{box.env['PATH']}"}
    box.revl("run", "--", "true", env=venv)
    assert box.events() == []
    foreseen = ["stale data", "refresh migrate", "restart api", "restart web"]
    assert "down data" not in change(box, foreseen, env=venv)


def test_an_emptied_manifest_is_refused(app):
    app.write("")
    for flags in ([], ["--dry-run"], ["--foreground"]):
        assert "`revl teardown`" in app.revl("boot", *flags, code=2).stderr
    assert app.events() == [] and app.status().state == "up"


def test_a_teardown_of_a_wrong_name_leaves_a_boot_alone(box):
    box.write("[component.a]\nup = 'note up; await go'\ndown = 'note down'")
    boot = box.start("boot")
    box.await_event("up")
    box.revl("teardown", "nosuch", code=2)
    box.touch("go")
    box.finish(boot)
    assert box.events() == ["up"]


def test_a_foreground_boot_takes_down_only_what_it_brought_up(app):
    client = app.write(APP + EXTRA).start("boot", "--foreground")
    assert any("1 component up" in line for line in client.stderr)
    client.send_signal(signal.SIGINT)
    assert "stay up" in app.finish(client).stderr
    assert app.events() == ["up extra", "down extra"]
    assert app.status().state == "up"


def test_a_run_applies_the_edits_that_need_no_down_and_refuses_the_others(app):
    app.write(APP.replace("note migrate;", "note edited;") + EXTRA)
    app.revl("run", "-q", "--", "note", "command")
    events = app.take_events()
    assert events.index("edited") < events.index("start api") < events.index("command")
    assert events[-1] == "down extra" and "down data" not in events
    assert app.status().state == "up" and stale(app) == []
    app.touch("broken")
    app.edit("note edited;", "note bad;")
    assert "migrate failed" in app.revl("run", "-q", "--", "note", "command", code=1).stderr
    app.edit("note up data", "note up edited")
    refusal = app.revl("run", "-q", "--", "note", "command", code=1, env={"REVL_YES": "1"}).stderr
    assert "note down data" in refusal and "revl boot" in refusal
    assert "command" not in app.events() and "down data" not in app.events()


def test_a_runs_own_variables_do_not_reach_what_a_boot_brought_up(live):
    live.revl("run", "--", "true", env={"LEVEL": "2", "A": "2"})
    assert live.events() == []


def test_a_boot_keeps_what_a_run_brought_up(box):
    run = box.write(APP).start("run", "--", "sh", "-c", "note command; await go")
    box.await_event("command")
    box.revl("boot", "data")
    box.take_events()
    box.touch("go")
    box.finish(run)
    assert box.events() == ["stop web", "stop api"]
    assert list(box.status().records.components) == ["data"]


def test_a_foreground_boot_leaves_its_teardown_to_a_run_that_is_still_live(box):
    client = box.write(APP).start("boot", "--foreground")
    assert any("components up" in line for line in client.stderr)
    run = box.start("run", "--", "sh", "-c", "note command; await go; note done")
    box.await_event("command")
    box.take_events()
    client.send_signal(signal.SIGINT)
    assert "takes it down when it ends" in box.finish(client).stderr
    box.touch("go")
    box.finish(run)
    assert box.events() == ["done", "stop web", "stop api", "down data"]
    until(lambda: not box.processes())


def test_a_dry_run_fails_where_the_boot_would_be_refused(box):
    box.write("[component.a]\nup = 'await never'\ndown = 'true'\ntimeout = 0.1")
    box.revl("boot", code=1)
    assert actions(box.json("boot", "--dry-run", code=1))[-1] == "refuse a"
    box.revl("boot", code=1)
    assert actions(box.json("teardown", "--dry-run", code=1)) == ["left a"]
    box.revl("teardown", code=1)


DATA = "[[component.db.step]]\nup = 'true'\ndown = 'note data destroyed'\n"


@pytest.mark.parametrize(
    ("up", "then"), [("true;", ""), ("false", "[[component.db.step]]\nup = ':'\n")]
)
def test_removing_or_mending_an_inserted_step_spares_what_was_up_before_it(box, up, then):
    inserted = f"[[component.db.step]]\nup = '{up}'\ndown = 'note undo'\nidempotent = true\n"
    box.write(DATA).revl("boot")
    box.write(inserted + DATA).revl("boot", "--no-rollback", code=int(up == "false"))
    box.write(then + DATA).revl("boot", "--yes")
    assert box.events() == ["undo"]


def test_a_boot_that_a_step_in_doubt_will_stop_changes_nothing(box):
    slow = "[[component.db.step]]\nup = 'sleep 99'\ndown = 'true'\ntimeout = 0.1\n"
    box.write(DATA).revl("boot")
    told = box.write(slow + DATA).revl("boot", code=1).stderr
    assert "revl boot --forget" in told and "undone:" not in told
    edited = DATA.replace("'true'", "'note up'")
    assert "nothing was changed" in box.write(slow + edited).revl("boot", code=1).stderr
    box.write(DATA).revl("boot", "--forget")
    assert box.events() == []
