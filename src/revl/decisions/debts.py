"""What a step owes after each way in which it can end, and what a teardown does about that."""

from enum import Enum, StrEnum, auto
from typing import NamedTuple

from revl.manifest.model import Step
from revl.state.journal.records import ComponentRecord, Phase, State, StepRecord

DOWN_PHASES = (Phase.DOWN_RUNNING, Phase.DOWN_FAILED, Phase.DOWN_CUT)


class Debt(Enum):
    NONE = auto()
    OWED = auto()
    IN_DOUBT = auto()


class Fate(StrEnum):
    """What a teardown does with a step."""

    NOTHING = "nothing"
    DOWN = "down"
    FORGET = "forget"
    IN_DOUBT = "in doubt"
    HELD_BACK = "held back"


class Policy(NamedTuple):
    """The options of a teardown."""

    parallel: bool = False
    force: bool = False
    forget: bool = False


# The debt if the step is idempotent, and otherwise. Nobody knows yet how a command that is still
# running will end, so it counts as cut off.
_DEBTS = {
    Phase.UP_DONE: (Debt.OWED, Debt.OWED),
    Phase.UP_FAILED: (Debt.OWED, Debt.NONE),
    Phase.UP_CUT: (Debt.OWED, Debt.IN_DOUBT),
    Phase.UP_RUNNING: (Debt.OWED, Debt.IN_DOUBT),
    Phase.DOWN_FAILED: (Debt.OWED, Debt.OWED),
    Phase.DOWN_CUT: (Debt.OWED, Debt.IN_DOUBT),
    Phase.DOWN_RUNNING: (Debt.OWED, Debt.IN_DOUBT),
}
# The phase after exit 0, after any other exit, and when it was cut off or nobody saw its exit.
_ENDINGS = {
    Phase.UP_RUNNING: (Phase.UP_DONE, Phase.UP_FAILED, Phase.UP_CUT),
    Phase.DOWN_RUNNING: (Phase.UNDONE, Phase.DOWN_FAILED, Phase.DOWN_CUT),
}


def phase_after(running: Phase, status: int | None) -> Phase:
    return _ENDINGS[running][2 if status is None else bool(status)]


def missing_outputs(step: Step, record: StepRecord) -> list[str]:
    return [name for name in step.outputs if name not in record.outputs]


def debt_of(step: Step, record: StepRecord | None) -> Debt:
    if record is None or record.phase is Phase.UNDONE or record.is_skipped or not step.down:
        return Debt.NONE
    if missing_outputs(step, record):  # `rm -rf "$DATA/"` must never run with DATA unset
        return Debt.NONE if record.phase is Phase.UP_FAILED else Debt.IN_DOUBT
    return _DEBTS[record.phase][not step.idempotent]


def debts_of(component: ComponentRecord) -> dict[int, Debt]:
    """By position, for the steps that have one."""
    steps = component.declaration.steps
    debts = ((n, debt_of(steps[n], component.steps[n])) for n in sorted(component.steps))
    return {position: debt for position, debt in debts if debt is not Debt.NONE}


def can_run_in_place(step: Step, done: StepRecord) -> bool:
    """Whether its `up` may run again with no `down` first."""
    return step.idempotent or debt_of(step, done) is Debt.NONE


def is_stuck(step: Step, record: StepRecord) -> bool:
    """Whether its `down` has failed, or is in doubt."""
    return record.phase in DOWN_PHASES or debt_of(step, record) is Debt.IN_DOUBT


def fate_of(step: Step, record: StepRecord, is_held_back: bool, policy: Policy) -> Fate:
    """A step is held back while something above it could not be undone."""
    debt = debt_of(step, record)
    if debt is Debt.NONE:
        return Fate.NOTHING
    if policy.forget and is_stuck(step, record):
        return Fate.FORGET
    if debt is Debt.IN_DOUBT and (not policy.force or missing_outputs(step, record)):
        return Fate.IN_DOUBT
    return Fate.HELD_BACK if is_held_back and not policy.force else Fate.DOWN


def why_in_doubt(step: Step, record: StepRecord) -> str:
    if missing := missing_outputs(step, record):
        return f"`up` did not give {', '.join(missing)}, so `down` cannot run; use --forget"
    command = "down" if record.phase in DOWN_PHASES else "up"
    return f"`{command}` was cut off, and the step is not idempotent"


def stuck_debts(record: ComponentRecord) -> set[Debt]:
    """The kinds of debt that a component has been left with by a failure or an interruption."""
    steps = record.declaration.steps
    return {debt for n, debt in debts_of(record).items() if is_stuck(steps[n], record.steps[n])}


def is_unsettled(record: ComponentRecord) -> bool:
    """A teardown could not finish it, or one of its `down`s is stuck."""
    return record.state is State.LEFT or bool(stuck_debts(record))
