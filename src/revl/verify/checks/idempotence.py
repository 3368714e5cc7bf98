"""Runs the `up` and `down` of each idempotent step twice, and compares that with once."""

from collections.abc import Iterator
from pathlib import Path

from revl.verify.checks.differences import Comparer, describe
from revl.verify.findings import Finding, last_words
from revl.verify.schedules import Actor
from revl.verify.tracing.footprint import WRITES
from revl.verify.tracing.instrumentation import PHASES
from revl.verify.trials import Setup, TrialRunner

_PURPOSE = "with idempotent steps run twice"


def _lines_of(path: str) -> list[str]:
    try:
        return Path(path).read_text(errors="replace").splitlines()
    except FileNotFoundError:
        return []


def not_idempotent(runner: TrialRunner, actor: Actor, evidence: list[str]) -> Finding:
    label = runner.schedules.label(actor)
    summary = f"{label} is not safe to repeat"
    fix = runner.fixes.not_idempotent(actor)
    return Finding("not-idempotent", (label,), summary, evidence, fix)


class Idempotence:
    def __init__(self, runner: TrialRunner, comparer: Comparer, reference: Setup) -> None:
        self._runner = runner
        self._comparer = comparer
        self._reference = reference

    def findings(self) -> Iterator[Finding]:
        schedules = self._runner.schedules
        actors = list(filter(schedules.is_idempotent, schedules.actors()))
        while actors:
            self._comparer.run(self._repeating(actors), _PURPOSE)
            faults = {actor: lines for actor in actors if (lines := self._second_time(actor))}
            for actor, evidence in faults.items():
                yield not_idempotent(self._runner, actor, evidence)
            actors = [actor for actor in actors if actor not in faults]
            if not faults:
                yield from self._narrow(actors)
                return

    def _repeating(self, actors: list[Actor]) -> Setup:
        return self._reference._replace(repeated=frozenset(actors))

    def _second_time(self, actor: Actor) -> list[str]:
        """Describes what went wrong when the latest trial repeated this step."""
        instrumentation = self._runner.instrumentation(self._reference)
        up = instrumentation.record(actor, "up")
        for phase in PHASES:
            record = instrumentation.record(actor, phase)
            if (status := _lines_of(f"{record}.status")) not in ([], ["0"]):
                log = last_words(_lines_of(f"{record}.log"))
                return [f"run a second time, its `{phase}` exits with status {status[0]}", *log]
        # Without a `down`, an output that differs is only a value, such as a token.
        if self._runner.schedules.has_down(actor) and _lines_of(f"{up}.status"):
            once, again = (set(_lines_of(f"{up}.{time}")) for time in ("first", "second"))
            if names := sorted({line.partition("=")[0] for line in again - once}):
                return [f"a second `up` gives another {names[0]}, and `down` undoes only one"]
        return []

    def _narrow(self, actors: list[Actor]) -> Iterator[Finding]:
        comparer, setup = self._comparer, self._repeating(actors)
        aspects = comparer.confirmed(self._reference, setup, _PURPOSE) if actors else []
        if aspects and len(actors) == 1:
            ways = (("run once", self._reference), ("run twice", setup))
            trials = [(way, comparer.latest[one]) for way, one in ways]
            shown = self._runner.stable_names.shown(aspects[0].name)
            evidence = describe(aspects[0], shown, *trials)
            yield not_idempotent(self._runner, actors[0], evidence)
        elif aspects:
            writers = [
                actor
                for actor in actors
                for aspect in aspects
                if self._runner.wholes[actor.component].has(aspect.name, *WRITES)
            ]
            half = list(dict.fromkeys(writers))
            if len(half) in (0, len(actors)):
                half = actors[: len(actors) // 2]
            yield from self._narrow(half)
            yield from self._narrow([actor for actor in actors if actor not in half])
