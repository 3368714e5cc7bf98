"""Who is taken for a loop, on a clock of numbers."""

import random

import pytest

from revl.decisions.self_triggers import Reaction, SelfTriggers


def starts_caused_by(writes_of_a_run, triggers):
    """A program's own writes, as (delay, path), until nothing more happens or a limit is met."""
    began = 100.0
    for starts in range(50):
        is_held = False
        for delay, path in writes_of_a_run(starts):
            if is_held and began + delay > triggers.quiet_at:
                break
            verdict = triggers.judge(began, began + delay, [path], [path] * (path == "same"))
            is_held = verdict is Reaction.WAIT
            if verdict is Reaction.FOLLOW:
                began += delay + 0.1
                break
        else:
            if not is_held or delay > 500:
                return starts
        began = triggers.quiet_at if is_held else began
    return None


@pytest.mark.parametrize("delay", [0.01, 1, 20])
@pytest.mark.parametrize("has_new_names", [False, True])
@pytest.mark.parametrize("is_periodic", [False, True])
def test_a_program_that_writes_after_each_start_is_stopped(delay, has_new_names, is_periodic):
    chance, period = random.Random(1), max(delay, 0.3)

    def writes(run):
        for number in range(int(600 / period) if is_periodic else 1):
            when = delay * chance.uniform(0.97, 1.03) + number * period
            yield when, f"{run}.{number}" if has_new_names else "same"

    assert starts_caused_by(writes, SelfTriggers()) in range(8, 11)


def test_another_file_still_counts_during_a_loop():
    triggers = SelfTriggers()
    verdicts = [triggers.judge(n * 10, n * 10 + 0.1, ["a"], ["a"]) for n in range(11)]
    assert verdicts[-1] is Reaction.IGNORE
    assert triggers.judge(100, 100.5, ["b"], ["b"]) is Reaction.FOLLOW
    assert triggers.judge(101, 101.1, ["a"], ["a"]) is Reaction.IGNORE
    assert triggers.judge(101, 110, ["a"], ["a"]) is Reaction.FOLLOW


@pytest.mark.parametrize("seed", range(5))
def test_no_save_of_an_editor_that_saves_at_each_pause_is_ignored(seed):
    chance, triggers = random.Random(seed), SelfTriggers()
    now, began, verdict = 0.0, 0.0, Reaction.FOLLOW
    for _ in range(2000):
        now += 1 + chance.expovariate(0.5)
        if verdict is Reaction.WAIT and now > triggers.quiet_at:
            began = triggers.quiet_at
        verdict = triggers.judge(began, now, ["a"], ["a"])
        assert verdict is not Reaction.IGNORE
        began = now + 0.1 if verdict is Reaction.FOLLOW else began
