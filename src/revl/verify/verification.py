"""The course of a verification."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from random import Random

from revl.core.errors import UsageError
from revl.host.files.lock import try_lock
from revl.manifest.model import Manifest
from revl.protocol import Failure
from revl.state.locations.location import Location
from revl.state.locations.user_folders import data_root
from revl.verify.checks.differences import Comparer
from revl.verify.checks.idempotence import Idempotence, not_idempotent
from revl.verify.checks.order_dependence import OrderDependence
from revl.verify.checks.races import Races
from revl.verify.checks.residue import Residue
from revl.verify.checks.undeclared_inputs import UndeclaredInputs
from revl.verify.checks.unseen_outputs import outputs_that_cure, unseen_outputs
from revl.verify.checks.unused_needs import unused_needs
from revl.verify.findings import Findings, last_words
from revl.verify.stack_driver import StackDriver
from revl.verify.tracing.instrumentation import find_strace
from revl.verify.tracing.stable_names import StableNames
from revl.verify.trials import Setup, Stuck, Trial, TrialRunner

_OVERLAPPED_BOOTS = 2
_UNTRACED = (
    "{}, so the commands were not observed. Left out: undeclared-conflict, residue, "
    "undeclared-input, unused-need, and each missing-need that no boot order reveals"
)


def verify(
    manifest: Manifest, driver: StackDriver, rounds: int, ignored: Sequence[str], verdict: Findings
) -> None:
    """Fills in the verdict as it goes, so that an interruption loses nothing."""
    location, caller = driver.target.location, driver.target.variables()
    booted = {one.name: one for one in manifest.select(manifest.asked_for(()))}
    if unasked := [name for name in manifest.components if name not in booted]:
        verdict.left_out.append(f"not run, as `autostart` is false: {', '.join(unasked)}")
        manifest = manifest._replace(components=booted)
    verdict.findings += unseen_outputs(manifest, caller)
    if verdict.findings:  # an empty variable can turn a path in a scratch folder into one in /
        verdict.left_out.append("nothing was run, as a variable is missing; fix that and try again")
        return
    with _folder_for_records(manifest, location) as folder:
        strace, why_not = find_strace(folder)
        # The files of a built-in server are its own business, and differ in every run.
        state_root = location.state_root
        own = (os.path.dirname(folder), state_root, data_root(state_root, caller))
        names = StableNames(manifest.settings.folder, own, ignored)
        runner = TrialRunner(manifest, driver, names, folder, strace)
        verdict.left_out += [_UNTRACED.format(why_not)] if why_not else []
        try:
            _Verification(runner, rounds, verdict).carry_out()
        finally:
            verdict.boots = runner.boots


@contextmanager
def _folder_for_records(manifest: Manifest, location: Location) -> Iterator[str]:
    """Another `user` cannot enter the state folder, and gets one in /tmp with a secret name."""
    location.record()
    if not try_lock(f"{location.folder}/verify.lock"):
        raise UsageError("this stack is being verified already")
    for stale in Path(location.scratch).glob("revl-verify.*"):  # of one that was killed
        shutil.rmtree(stale, ignore_errors=True)
    is_shared = any(component.user for component in manifest.components.values())
    parent = "/tmp" if is_shared else location.scratch
    with tempfile.TemporaryDirectory(prefix="revl-verify.", dir=parent) as outer:
        inner = tempfile.mkdtemp(dir=os.path.realpath(outer))
        if is_shared:
            os.chmod(outer, 0o711)
            os.chmod(inner, 0o1777)
        yield inner


class _Verification:
    def __init__(self, runner: TrialRunner, rounds: int, verdict: Findings) -> None:
        self._runner = runner
        self._rounds = rounds
        self._verdict = verdict
        self._inputs = UndeclaredInputs(runner)
        self._races = Races(runner)
        self._residue: Residue | None = Residue(runner)
        self._comparer = Comparer(self._run)
        self._first_failure: Failure | None = None

    def carry_out(self) -> None:
        verdict = self._verdict
        try:
            self._perturb(self._run(Setup(), "as `revl boot` runs it"))
        except Stuck as stuck:
            verdict.findings += self._races.findings()
            self._give_up(str(stuck), stuck.trial.failure)
            verdict.left = stuck.left
        if self._first_failure and not (verdict.has_faults or verdict.error):
            why = "a boot failed, and the order of its steps does not explain why"
            self._give_up(why, self._first_failure)
        verdict.findings += self._inputs.findings()
        if self._runner.strace and not verdict.error:
            verdict.findings += unused_needs(self._runner)

    def _run(self, setup: Setup, purpose: str) -> Trial:
        trial = self._runner.run(setup, purpose)
        self._inputs.observe(trial)
        if not setup.repeated:  # what a step does only when repeated is no fault of another
            self._verdict.findings += self._races.findings()
        if trial.failure:
            self._first_failure = self._first_failure or trial.failure
            return trial
        if setup.schedule:
            self._runner.schedules.note_tried(setup.schedule)
        if self._residue:
            self._verdict.findings += self._residue.findings(trial)
            self._residue = None
        return trial

    def _perturb(self, first: Trial) -> None:
        runner, findings = self._runner, self._verdict.findings
        order_dependence = OrderDependence(runner, self._comparer, first)
        if order_dependence.reference():
            findings += order_dependence.findings(Random(self._verdict.seed), self._rounds)
            findings += self._races.findings(is_last=True)
        reference = Setup(order_dependence.reference())
        if reference.schedule:
            self._overlap(order_dependence, reference, first)
        elif not self._boots_without_a_schedule(first):
            return
        findings += Idempotence(runner, self._comparer, reference).findings()

    def _overlap(self, order_dependence: OrderDependence, reference: Setup, first: Trial) -> None:
        schedules, comparer, verdict = self._runner.schedules, self._comparer, self._verdict
        if untried := schedules.count_untried():
            verdict.left_out.append(
                f"pairs that were not run both ways round: {untried}; raise --rounds"
            )
        # A boot that overlaps has no repairs, and would only echo what has been found.
        if not schedules.has_choice() or verdict.has_blamed_a_pair:
            return
        trials = [self._run(Setup(), "overlapped") for _ in range(_OVERLAPPED_BOOTS)]
        if any(comparer.differences(comparer.latest[reference], trial) for trial in trials):
            comparer.run_again(reference)
            trials += [first] if first.failure else []
            finding = order_dependence.of_overlap(comparer.latest[reference], trials)
            verdict.findings += [finding] if finding and not verdict.has_blamed_a_pair else []

    def _boots_without_a_schedule(self, first: Trial) -> bool:
        runner, verdict = self._runner, self._verdict
        if first.failure and runner.strace and not verdict.findings:
            runner.strace = None  # a setuid program, or one that traces, cannot run under it
            if not (plain := self._run(Setup(), "without strace")).failure:
                verdict.left_out.append(_UNTRACED.format("the stack does not boot under strace"))
                self._start_over(plain)
                return False
        if first.failure:
            verdict.findings += outputs_that_cure(runner, first.failure)
            self._give_up("the stack does not boot, in any order that was tried", first.failure)
            return False
        waited = all(one.has_timed_out for one in self._comparer.latest.values() if one.failure)
        failure = self._comparer.run(Setup(), "overlapped").failure
        if failure is None and waited:
            verdict.left_out.append("components wait for each other, so no orders were compared")
            self._first_failure = None
        elif failure is None:
            why = "the stack boots only by luck: it fails when run one step at a time"
            self._give_up(why, self._first_failure)
        elif runner.schedules.is_idempotent(actor := runner.actors[failure.name]):
            log = last_words(failure.log)
            evidence = [f"it passed the first boot, and in the next {failure.cause}", *log]
            verdict.findings.append(not_idempotent(runner, actor, evidence))
            verdict.left_out.append("the stack boots only once, so nothing was compared")
        else:
            self._keep_results(failure)
        return failure is None

    def _keep_results(self, failure: Failure) -> None:
        """A step such as `git clone` runs only once, and an ordinary boot then skips it."""
        runner = self._runner
        actor = runner.actors[failure.name]
        step = runner.schedules.step(actor)
        if not step or not step.creates or step.inputs or step.down or actor in runner.kept:
            self._give_up("the stack does not boot again after a teardown", failure)
            return
        runner.kept.add(actor)
        self._verdict.left_out.append(
            f"{failure.name} cannot run over what it created, so it ran only once; "
            f"remove {', '.join(step.creates)} before the next boot"
        )
        trial = self._run(Setup(), f"without {failure.name}")
        if trial.failure:
            self._keep_results(trial.failure)
        else:
            self._start_over(trial)

    def _start_over(self, first: Trial) -> None:
        self._comparer.latest.clear()
        self._first_failure = None
        self._perturb(first)

    def _give_up(self, why: str, failure: Failure | None) -> None:
        self._verdict.error, self._verdict.failure = why, failure
