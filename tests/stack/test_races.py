import pytest
from sandbox import until

STACK = """
[component.task]
up = 'note up'
down = 'note down'
[component.service]
needs = "task"
run = 'serve service'
ready = { log = "serving" }
"""
LIFE = ["up", "start service", "stop service", "down"]


def test_simultaneous_boots_and_teardowns_do_each_thing_once(box):
    box.write(STACK)
    for command in ("boot", "teardown"):
        for client in [box.start(command) for _ in range(4)]:
            box.finish(client)
    assert box.events() == LIFE
    box.assert_nothing_left()


def test_a_boot_queues_behind_a_teardown(box):
    box.write(STACK.replace("note down", "note down; await go")).revl("boot")
    teardown = box.start("teardown")
    box.await_event("down")
    boot = box.start("boot")
    assert "waiting for the teardown" in boot.stderr.readline()
    assert box.json("status")["state"] == "changing"
    box.touch("go")
    box.finish(teardown)
    box.finish(boot)
    assert box.events() == LIFE + LIFE[:2]


def test_of_overlapping_runs_the_last_tears_down(box):
    box.write(STACK)
    first = box.start("run", "sh", "-c", "note first; await go")
    box.await_event("first")
    last = box.start("run", "sh", "-c", "note last; await end")
    box.await_event("last")
    box.touch("go")
    box.finish(first)
    assert box.status().state == "up"
    box.touch("end")
    box.finish(last)
    assert box.events() == [*LIFE[:2], "first", "last", *LIFE[2:]]


def test_a_run_that_fails_to_boot_still_does_the_teardown_that_was_left_to_it(box):
    box.write(STACK + "[component.bad]\nup = 'note trying; await fail; false'")
    first = box.start("run", "--only", "service", "sh", "-c", "note first; await go")
    box.await_event("first")
    last = box.start("run", "true")
    box.await_event("trying")
    box.touch("go")
    box.touch("fail")
    box.finish(first)
    box.finish(last, 1)
    until(lambda: not box.processes())
    box.assert_nothing_left()


def test_what_a_boot_brought_up_outlasts_a_run(box):
    box.write(STACK).revl("boot", "task")
    box.revl("run", "true")
    assert box.take_events() == LIFE[:3]
    box.revl("run", "revl", "boot")
    assert box.events() == ["start service"]


@pytest.mark.parametrize("key", ["up", "down"])
def test_a_change_asked_for_by_the_stacks_own_step_is_refused(box, key):
    keys = {"up": "true", "down": "true", key: "revl status; ! setsid revl teardown"}
    box.write("[component.a]\n" + "".join(f"{k} = '{v}'\n" for k, v in keys.items()))
    box.revl("run", "true")
    assert "would wait for itself" in box.revl("logs").stdout


def test_a_step_may_boot_another_stack(box):
    box.write(STACK, "inner.toml")
    box.write("[component.a]\nup = 'revl boot -f inner.toml'").revl("run", "true")
    assert box.events() == LIFE
    box.assert_nothing_left()
