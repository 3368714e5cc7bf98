import pytest

from revl.decisions.backoff import Backoff
from revl.decisions.debts import Debt, debt_of
from revl.manifest.model import Step
from revl.state.journal.records import Phase, StepRecord

NONE, OWED, DOUBT = Debt.NONE, Debt.OWED, Debt.IN_DOUBT
# If idempotent, otherwise, and either way with an output missing.
TABLE = {
    None: (NONE, NONE, NONE),
    Phase.UP_DONE: (OWED, OWED, DOUBT),
    Phase.UP_FAILED: (OWED, NONE, NONE),
    Phase.UP_CUT: (OWED, DOUBT, DOUBT),
    Phase.UP_RUNNING: (OWED, DOUBT, DOUBT),
    Phase.DOWN_FAILED: (OWED, OWED, DOUBT),
    Phase.DOWN_CUT: (OWED, DOUBT, DOUBT),
    Phase.DOWN_RUNNING: (OWED, DOUBT, DOUBT),
    Phase.UNDONE: (NONE, NONE, NONE),
}


def record(phase, outputs):
    return phase and StepRecord(0, phase, None, "/", outputs)


@pytest.mark.parametrize("phase", [None, *Phase])
def test_each_cell(phase):
    if_idempotent, otherwise, without_output = TABLE[phase]
    for idempotent, expected in ((True, if_idempotent), (False, otherwise)):
        step = Step("up", "down", idempotent, outputs=("DIR",))
        assert debt_of(step, record(phase, {"DIR": "/x"})) is expected
        assert debt_of(step, record(phase, {})) is without_output
        assert debt_of(step._replace(down=None), record(phase, {})) is NONE


def test_always_doubles_its_delay_up_to_ten_seconds_and_never_gives_up():
    backoff = Backoff()
    delays = [backoff.delay_after("always", True, 0) for _ in range(5000)]
    assert delays[:9] == pytest.approx([0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 10, 10])
    assert delays[-1] == 10
    assert backoff.delay_after("always", False, 60) == 0.1


def test_restarts_of_a_first_start_end_ten_seconds_after_its_first_failure():
    backoff = Backoff()
    assert [backoff.is_first_start_over(now) for now in (60, 69, 70)] == [False, False, True]


def test_on_failure_gives_up_at_the_fifth_crash_without_a_minute_of_health():
    backoff = Backoff()
    delays = [
        backoff.delay_after("on-failure", False, healthy)
        for healthy in (0, 0, 0, 0, 60, 59, 59, 59, 59)
    ]
    assert delays == [0.1, 0.2, 0.4, 0.8, 0.1, 0.2, 0.4, 0.8, None]
    assert Backoff().delay_after("on-failure", True, 0) is None
    assert Backoff().delay_after("never", False, 0) is None
