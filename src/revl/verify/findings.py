"""What verify reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from revl.protocol import Failure, Leftover

Kind = Literal[
    "missing-need",
    "undeclared-conflict",
    "order-dependent",
    "not-idempotent",
    "residue",
    "undeclared-input",
    "unused-need",
]


class Edit(NamedTuple):
    """A line of TOML, which replaces any that has the same key."""

    component: str
    step: int | None  # None for the component's own table
    line: str
    replaces: str | None = None  # a capability to take out of `commutes`


class Finding(NamedTuple):
    kind: Kind
    involves: Sequence[str]
    summary: str
    evidence: Sequence[str]
    fix: Sequence[Edit]

    @property
    def is_advice(self) -> bool:
        return self.kind == "unused-need"


def last_words(log: Sequence[str]) -> list[str]:
    """The end of a command's output, as lines of evidence."""
    return [f"  | {line}" for line in log[-3:]]


def at_most(count: int, lines: list[str]) -> list[str]:
    return [*lines[:count], f"and {len(lines) - count} more"] if len(lines) > count else lines


@dataclass
class Findings:
    seed: int
    findings: list[Finding] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # checks that were not made, and why
    boots: int = 0
    error: str = ""  # why it could not go on, or cannot call the manifest clean
    failure: Failure | None = None  # of the boot that the error is about
    left: list[Leftover] = field(default_factory=list)

    @property
    def has_faults(self) -> bool:
        return any(not finding.is_advice for finding in self.findings)

    @property
    def has_blamed_a_pair(self) -> bool:
        return any(len(finding.involves) > 1 for finding in self.findings)
