"""Lists of steps, in a component and through `revl emit`."""

import json

import pytest


def step(name, up="true", header="step", **keys):
    keys = {"down": f"note down {name}", "idempotent": True, "writes": name} | keys
    lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items() if value is not None]
    return "\n".join([f"[[{header}]]", f"name = '{name}'", f"up = '{up}'", *lines, ""])


def in_component(name, up="true", **keys):
    return step(name, up, "component.list.step", **keys)


MEETING = [("a", "await b; echo from a"), ("b", "echo from b; touch $SANDBOX/b")]


def test_steps_overlap_yet_their_output_and_undo_follow_the_list(box):
    box.write("".join(in_component(*pair) for pair in MEETING)).revl("run", "true")
    assert box.revl("logs", "list").stdout == "from a\nfrom b\n"
    assert box.events() == ["down b", "down a"]


def test_plan_shows_each_lists_groups_and_why_each_step_waits(box):
    box.write(
        in_component("a")
        + in_component("b")
        + in_component("conflict", writes="a/x")
        + in_component("lasting", down=None)
        + in_component("giver", outputs="O")
        + in_component("taker")
        + in_component("undeclared", writes=None)
        + in_component("last")
    )
    groups = box.json("plan")["components"]["list"]["step_groups"]
    assert groups == [[0, 1], [2], [3], [4], [5], [6], [7]]
    shown = " ".join(box.revl("plan").stdout.split())
    for reason in (
        "2. [conflict] after [a]: writes a/x conflicts with writes a",
        "3. [lasting] after [a], [b], [conflict]: cannot be taken back: it makes a change",
        "5. [taker] after [giver]: which has outputs",
        "6. [undeclared] after [giver], [taker]: it does not say what it reads or writes",
        "7. [last] after [undeclared]: which does not say what it reads or writes",
    ):
        assert reason in shown


def test_a_later_step_sees_an_earlier_ones_outputs(box):
    giver = in_component("giver", "sleep 0.1; echo O=given >> $REVL_OUTPUT", outputs="O")
    box.write(giver + in_component("taker", "note $O")).revl("boot")
    assert box.events() == ["given"]


def test_after_a_failure_earlier_steps_still_run_and_the_first_in_the_list_is_reported(box):
    steps = (
        step("a", "await failed; sleep 0.2; echo a")
        + step("first-bad", "echo first; exit 1", writes="a")
        + step("second-bad", "echo second; touch $SANDBOX/failed; exit 2")
        + step("never", "note never", writes="second-bad")
    )
    done = box.write(steps, "steps.toml").revl("emit", "steps.toml", code=1)
    assert done.stdout == "a\nfirst\n"
    assert "error: emit-1[first-bad] failed" in done.stderr and "second" not in done.stderr
    assert box.events() == ["down second-bad", "down first-bad", "down a"]
    box.assert_nothing_left()


def test_a_failed_down_holds_back_the_earlier_steps(box):
    box.write(in_component("a") + in_component("b", down="false") + in_component("c"))
    assert "held back  list[a]" in box.revl("run", "true", code=1).stderr
    assert box.events() == ["down c"]


def test_an_emit_joins_the_stack_and_boot_neither_repeats_nor_removes_it(box):
    box.write(
        "[component.db]\nup = 'echo URL=u >> $REVL_OUTPUT'\ndown = 'note db'\noutputs = 'URL'"
    )
    box.write("".join(step(*pair) for pair in MEETING), "steps.toml").revl("boot")
    assert box.revl("emit", "steps.toml").stdout == "from a\nfrom b\n"
    piped = json.dumps({"step": [{"up": "echo $URL", "down": "note piped $URL"}]})
    assert box.revl("emit", "-", input=piped).stdout == "u\n"
    box.revl("boot")
    assert list(box.json("status")["components"]) == ["db", "emit-1", "emit-2"]
    box.revl("teardown", "db")
    assert box.events() == ["piped u", "down b", "down a", "db"]


def test_teardown_undoes_an_emit_after_a_kill(box):
    box.write(step("a") + step("b", "note running; sleep 1000", writes="a"), "steps.toml")
    client = box.start("emit", "steps.toml")
    box.await_event("running")
    box.kill_supervisor()
    box.finish(client, 1)
    box.revl("teardown")
    assert box.events() == ["running", "down b", "down a"]
    box.assert_nothing_left()


def test_keep_going_runs_every_step_without_the_rule_for_bets_and_undoes_nothing(box):
    steps = step("bad", "echo bad; false", idempotent=False)
    steps += "".join(step(*pair, idempotent=False) for pair in MEETING)
    box.write(steps, "steps.toml")
    assert "3 steps, depth 3" in box.revl("emit", "steps.toml", "--dry-run").stdout
    assert box.revl("emit", "steps.toml", "--keep-going", code=1).stdout == "bad\nfrom a\nfrom b\n"
    assert box.events() == []
    box.revl("teardown")
    assert box.events() == ["down b", "down a"]


def test_large_output_arrives_whole_and_in_order(box):
    steps = step("a", "await b; seq 200000") + step("b", "seq 300000; touch $SANDBOX/b")
    lines = box.write(steps, "steps.toml").revl("emit", "steps.toml").stdout.split()
    assert lines == [str(n) for size in (200000, 300000) for n in range(1, size + 1)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"step": [{"up": "note ran"}, {"upp": "x"}]}', "step[1].upp: unknown key; did you mean"),
        ('{"step": [', "standard input:1: not valid JSON"),
        ('{"step": [{"up": "note \\ud800"}]}', "step[0].up"),
        ("", "there are no steps"),
    ],
)
def test_a_bad_step_file_exits_2_with_nothing_run(box, text, cause):
    assert cause in box.revl("emit", "-", input=text, code=2).stderr
    assert box.events() == []
