"""Boots and tears down under a given set-up, and keeps what each run shows."""

import math
import os
import time
from collections import defaultdict
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from revl.core.errors import RevlError
from revl.manifest.model import Manifest
from revl.protocol import Failure, Leftover, Result
from revl.state.cache.step_stamps import real_paths
from revl.state.timings import Timings
from revl.verify.fixes import Fixes
from revl.verify.schedules import Actor, Schedule, Schedules
from revl.verify.stack_driver import StackDriver
from revl.verify.tracing.accesses import Access
from revl.verify.tracing.footprint import WRITES, Footprint, TraceFile
from revl.verify.tracing.instrumentation import PHASES, Instrumentation, Phase
from revl.verify.tracing.snapshot import (
    SQLITE_SIDE_FILES,
    Contents,
    changed_since,
    contents_of,
    is_database,
    walk,
)
from revl.verify.tracing.stable_names import StableNames, is_file

_TIME_TO_SHOW_ITSELF = 0.5  # for a service without a probe
_LEAST_LIMIT = 10.0
_CLOCK_TICK = 0.02  # by which a file's times may lag


class Setup(NamedTuple):
    schedule: Schedule | None = None  # None overlaps as a boot does
    repeated: frozenset[Actor] = frozenset()
    lent: tuple[int, str] | None = None  # a component, and a need that it lacks


class Aspect(NamedTuple):
    """One thing in which two runs can differ."""

    name: str
    moment: str


class Trial(NamedTuple):
    began: float
    failure: Failure | None
    contents: dict[Aspect, Contents]
    timings: Timings | None
    traces: dict[tuple[Actor, Phase], Footprint]  # under the paths of this very run

    @property
    def has_timed_out(self) -> bool:
        timings = self.timings.components if self.timings else ()
        return any(t.outcome == "failed" and t.end - t.start >= _LEAST_LIMIT for t in timings)


class Stuck(RevlError):
    """A teardown left something, so no further boot would start from nothing."""

    def __init__(self, trial: Trial, left: list[Leftover]) -> None:
        super().__init__("a teardown could not finish, so verify stopped")
        self.trial = trial
        self.left = left


class TrialRunner:
    def __init__(
        self,
        manifest: Manifest,
        driver: StackDriver,
        stable_names: StableNames,
        folder: str,
        strace: str | None,
    ) -> None:
        self.manifest = manifest.with_throwaway_data()
        self.schedules = Schedules(self.manifest)
        self.fixes = Fixes(manifest)
        self.stable_names = stable_names
        self.strace = strace
        self.boots = 0
        self.safe: Schedule | None = None  # one that is known to boot
        # Over all runs. A service's uses count in `ups` only until it is ready.
        self.ups: dict[Actor, Footprint] = defaultdict(Footprint)
        self.downs: dict[Actor, Footprint] = defaultdict(Footprint)
        self.wholes: dict[int, Footprint] = defaultdict(Footprint)  # by component
        self.kept: set[Actor] = set()  # steps that cannot run over what they created
        self.filled: set[str] = set()  # files that were seen to hold something
        self.durations: dict[int, list[float]] = defaultdict(list)
        # Keyed by the name in a Failure. A component's only step has the component's name.
        self.actors = {self.schedules.label(a): a for a in reversed([*self.schedules.actors()])}
        self._driver = driver
        self._folder = folder
        self._appended: set[str] = set()

    def instrumentation(self, setup: Setup) -> Instrumentation:
        limits = {
            actor: _LEAST_LIMIT + 4 * max(self.durations[actor.component])
            for actor in self.schedules.actors()
            if setup.schedule and self.durations[actor.component]
        }
        return Instrumentation(self._folder, self.strace, *setup, limits, self.kept)

    def created_by(self, actor: Actor, footprint: Footprint) -> list[str]:
        """The paths that its `creates` named in that run."""
        step = self.schedules.step(actor)
        paths = real_paths(footprint.folder, step.creates if step else ())
        return list(map(os.path.normpath, paths))

    def run(self, setup: Setup, purpose: str) -> Trial:
        """Raises Stuck."""
        instrumentation = self.instrumentation(setup)
        for name in os.listdir(self._folder):
            os.unlink(f"{self._folder}/{name}")
        files = {
            (actor, phase): TraceFile(instrumentation.record(actor, phase))
            for actor in self.schedules.actors()
            for phase in PHASES
            if self.strace
        }
        sizes = {path: os.path.getsize(path) for path in self._appended if os.path.isfile(path)}
        began = time.time()
        if not self.strace:
            time.sleep(_CLOCK_TICK)
        result, timings = self._boot(instrumentation, purpose)
        traces = {key: file.footprint for key, file in files.items()}
        trial = Trial(began, None, {}, timings, traces)
        if result.is_success:
            try:
                if any(one.run and not one.ready for one in self.schedules.components):
                    time.sleep(_TIME_TO_SHOW_ITSELF)
                for file in files.values():
                    file.catch_up()
                self._photograph(trial, sizes, "after the boot")
            finally:
                result = self._driver.tear_down()
        for file in files.values():
            file.finish()
        if result.is_success:
            self._photograph(trial, sizes, "after the teardown")
        left = [Failure(one.name, one.cause, one.log) for one in result.left]
        trial = trial._replace(failure=next(iter([*result.failures, *left]), None))
        self._absorb(trial)
        if result.left:
            self._recover(instrumentation, trial, result.left)
        return trial

    def _boot(
        self, instrumentation: Instrumentation, purpose: str
    ) -> tuple[Result, Timings | None]:
        self.boots += 1
        result, timings = self._driver.boot(instrumentation.apply(self.manifest), purpose)
        fixed = {name: str(port) for name, port in result.ports.items()}
        # A server's host, user, database and folder of programs are the same in every run.
        of_servers = self.manifest.settings.server_outputs
        constant = {name for name in of_servers if not name.endswith(("_URL", "_PASSWORD"))}
        outputs = {name: value for name, value in result.outputs.items() if name not in constant}
        self.stable_names.learn(outputs, fixed | {"REVL_STACK": self._driver.target.location.id})
        return result, timings

    def _recover(
        self, instrumentation: Instrumentation, trial: Trial, left: list[Leftover]
    ) -> None:
        """A good boot replaces the debts of idempotent steps, and can then be torn down."""
        components = self.schedules.components
        failed = [self.actors.get(one.name) for one in left if one.kind != "held back"]
        if all(actor and self.schedules.is_idempotent(actor) for actor in failed):
            assert trial.failure
            culprit = self.actors[trial.failure.name].component
            order = self.safe or self.schedules.moving(culprit, self.schedules.nearest())[0]
            # The journal knows a step by its position, so the lists stay as they were.
            lists = [tuple(range(len(one.steps))) for one in components]
            same = instrumentation._replace(
                schedule=(order[0], *(instrumentation.schedule or [(), *lists])[1:])
            )
            result, _ = self._boot(same, "to run the remaining `down`s")
            left = (self._driver.tear_down() if result.is_success else result).left
        if left:
            raise Stuck(trial, left)

    def _absorb(self, trial: Trial) -> None:
        numbers = {one.name: number for number, one in enumerate(self.schedules.components)}
        ready_at = {}
        if timings := trial.timings:
            for timing in timings.components:
                if timing.outcome == "up":
                    number = numbers[timing.name]
                    self.durations[number].append(timing.end - timing.start)
                    if self.schedules.components[number].ready:
                        ready_at[Actor(number)] = timings.began + timing.end
        name_of = cache(self.stable_names.name)
        for (actor, phase), footprint in trial.traces.items():
            kept = (self.ups if phase == "up" else self.downs)[actor]
            kept.absorb(footprint, name_of, ready_at.get(actor, math.inf))
            self.wholes[actor.component].absorb(footprint, name_of)
            self._appended.update(footprint[Access.APPEND])

    def _photograph(self, trial: Trial, sizes: dict[str, int], moment: str) -> None:
        for path, start in self._written(trial, sizes).items():
            name = self.stable_names.name(path)
            if name and (contents := contents_of(path, self.stable_names, start)):
                trial.contents[Aspect(name, moment)] = contents
                if contents.row_counts:  # these compare even if each row holds a timestamp
                    counts = Contents("a database", contents.row_counts, contents.row_counts)
                    trial.contents[Aspect(name, f"{moment}, by its numbers of rows,")] = counts
                with suppress(OSError):
                    if os.path.getsize(path):
                        self.filled.add(name)

    def _written(self, trial: Trial, sizes: dict[str, int]) -> dict[str, int]:
        """The paths that this run wrote, each with the length that earlier runs left it."""
        paths: set[str] = set()
        rewritten: set[str] = set()
        served: set[str] = set()  # a service's files change for as long as it runs
        if not self.strace:
            folders = [self.stable_names.folder, *self.stable_names.output_folders]
            paths = {p for p in changed_since(trial.began, folders) if not os.path.isdir(p)}
        for (actor, _), footprint in trial.traces.items():
            written = served if actor.step is None else paths
            written.update(footprint.of(*WRITES, Access.MKDIR))
            written.update(walk(p for p in footprint[Access.PLACE] if not os.path.islink(p)))
            rewritten.update(footprint[Access.WRITE])
        return {
            path: 0 if path in rewritten else sizes.get(path, 0)
            for path in filter(is_file, paths)
            if (path not in served or is_database(path)) and not path.endswith(SQLITE_SIDE_FILES)
        }
