"""Whether a step's result exists already, in place or in the cache. A dry run shares this.

It reads files, which may take long, so a supervisor calls it in a thread.
"""

import os
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from revl.core.errors import RevlError
from revl.decisions.component_diff import is_done
from revl.decisions.fingerprints import (
    DOUBT,
    EARLIER,
    basis_of,
    digest,
    earlier_steps,
    fingerprint_of,
    first_difference,
    without_doubt,
)
from revl.decisions.record_updates import can_run_in_place
from revl.decisions.staleness import Stale
from revl.manifest.kinds.server_kinds import saves_as_it_stops
from revl.manifest.model import Component, Variables
from revl.manifest.variables.environment import Environment, Inherited, Resolver
from revl.state.cache.entries import Cache
from revl.state.cache.input_digests import digest_inputs, read_inputs
from revl.state.cache.step_stamps import StepStamp, real_paths
from revl.state.journal.records import ComponentRecord, Records, State, StepRecord


class Source(StrEnum):
    """Where a step's result comes from."""

    RUN = "run"
    SKIPPED = "skipped"
    RESTORED = "restored"


FRESH = "--fresh was given"
RESTARTED = "it was restarted"
NO_SUCH_DATA = "the cache has no data for these inputs"


def has_cached_data(component: Component) -> bool:
    """Whether it is a server whose data is thrown away, and follows from its `inputs`."""
    if not component.server or component.server.data:
        return False
    return bool(component.steps[-1].inputs) and saves_as_it_stops(component)


class Verdict(NamedTuple):
    source: Source
    reason: str  # why it is not skipped


class Reuse:
    def __init__(
        self,
        records: Records,
        record: ComponentRecord,
        position: int,
        environment: Environment,
        waited_for: Iterable[str],
    ) -> None:
        """`waited_for` are the components that its own waits for, directly or not."""
        self.step = step = record.declaration.steps[position]
        self.component = record.declaration
        self._record = record
        self._environment = environment
        self._root = record.context.caller.cache_root
        self._folder = os.path.realpath(environment.cwd)
        self.paths = real_paths(self._folder, step.creates)
        self.success = StepStamp(self._root, self.paths)
        self.cache = Cache(self._root)
        self.stamps: list[bytes] = []  # of its inputs, when they were last read
        is_compared = step.creates or step.role
        self._earlier = (
            earlier_steps(records, waited_for, record, position) if is_compared else None
        )

    def read_basis(self) -> dict[str, str]:
        """Raises RevlError for an input that is missing."""
        readings = read_inputs(self._root, self._folder, self.step.inputs, self.step.creates)
        self.stamps = [reading.stamp for reading in readings.values()]
        inputs = {pattern: reading.digest for pattern, reading in readings.items()}
        return basis_of(inputs, self._earlier if self.step.creates else None)

    def fingerprint(
        self, basis: Variables, environment: Environment | None = None
    ) -> dict[str, str]:
        system = os.uname()
        return fingerprint_of(
            self._record.declaration,
            self.step,
            environment or self._environment,
            basis,
            f"{system.sysname} {system.machine}",
        )

    def to_record(self, basis: Variables) -> Variables:
        """What the journal keeps of a run. With `creates`, that is the whole fingerprint."""
        return self.fingerprint(basis) if self.step.creates else basis

    def verdict(self, basis: Variables, forced_by: str) -> Verdict:
        """`forced_by` is what the user asked that rules out a skip and a restore, if anything."""
        if not self.step.creates or self._environment.error:
            return Verdict(Source.RUN, "")
        if forced_by:
            return Verdict(Source.RUN, forced_by)
        fingerprint = self.fingerprint(basis)
        last, reason = self.success.last()
        if not (reason := reason or first_difference(last, fingerprint)):
            return Verdict(Source.SKIPPED, "")
        is_stored = self.step.cache and self.cache.has(digest(fingerprint))
        is_restored = is_stored and not any(map(os.path.lexists, self.paths))
        return Verdict(Source.RESTORED if is_restored else Source.RUN, reason)

    def why_outdated(self, done: StepRecord, is_fresh: bool) -> str:
        """For a step that is done in a live stack. Empty if it is up to date. Raises RevlError."""
        basis = self.read_basis()
        # What a step has not yet recorded, as its `inputs` were only just added, counts as changed.
        if difference := first_difference({k: done.basis.get(k, "") for k in basis}, basis):
            return difference
        if not self.step.creates:
            return ""
        if is_fresh and (done.is_skipped or done.is_restored):
            return FRESH
        if DOUBT in done.basis and can_run_in_place(self.step, done):
            return DOUBT
        last, reason = self.success.last()
        is_others = last and without_doubt(last) != without_doubt(done.basis)
        return "another stack has rebuilt its results" if is_others else reason

    def key_of_server_data(self, basis: Variables, records: Records, resolver: Resolver) -> str:
        """For a server's `setup`. What differs from one stack to the next counts by name only."""
        record, component = self._record, self._record.declaration
        assert component.server
        outputs = records.inherited_by(component, record.outputs()).outputs
        program = component.server.program
        servers = (one.declaration for one in records.components.values() if one.declaration.server)
        by_name = {name: name for server in servers for name in server.outputs}
        inherited = Inherited({name: by_name.get(name, value) for name, value in outputs.items()})
        environment = resolver.with_ports_by_name().for_step(
            component, self.step, record.context, inherited
        )
        [version] = digest_inputs(
            self._root, os.path.dirname(program), [os.path.basename(program)]
        ).values()
        made_by = [step.up for step in component.steps if step.role == "initialise"]
        parts = {
            EARLIER: self._earlier or "",
            "the server": digest([version, made_by, component.run]),
        }
        return digest(self.fingerprint({**basis, **parts}, environment))


def with_edited_inputs(records: Records) -> list[Stale]:
    """The components with a step whose own inputs have changed since it ran."""
    edited = (_first_edited(record) for record in records.components.values())
    return [stale for stale in edited if stale]


def edited_input(record: ComponentRecord) -> str:
    """What has changed for the first such step of a component. Empty if there is none."""
    return stale.cause if (stale := _first_edited(record)) else ""


def _first_edited(record: ComponentRecord) -> Stale | None:
    for position, done in record.steps.items() if record.state is State.UP else ():
        step = record.declaration.steps[position]
        if step.inputs and is_done(step, done) and not (record.is_one_off or done.is_outdated):
            root = record.context.caller.cache_root
            try:
                basis = basis_of(digest_inputs(root, done.folder, step.inputs, step.creates), None)
            except RevlError as error:
                return Stale(record.name, str(error), "boot")
            if cause := first_difference({k: done.basis.get(k, "") for k in basis}, basis):
                # The restart of a service runs its step again only once a boot has marked it.
                is_for_boot = can_run_in_place(step, done) or record.declaration.run
                return Stale(record.name, cause, "boot" if is_for_boot else "restart")
    return None
