"""Tells a component that changes its own watched files from a person who saves often.

Nothing says who wrote a file. But a program writes about as long after each of its starts as after
the last, and a person does not. So after a few such echoes the next start is put off until the
files are quiet, which a person's rhythm does not survive. If the echo still comes, it is ignored.
"""

from collections.abc import Collection
from enum import Enum, auto

_FREE_ECHOES = 8
_TRIALS = 2
_LATEST_ECHO = 30.0
_JITTER, _RELATIVE_JITTER = 0.3, 0.1
_LEAST_QUIET = 1.0


class Reaction(Enum):
    FOLLOW = auto()
    WAIT = auto()  # until `quiet_at`
    IGNORE = auto()


class SelfTriggers:
    def __init__(self) -> None:
        self.quiet_at = 0.0
        self._echoes = 0
        self._delay = float("inf")  # of the first, after its start
        self._began: float | None = None  # the start that has had its echo
        self._paths: set[str] = set()  # that the echoes changed

    def judge(
        self, began: float, when: float, paths: Collection[str], edited: Collection[str]
    ) -> Reaction:
        """For a burst after the start at `began`. `edited` were neither created nor deleted."""
        delay = when - began
        is_in_step = abs(delay - self._delay) <= _JITTER + _RELATIVE_JITTER * delay
        is_echo = is_in_step and delay <= _LATEST_ECHO and began != self._began
        is_suspected = self._echoes > _FREE_ECHOES
        has_other_edit = not self._paths.issuperset(edited)
        if is_suspected and has_other_edit and not is_echo:
            return Reaction.FOLLOW
        if is_echo:  # going from one file to the next is no loop
            self._echoes += is_suspected or not has_other_edit
        elif not (is_suspected and when < self.quiet_at):
            self._echoes, self._delay, self._paths = 1, delay, set()
        self._began = began
        self._paths.update(paths)
        if self._echoes <= _FREE_ECHOES:
            return Reaction.FOLLOW
        self.quiet_at = when + _LEAST_QUIET + 1.25 * self._delay
        return Reaction.WAIT if self._echoes <= _FREE_ECHOES + _TRIALS else Reaction.IGNORE
