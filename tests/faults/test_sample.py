"""A quick sample of the fault trials. `trials.py` runs a thousand."""

import pytest
from trials import BOTH, CLIENT, CONTAINER, EVERYTHING, SUPERVISOR, trial


@pytest.mark.parametrize(
    ("action", "point", "victim", "recovery"),
    [
        ("boot", 1, SUPERVISOR, "teardown"),
        ("boot", 2, EVERYTHING, "teardown"),
        ("boot", 3, SUPERVISOR, "boot"),
        ("boot", 4, SUPERVISOR, "teardown"),
        ("boot", 13, SUPERVISOR, "boot"),
        ("boot", 20, EVERYTHING, "boot"),
        ("boot", 27, SUPERVISOR, "teardown"),
        ("teardown", 2, SUPERVISOR, "teardown"),
        ("teardown", 7, EVERYTHING, "teardown"),
        ("teardown", 12, SUPERVISOR, "boot"),
        ("teardown", 21, SUPERVISOR, "teardown"),
        ("redo", 10, SUPERVISOR, "boot"),
        ("insert", 4, SUPERVISOR, "boot"),
        ("refresh", 4, EVERYTHING, "boot"),
    ],
)
def test_a_kill_at_a_write_or_a_spawn(box, action, point, victim, recovery):
    assert trial(box, point, point, action, victim, recovery).victim == victim


@pytest.mark.parametrize(
    ("seed", "victim"), list(enumerate([SUPERVISOR, CLIENT, BOTH, EVERYTHING]))
)
def test_a_kill_at_a_random_instant(box, seed, victim):
    assert "random" in trial(box, seed, point=0, victim=victim).instant


@pytest.mark.parametrize("recovery", ["boot", "teardown"])
def test_a_kill_of_a_containers_first_process(box, container, recovery):
    assert trial(box, 0, victim=CONTAINER, recovery=recovery).verdict == "clean"
