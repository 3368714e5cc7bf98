"""What a step owes after each way in which it can end."""

from enum import Enum, StrEnum, auto

from revl.manifest.model import Step, Variables


class Phase(StrEnum):
    """How far a step has come. One that has not started has no phase."""

    UP_RUNNING = "up-running"
    UP_DONE = "up-done"
    UP_FAILED = "up-failed"
    UP_CUT = "up-cut"
    DOWN_RUNNING = "down-running"
    DOWN_FAILED = "down-failed"
    DOWN_CUT = "down-cut"
    UNDONE = "undone"  # its outputs stay, for any `down` that is still owed above it


class Debt(Enum):
    NONE = auto()
    OWED = auto()
    IN_DOUBT = auto()


# The debt if the step is idempotent, and otherwise. A phase that is still "running" when it is
# looked up was cut off by the death of the supervisor.
_DEBTS = {
    Phase.UP_DONE: (Debt.OWED, Debt.OWED),
    Phase.UP_FAILED: (Debt.OWED, Debt.NONE),
    Phase.UP_CUT: (Debt.OWED, Debt.IN_DOUBT),
    Phase.UP_RUNNING: (Debt.OWED, Debt.IN_DOUBT),
    Phase.DOWN_FAILED: (Debt.OWED, Debt.OWED),
    Phase.DOWN_CUT: (Debt.OWED, Debt.IN_DOUBT),
    Phase.DOWN_RUNNING: (Debt.OWED, Debt.IN_DOUBT),
}


def missing_outputs(step: Step, outputs: Variables) -> list[str]:
    return [name for name in step.outputs if not outputs.get(name)]


def debt_of(step: Step, phase: Phase | None, outputs: Variables) -> Debt:
    if phase is None or phase is Phase.UNDONE or not step.down:
        return Debt.NONE
    if missing_outputs(step, outputs):  # `rm -rf "$DATA/"` must never run with DATA unset
        return Debt.NONE if phase is Phase.UP_FAILED else Debt.IN_DOUBT
    return _DEBTS[phase][not step.idempotent]


def why_in_doubt(step: Step, phase: Phase, outputs: Variables) -> str:
    if missing := missing_outputs(step, outputs):
        return f"`up` did not give {', '.join(missing)}, so `down` cannot run; only --forget helps"
    command = "up" if phase in (Phase.UP_CUT, Phase.UP_RUNNING) else "down"
    return f"`{command}` was cut off, and the step is not idempotent"
