"""A quick sample of the fault trials. `trials.py` runs a thousand."""

import pytest
from trials import trial


@pytest.mark.parametrize(
    ("action", "point"),
    [("boot", n) for n in (1, 2, 3, 4, 13, 20, 27)] + [("teardown", n) for n in (2, 7, 12, 21)],
)
def test_the_supervisor_is_killed_at_a_write_or_a_spawn(box, action, point):
    struck, _ = trial(box, point, point, action)
    assert struck != "nothing"


@pytest.mark.parametrize("seed", range(5))
def test_a_kill_at_a_random_instant(box, seed):
    struck, _ = trial(box, seed, point=0)
    assert "random" in struck
