"""Which components do not yet have a change, and the command that applies it."""

from typing import Literal, NamedTuple

from revl.decisions.edits import is_edited
from revl.manifest.model import Manifest
from revl.state.journal.records import ComponentRecord, Records, State

REMOVED = "removed from the manifest, or renamed"


class Stale(NamedTuple):
    name: str
    cause: str
    remedy: Literal["boot", "boot NAME", "restart", "teardown"]


def stale_components(records: Records, manifest: Manifest | None) -> list[Stale]:
    """Without a manifest, only those with a step that was kept although a variable changed."""
    found = []
    for name, record in records.components.items():
        if record.state in (State.PENDING, State.LEFT):
            continue
        if manifest and name not in manifest.components and not record.is_emitted:
            found.append(Stale(name, REMOVED, "boot"))
        elif record.declaration.is_on_demand or record.declaration.only_names_replicas:
            continue
        elif manifest and _differs(record, manifest):
            is_unasked = record.declaration.autostart or manifest.components[name].autostart
            cause = "edited since the boot"
            found.append(Stale(name, cause, "boot" if is_unasked else "boot NAME"))
        elif record.is_outdated:
            found.append(Stale(name, "its inputs or its results changed", "restart"))
        elif record.is_refresh_due or (record.state is State.UP and record.has_work_due):
            found.append(Stale(name, "what it needs has changed", "boot"))
        elif record.stale:
            # The restart of a service gives it a new process, and leaves its steps as they are.
            cause = f"{record.stale} changed since `up` ran"
            is_service = record.declaration.is_service
            found.append(Stale(name, cause, "teardown" if is_service else "restart"))
    return found


def matches_manifest(records: Records, manifest: Manifest) -> bool:
    return not any(_differs(record, manifest) for record in records.components.values())


def _differs(record: ComponentRecord, manifest: Manifest) -> bool:
    if record.is_emitted:
        return False
    new = manifest.components.get(record.name)
    if new is record.declaration:
        return False
    return not new or is_edited(record.declaration, record.context.settings, new, manifest.settings)
