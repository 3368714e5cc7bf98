"""Boots under other legal schedules, and traces a different ending to one pair."""

from collections.abc import Iterator
from itertools import combinations
from random import Random

from revl.verify.checks.differences import OUTCOME, Comparer, describe
from revl.verify.checks.races import names_of
from revl.verify.findings import Finding
from revl.verify.schedules import Actor, Schedule, after_swaps, pair_at, swaps_from
from revl.verify.tracing.accesses import Access
from revl.verify.tracing.footprint import WRITES
from revl.verify.trials import Aspect, Setup, Trial, TrialRunner

_DRAWS_FOR_A_NEW_ONE = 20


class OrderDependence:
    def __init__(self, runner: TrialRunner, comparer: Comparer, first: Trial) -> None:
        self._runner = runner
        self._schedules = runner.schedules
        self._comparer = comparer
        self._first = first
        self._suspects: list[Schedule] = []

    def reference(self) -> Schedule | None:
        """A schedule that boots, and that keeps to the repairs made so far."""
        queue = [self._schedules.nearest(self._runner.safe)]
        if self._first.timings and not self._first.failure:
            ends = {timing.name: timing.end for timing in self._first.timings.components}
            components = self._schedules.components
            by_end = sorted(range(len(components)), key=lambda n: ends[components[n].name])
            queue.append((tuple(by_end), *queue[0][1:]))
        failed: list[Schedule] = []
        while queue and len(failed) < 4 + 2 * len(self._schedules.components):
            schedule = self._schedules.nearest(queue.pop(0))
            if schedule in failed:
                continue
            failure = self._comparer.recall(Setup(schedule), "one at a time").failure
            if schedule != self._schedules.nearest(schedule):  # its trace brought a repair
                queue.insert(0, schedule)
            elif failure:
                failed.append(schedule)
                culprit = self._runner.actors[failure.name].component
                queue += self._schedules.moving(culprit, schedule)
            else:
                self._suspects += failed[:1]
                self._runner.safe = schedule
                return schedule
        return None

    def findings(self, random: Random, rounds: int) -> Iterator[Finding]:
        for number in range(1, rounds + 1):
            draws = (self._schedules.draw(random) for _ in range(_DRAWS_FOR_A_NEW_ONE))
            fresh = next((one for one in draws if Setup(one) not in self._comparer.latest), None)
            if fresh:
                self._suspects.append(fresh)
            while self._suspects:
                if finding := self._try(self._suspects.pop(0), f"schedule {number} of {rounds}"):
                    yield finding

    def _try(self, wish: Schedule, purpose: str) -> Finding | None:
        comparer, schedule = self._comparer, self._schedules.nearest(wish)
        comparer.recall(Setup(schedule), purpose)
        reference = self.reference()
        if reference is None or schedule != self._schedules.nearest(schedule):
            return None
        aspects = comparer.confirmed(Setup(reference), Setup(schedule), purpose)
        if not aspects:
            return None
        swaps = swaps_from(reference, schedule)
        agrees, differs = 0, len(swaps)
        while differs - agrees > 1:
            middle = (agrees + differs) // 2
            trial = comparer.recall(Setup(after_swaps(reference, swaps[:middle])), "to narrow it")
            found = comparer.differences(comparer.latest[Setup(reference)], trial)
            if {OUTCOME, *aspects}.isdisjoint(found):
                agrees = middle
            else:
                differs = middle
        good, bad = (after_swaps(reference, swaps[:count]) for count in (agrees, differs))
        first, then = pair_at(good, swaps[agrees])
        if len(swaps) > 1:
            aspects = comparer.confirmed(Setup(good), Setup(bad), "to narrow it")
        if not (aspects and self._schedules.may_overlap(first, then)):
            return None
        self._schedules.require(first, then)
        comparer.ignored.update(aspect for aspect in aspects if aspect != OUTCOME)
        self._suspects.append(schedule)  # it may hold a second fault
        return self._of_order(first, then, aspects[0], Setup(good), Setup(bad))

    def _of_order(self, first: Actor, then: Actor, aspect: Aspect, *setups: Setup) -> Finding:
        runner, fixes = self._runner, self._runner.fixes
        one, other = names_of(runner, first, then)
        good, bad = (self._comparer.latest[setup] for setup in setups)
        shown = runner.stable_names.shown(aspect.name)
        evidence = describe(
            aspect, shown, (f"with {one} first", good), (f"with {other} first", bad)
        )
        summary = f"the boot ends differently when {other} goes before {one}"
        if shared := fixes.commuting(first, then):
            summary = f"{one} and {other} do not commute on {shared}"
        elif bad.failure:
            failed = runner.actors[bad.failure.name]
            is_user = failed == then or (then.step is None and failed.component == then.component)
            maker = runner.wholes[first.component] if first.step is None else runner.ups[first]
            if is_user and (used := runner.ups[failed].use_of(maker)):
                shown = runner.stable_names.shown(used)
                summary = f"{other} fails unless {one} has made {shown}, and nothing orders them"
                fix = fixes.need(then, first, shown)
                return Finding("missing-need", (other, one), summary, evidence, fix)
        if shared or first.component == then.component:
            fix = fixes.conflict(first, then, shown or "shared")
        else:
            fix = fixes.need(then, first, shown)
        return Finding("order-dependent", (one, other), summary, evidence, fix)

    def of_overlap(self, reference: Trial, trials: list[Trial]) -> Finding | None:
        """For a stack whose orders all end alike. Such a fault may not show in every run."""
        found = [(a, t) for t in trials for a in self._comparer.differences(reference, t)]
        for aspect, trial in found:
            is_steady = sum(other == aspect for other, _ in found) > 1
            if pair := next(self._overlapping(aspect, trial, is_steady), None):
                one, other = names_of(self._runner, *pair)
                shown = self._runner.stable_names.shown(aspect.name)
                evidence = describe(aspect, shown, ("in turn", reference), ("at once", trial))
                summary = f"{one} and {other} can run in either order, but not at once"
                fix = self._runner.fixes.conflict(*pair, shown or "shared")
                return Finding("order-dependent", (one, other), summary, evidence, fix)
        return None

    def _overlapping(
        self, aspect: Aspect, trial: Trial, is_steady: bool
    ) -> Iterator[tuple[Actor, Actor]]:
        """The pairs that could be to blame, the likeliest first."""
        ups, actors = self._runner.ups, sorted(self._schedules.actors(), key=self._schedules.rank)
        pairs = [pair for pair in combinations(actors, 2) if self._schedules.may_overlap(*pair)]
        yield from (pair for pair in pairs if all(ups[a].has(aspect.name, *WRITES) for a in pair))
        if is_steady and trial.failure:
            failed = self._runner.actors[trial.failure.name]
            for pair in (pair for pair in pairs if failed in pair):
                shared = [ups[a].of(*WRITES, Access.MKDIR, Access.CONNECT) for a in pair]
                if shared[0] & shared[1]:
                    yield pair
        if is_steady:
            yield from (pair for pair in pairs if self._runner.fixes.commuting(*pair))
