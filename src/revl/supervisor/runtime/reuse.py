"""Whether a step's result exists already, in place or in the cache.

It reads files, which may take long, so a supervisor calls it in a thread. It writes none.
"""

import os
from enum import StrEnum
from typing import NamedTuple

from revl.decisions.debts import can_run_in_place
from revl.decisions.fingerprints import (
    DOUBT,
    EARLIER,
    PROGRAM,
    basis_of,
    deciding_variables,
    digest,
    fingerprint_of,
    first_difference,
    without_doubt,
)
from revl.decisions.precedents import Precedent, Precedents
from revl.manifest.model import Variables
from revl.manifest.variables.environment import Environment
from revl.manifest.variables.naming import addresses_of
from revl.state.cache.entries import Cache
from revl.state.cache.input_digests import read_inputs
from revl.state.cache.programs import digest_programs
from revl.state.cache.step_stamps import NO_SUCCESS, LastRun, StepStamp, real_paths
from revl.state.journal.records import ComponentRecord, Records, StepRecord


class Source(StrEnum):
    """Where a step's result comes from."""

    RUN = "run"
    SKIPPED = "skipped"
    RESTORED = "restored"


FRESH = "--fresh was given"
RESTARTED = "it was restarted"
UNKNOWN = "(not yet known)"  # in a rehearsal, the output of a step that has not run
NO_INPUT_FILES = "its `inputs` match no file"


class Verdict(NamedTuple):
    source: Source
    reason: str  # why it is not skipped
    basis: Variables  # its inputs, and the steps before it
    recorded: Variables  # what the journal keeps. With `creates`, that is the whole fingerprint
    last: LastRun = LastRun()


class Reuse:
    def __init__(
        self,
        records: Records,
        record: ComponentRecord,
        position: int,
        environment: Environment,
        precedents: Precedents,
    ) -> None:
        component = self.component = record.declaration
        step = self.step = component.steps[position]
        self._records = records
        self._record = record
        self._environment = environment
        self.root = record.context.caller.cache_root
        self.folder = os.path.realpath(environment.cwd)
        self.checkout = os.path.realpath(record.context.settings.folder)
        self.paths = real_paths(self.folder, step.creates)
        self.stamp = StepStamp(self.root, self.paths)
        self.cache = Cache(self.root)
        # Of its inputs, when they were last read.
        self.versions: list[bytes] = []
        self.lacks_input_files = False
        self.precedent, self._variables = Precedent(), dict[str, object]()
        if step.creates:
            ports, settings = records.facts.ports, environment.context.settings
            self._variables = deciding_variables(component, step, environment, ports)
            has_address = not addresses_of(component, settings, ports).isdisjoint(self._variables)
            self.precedent = precedents.of(records, record, position, has_address)

    def read_basis(self) -> dict[str, str]:
        """Raises RevlError for an input that is missing."""
        readings = read_inputs(self.root, self.folder, self.step.inputs, self.step.creates)
        self.versions = [reading.stamp for reading in readings.values()]
        has_files = any(reading.has_files for reading in readings.values())
        self.lacks_input_files = bool(self.step.inputs) and not has_files
        inputs = {pattern: reading.digest for pattern, reading in readings.items()}
        return basis_of(inputs, self.precedent.digest if self.step.creates else None)

    def verdict(self, forced_by: str = "") -> Verdict:
        """`forced_by` is what the user asked that rules out a skip and a restore, if anything."""
        basis = self.read_basis()
        if not self.step.creates:
            return Verdict(Source.RUN, "", basis, basis)
        step, environment = self.step, self._environment
        programs = digest_programs(
            self.root, step.up, environment.variables, self.folder, self.paths
        )
        fingerprint = fingerprint_of(step, environment, basis, self._variables, programs)
        last = self.stamp.last()
        if UNKNOWN in self._variables.values():  # it is taken to be what it was before
            unknown = {part for part, found in fingerprint.items() if found == digest(UNKNOWN)}
            fingerprint |= {k: found for k, found in last.fingerprint.items() if k in unknown}
        run = Verdict(Source.RUN, "", basis, fingerprint, last)
        if self._environment.error:
            return run
        if forced_by or self.lacks_input_files:
            return run._replace(reason=forced_by or NO_INPUT_FILES)
        if not (reason := self._why_not_current(last, fingerprint)):
            return run._replace(source=Source.SKIPPED)
        is_stored = self.step.cache and self.cache.find(digest(fingerprint), self.checkout)
        if is_stored and not any(map(os.path.lexists, self.paths)):
            return run._replace(source=Source.RESTORED, reason=reason)
        return run._replace(reason=reason)

    def why_outdated(self, done: StepRecord, now: Verdict, is_fresh: bool) -> str:
        """For a step that is done in a live stack. Empty if it is up to date."""
        was_reused = done.is_skipped or done.is_restored
        if self.step.creates and can_run_in_place(self.step, done):
            if difference := first_difference(done.basis, now.recorded):
                return difference
            if now.source is not Source.SKIPPED and now.reason not in (DOUBT, NO_INPUT_FILES):
                return now.reason
            return FRESH if is_fresh and (was_reused or now.last.edited) else ""
        # An input that was only just added counts as changed. For this step, a variable that has
        # changed is reported as stale instead, and does not fail the boot.
        inputs = now.basis.keys() - {EARLIER}
        others = {part for part in done.basis if part == EARLIER or part.startswith(PROGRAM)}
        parts = sorted(inputs | (others & now.recorded.keys()))
        then = {part: done.basis.get(part, "") for part in parts}
        present = {part: now.recorded.get(part, "") for part in parts}
        if (difference := first_difference(then, present)) or not self.step.creates:
            return difference
        if is_fresh and was_reused:
            return FRESH
        latest = now.last.fingerprint
        if latest and without_doubt(latest) != without_doubt(done.basis):
            return "another stack has rebuilt its results"
        return "" if now.last.edited or now.last.problem == NO_SUCCESS else now.last.problem

    def _why_not_current(self, last: LastRun, fingerprint: Variables) -> str:
        if not last.fingerprint:
            return last.problem
        if difference := first_difference(last.fingerprint, fingerprint):
            return difference
        if last.edited:  # which may be someone's work or data, so it is not overwritten
            return ""
        if last.inherited_flaw > self.precedent.flaw:
            return "it was built on a result that has been made anew since"
        return last.problem
