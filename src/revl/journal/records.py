"""What the journal holds."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from revl.journal.debts import Debt, Phase, debt_of, missing_outputs
from revl.manifest.model import Component, Settings, Variables


class State(StrEnum):
    STARTING = "starting"
    UP = "up"
    RESTARTING = "restarting"
    CRASHED = "crashed"  # a service that was up, and stays dead
    FAILED = "failed"  # it never came up, and was not rolled back
    STOPPING = "stopping"
    LEFT = "left"  # a teardown could not finish it, or something that needs it


# Its steps are all done, so only its process may be missing.
ACTIVATED = (State.UP, State.RESTARTING, State.CRASHED)


class Caller(NamedTuple):
    """What commands inherit from whoever asked for them."""

    variables: Variables
    umask: int
    open_files: int


class Context(NamedTuple):
    """All that the components of one boot share, recorded once."""

    settings: Settings
    caller: Caller
    fixed: Variables  # ports and REVL_STACK


@dataclass(slots=True)
class Entry:
    """A component that has started, and is not yet undone."""

    number: int  # the serial of its first mark, so a later start has a higher one
    component: Component
    context: int
    is_emitted: bool = False
    state: State = State.STARTING
    is_kept: bool = False  # by a `revl boot`, so the end of a `revl run` leaves it up
    completed: int | None = None  # its place in the order of completion
    since: float = 0.0
    pid: int | None = None
    pid_started: int | None = None
    restarts: int = 0
    note: str = ""
    phases: dict[int, Phase] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)

    def debt(self, position: int) -> Debt:
        return debt_of(self.component.steps[position], self.phases.get(position), self.outputs)

    def has_outputs(self, position: int) -> bool:
        return not missing_outputs(self.component.steps[position], self.outputs)

    def has_failed_to_undo(self, position: int) -> bool:
        is_stuck = self.phases.get(position) in (Phase.DOWN_FAILED, Phase.DOWN_CUT)
        return is_stuck or self.debt(position) is Debt.IN_DOUBT


@dataclass
class Facts:
    """What is true of the stack as a whole."""

    token: int = 0  # the random part of its marks
    salt: str = ""  # makes the names of its files in a shared folder unguessable
    host: str = ""
    is_supervised: bool = False  # still true with no supervisor means that one died
    is_changing: bool = False
    context: int = 0  # of the latest boot
    emits: int = 0
    ports: dict[str, int] = field(default_factory=dict)
    declared: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)  # taken down by a change that then failed


@dataclass
class Records:
    facts: Facts = field(default_factory=Facts)
    contexts: dict[int, Context] = field(default_factory=dict)
    entries: dict[str, Entry] = field(default_factory=dict)  # in the order of their numbers

    def is_orphaned(self, host: str) -> bool:
        """Given that no supervisor is alive."""
        return self.facts.is_supervised or (bool(self.entries) and self.facts.host != host)

    def outputs(self) -> dict[str, str]:
        activated = (entry for entry in self.entries.values() if entry.state in ACTIVATED)
        return {name: value for entry in activated for name, value in entry.outputs.items()}
