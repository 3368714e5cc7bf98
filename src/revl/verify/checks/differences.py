"""Separates the differences that a set-up causes from the noise between any two runs."""

import time
from collections.abc import Callable

from revl.verify.findings import last_words
from revl.verify.tracing.snapshot import contrast
from revl.verify.trials import Aspect, Setup, Trial

OUTCOME = Aspect("", "")  # whether it booted and was torn down
_CLOCK_STEP = 1.0  # so that a time of day, written by two runs, differs


class Comparer:
    def __init__(self, run: Callable[[Setup, str], Trial]) -> None:
        self.latest: dict[Setup, Trial] = {}
        self.ignored: set[Aspect] = set()  # noise, and what a finding already explains
        self._run = run
        self._first_ended: dict[Setup, float] = {}

    def run(self, setup: Setup, purpose: str) -> Trial:
        """Whatever differs from the last run of this set-up is noise."""
        trial = self._run(setup, purpose)
        if earlier := self.latest.get(setup):
            self.ignored.update(self.differences(earlier, trial))
        self.latest[setup] = trial._replace(traces={})
        self._first_ended.setdefault(setup, time.monotonic())
        return trial

    def recall(self, setup: Setup, purpose: str) -> Trial:
        return self.latest.get(setup) or self.run(setup, purpose)

    def differences(self, one: Trial, other: Trial) -> list[Aspect]:
        if one.failure or other.failure:
            aspects = [] if one.failure and other.failure else [OUTCOME]
        else:
            either = one.contents.keys() | other.contents.keys()
            aspects = [key for key in either if one.contents.get(key) != other.contents.get(key)]
        return sorted(set(aspects) - self.ignored, key=lambda aspect: aspect[::-1])

    def confirmed(self, reference: Setup, other: Setup, purpose: str) -> list[Aspect]:
        """What still differs once each has been run again, and has agreed with itself."""
        found = self.differences(self.recall(reference, purpose), self.recall(other, purpose))
        for setup in (reference, other):
            if found:
                self.run_again(setup, setup is reference)
                found = self.differences(self.latest[reference], self.latest[other])
        return found

    def run_again(self, setup: Setup, is_reference: bool = True) -> None:
        if is_reference:
            time.sleep(max(self._first_ended[setup] + _CLOCK_STEP - time.monotonic(), 0))
        self.run(setup, "again, to rule out chance")


def describe(aspect: Aspect, shown: str, *ways: tuple[str, Trial]) -> list[str]:
    """How two trials differ, given the words for the way in which each was run."""
    lines = []
    if aspect == OUTCOME:
        for way, trial in ways:
            failure = trial.failure
            ending = f"{failure.name} fails: {failure.cause}" if failure else "all goes well"
            lines.append(f"{way}, {ending}")
            if failure:
                lines += last_words(failure.log)
        return lines
    texts = contrast(*(trial.contents.get(aspect) for _, trial in ways))
    for (way, _), text in zip(ways, texts, strict=True):
        lines.append(f"{way}, {shown} {aspect.moment} is {text}")
    return lines
