"""A stack's state, from its journal and its lock alone: a busy supervisor cannot delay it."""

import os
from collections.abc import Iterable
from typing import Literal, NamedTuple

from revl.client.target import Target
from revl.core.errors import RevlError
from revl.decisions.debts import is_unsettled
from revl.decisions.staleness import Stale, stale_components
from revl.host.files.lock import lock_holder
from revl.host.processes import host_identity, is_alive
from revl.manifest.model import Manifest
from revl.manifest.syntax.sources import are_unedited
from revl.state.journal.file import JournalFile
from revl.state.journal.records import Actual, ComponentRecord, Records, State
from revl.state.locations.location import Location
from revl.state.locations.ownership import recall_supervisors, supervisor_of
from revl.state.locations.stack_search import recorded_stacks, state_root
from revl.state.lost_folders import has_lost_its_folder, lost_data

StackState = Literal["up", "down", "changing", "degraded", "orphaned"]

_SERVICE_STATES = {Actual.RUNNING: "up", Actual.IDLE: "failed", Actual.DEAD: "failed"}


class Status(NamedTuple):
    state: StackState
    supervisor: int | None
    records: Records
    has_host_restarted: bool

    @property
    def is_ready(self) -> bool:
        """Unlike "up", this excuses neither a stopped service nor a boot that was rolled back."""
        is_any_stopped = any(one.is_stopped for one in self.records.components.values())
        return self.state == "up" and not is_any_stopped and not self.records.unmet()

    @property
    def is_busy(self) -> bool:
        """With a request, which the next one has to wait for."""
        return self.state == "changing" and self.records.facts.is_changing

    def pid_of(self, record: ComponentRecord) -> int | None:
        pid, identity = record.service.pid, record.service.identity
        if self.supervisor is not None or identity is None:
            return pid
        return pid if not self.has_host_restarted and is_alive(identity) else None

    def is_running(self, record: ComponentRecord) -> bool:
        return record.service.actual is Actual.RUNNING and self.pid_of(record) is not None

    def state_of(self, record: ComponentRecord) -> str:
        """One word for a component and its service."""
        if record.state is State.PENDING:
            return "down"
        if self.state == "orphaned" and record.state is not State.LEFT:
            return "orphaned"
        if record.state is not State.UP or not record.declaration.run:
            return record.state.value
        if record.is_stopped:
            return "stopped"
        return _SERVICE_STATES.get(record.service.actual, "restarting")

    @property
    def to_settle(self) -> list[str]:
        """Those with a `down` that is stuck, if a teardown without names would take more."""
        live = self.records.components
        names = [name for name, one in live.items() if is_unsettled(one)]
        return names if len(names) < len(live) else []

    def states_of(self, labels: Iterable[str]) -> dict[str, str]:
        """Of the components that are on record, each given by its name or by a step's label."""
        live = self.records.components
        names = (label if label in live else label.partition("[")[0] for label in labels)
        return {name: self.state_of(live[name]) for name in names if name in live}


def read_status(location: Location) -> Status:
    supervisor = supervisor_of(location)
    while True:
        records = JournalFile(location.journal).read()
        # One that exits cleanly during the read must not be taken for one that died.
        before, supervisor = supervisor, lock_holder(location.lock)
        if before == supervisor:
            break
    host = host_identity()
    state: StackState
    if supervisor is None and records.is_orphaned(host):
        state = "orphaned"
    elif supervisor is not None and records.facts.is_changing:
        state = "changing"
    elif not records.components:
        state = "down"
    else:
        not_up = [one for one in records.components.values() if not one.is_up]
        is_whole = not (has_lost_its_folder(location, records) or lost_data(records))
        if is_whole and all(one.is_being_restarted for one in not_up):
            state = "changing" if not_up else "up"
        else:
            state = "degraded"
    return Status(state, supervisor, records, records.facts.host != host)


def find_stale(location: Location, records: Records) -> tuple[list[Stale], str]:
    """Also why the manifest could not be compared, if so. It is parsed only after an edit."""
    context, manifest, problem = records.facts.context, None, ""
    if context and not are_unedited(records.facts.sources) and os.path.exists(location.source):
        from revl.client.manifests import load_stack

        try:
            manifest = load_stack(location, {**os.environ, **context.caller.variables})
        except RevlError:
            problem = "the manifest or a file that it reads has changed, and has errors"
    return stale_against(records, manifest), problem


def stale_against(records: Records, manifest: Manifest | None) -> list[Stale]:
    """Without a manifest, only edited inputs and changed variables count."""
    stale = stale_components(records, manifest)
    if manifest and any(one.has_fetched_packages for one in records.components.values()):
        from revl.client.lock_edits import behind_the_lock

        named = {one.name for one in stale}
        stale += [one for one in behind_the_lock(records, manifest) if one.name not in named]
    steps = (step for one in records.components.values() for step in one.declaration.steps)
    if any(step.inputs or step.creates for step in steps):
        from revl.supervisor.runtime.edited_inputs import with_edited_inputs

        stale += with_edited_inputs(records.components.values())
    return stale


def every_stack(state_dir: str | None) -> list[Target]:
    recall_supervisors(root := state_root(state_dir))
    return [Target.of(location, state_dir) for location in recorded_stacks(root)]
