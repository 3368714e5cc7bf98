"""`autostart`, `after` and `description`."""

STACK = """
[component.db]
run = "serve db"
ready = { log = "serving" }

[component.reset-db]
description = "Empties [red]every[/red] table"
autostart = false
needs = "db"
idempotent = true
up = "note reset $WORD; [ ! -e broken ]"

[component.debugger]
autostart = false
needs = "db"
run = "serve debugger"
ready = { log = "serving" }
"""


def test_a_boot_without_names_neither_starts_nor_changes_them(box):
    box.write(STACK)
    plan = box.json("plan")
    assert plan["groups"] == [["db"]] and plan["only_when_named"] == ["reset-db", "debugger"]
    box.revl("boot")
    assert box.take_events() == ["start db"]
    status = box.json("status")
    assert status["state"] == "up" and status["components"]["reset-db"]["state"] == "down"
    for command in ("status", "plan"):
        assert "Empties [red]every[/red] table" in box.revl(command).stdout
    box.revl("boot", "debugger")
    box.edit("serve debugger", "serve other")
    assert "revl boot debugger" in box.revl("boot").stderr
    assert box.take_events() == ["start debugger"]
    box.revl("boot", "debugger")
    assert box.take_events() == ["stop debugger", "start other"]


def test_a_task_runs_each_time_that_it_is_named_and_at_no_other(box):
    box.write(STACK)
    box.revl("boot", "reset-db")
    assert "note reset" in box.revl("boot", "reset-db", "--dry-run").stdout
    box.revl("boot", "reset-db")
    box.revl("run", "--only", "reset-db", "--", "true")
    box.revl("boot", "reset-db")
    assert box.take_events() == ["start db", *["reset"] * 4]
    box.write("env.WORD = 'x'\n" + STACK.replace("note reset", "note edited"))
    box.revl("boot")
    box.kill_supervisor()
    box.edit('run = "serve db"', 'up = "true"\ndown = "true"\nrun = "serve db"')
    box.revl("boot")
    box.edit('up = "true"', 'up = ":"')
    box.revl("boot", "--yes")
    assert set(box.take_events()) == {"stop db", "start db"}
    assert box.json("status")["stale"] is False


def test_being_needed_by_what_is_off_too_changes_nothing_for_a_task(box):
    seed = "[component.seed]\nautostart = false\nneeds = 'reset-db'\nup = 'note seed'\n"
    viewer = "[component.viewer]\nautostart = false\nneeds = 'seed'\nrun = 'sleep 99'\n"
    box.write(STACK + seed + viewer)
    for name in ("viewer", "reset-db", "reset-db", "seed"):
        box.revl("boot", name)
    assert box.take_events() == ["start db", "reset", "seed", "reset", "reset", "seed"]
    for old, new in (
        ('run = "serve db"', 'up = "true"\nrun = "serve db"'),
        ('up = "true"', 'up = ":"'),
        ("[component.db]", "env.WORD = 'x'\n[component.db]"),
    ):
        box.edit(old, new)
        box.revl("boot")
        assert set(box.take_events()) <= {"stop db", "start db"}
    box.revl("boot", "viewer")
    assert box.json("status")["components"]["viewer"]["state"] == "up"


def test_a_failure_says_which_need_is_stopped(box):
    box.write(STACK).revl("boot")
    box.revl("stop", "db")
    box.write("", "broken")
    assert "db is stopped" in box.revl("boot", "reset-db", code=1).stderr


def test_a_task_that_fails_leaves_the_stack_up(box):
    box.write(STACK).revl("boot", "reset-db")
    box.write("", "broken")
    box.revl("boot", "reset-db", code=1)
    assert box.json("status")["state"] == "up"
    (box.folder / "broken").unlink()
    box.revl("boot")
    assert box.events() == ["start db", "reset", "reset"]


def test_each_run_of_a_task_is_undone_once(box):
    box.write("[component.t]\nautostart = false\nup = 'note up'\ndown = 'note down'")
    for command in (["boot"], ["boot", "t"], ["boot", "t"], ["restart", "t"], ["teardown"]):
        box.revl(*command)
    assert box.events() == ["up", "down"] * 3


def test_turning_autostart_off_runs_nothing_and_a_need_still_starts_it(box):
    box.write("[component.t]\nidempotent = true\nup = 'note t'").revl("boot")
    box.edit("idempotent", "autostart = false\nidempotent")
    box.revl("boot")
    assert box.take_events() == ["t"] and not box.json("status")["stale"]
    box.revl("teardown")
    box.edit("[component.t]", "[component.all]\nneeds = 't'\n[component.t]")
    box.revl("boot")
    box.revl("boot", "t")
    assert box.events() == ["t"]


def test_verify_does_not_run_them(box):
    verdict = box.write(STACK).revl("verify", "--yes")
    assert "reset-db" in verdict.stdout and "reset" not in box.events()


def test_after_orders_a_boot_but_pulls_nothing_in_and_ties_nothing(box):
    box.write("""
        [component.late]
        after = "early"
        up = "note late"
        down = "note undo late"
        [component.early]
        up = "await go; note early"
        down = "note undo early"
        [component.other]
        up = "touch $SANDBOX/go"
    """)
    assert box.json("plan")["components"]["late"]["waits"][0]["cause"] == "after"
    assert "dashed" in box.revl("plan", "--format", "dot").stdout
    box.revl("run", "--only", "late", "--", "true")
    assert box.take_events() == ["late", "undo late"]
    box.revl("boot")
    box.revl("teardown", "early")
    assert box.take_events() == ["early", "late", "undo early"]
    box.edit("[component.early]", "[component.early]\nneeds = 'late'")
    assert "`after` closes a cycle" in box.revl("plan", code=2).stderr
