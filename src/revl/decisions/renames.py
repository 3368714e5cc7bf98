"""Tells a component that was renamed from one that was removed, so that it keeps its records."""

from collections.abc import Iterable

from revl.manifest.model import Component, Manifest
from revl.state.journal.journal import Journal
from revl.state.journal.records import Records, State


def renames_in(records: Records, manifest: Manifest, wanted: Iterable[Component]) -> dict[str, str]:
    """The new name of each live component that has left the manifest, and whose steps have not."""
    gone = [
        record.declaration
        for name, record in records.components.items()
        if name not in manifest.components and record.declaration.steps
        if not (record.is_emitted or record.declaration.server) and record.state is not State.LEFT
    ]
    new = [one for one in wanted if one.name not in records.components] if gone else []
    renames: dict[str, str] = {}
    # Where several have the same steps, their other settings tell them apart.
    for likeness in (_steps_and_settings, _steps):
        taken, candidates = set(renames.values()), dict[object, list[str]]()
        for component in new:
            if component.name not in taken:
                candidates.setdefault(likeness(component), []).append(component.name)
        for component in gone:
            if component.name not in renames and (names := candidates.get(likeness(component))):
                renames[component.name] = names.pop(0)
    return renames


def _steps(component: Component) -> object:
    return component.folder, component.cwd, tuple(step.up for step in component.steps)


def _steps_and_settings(component: Component) -> object:
    return _steps(component), component.run, frozenset(component.env.items())


def record_renames(journal: Journal, renames: dict[str, str]) -> None:
    """Also where other components mention them, so that none of those seems edited."""

    def renamed(name: str) -> str:
        return renames.get(name, name)

    for name, record in list(journal.records.components.items()):
        old = record.declaration
        new = old._replace(
            name=renamed(name),
            needs=tuple(map(renamed, old.needs)),
            after=tuple(map(renamed, old.after)),
            needed_keys={renamed(provider): key for provider, key in old.needed_keys.items()},
        )
        if name in renames:
            journal.remove(name)
        if new != old:
            journal.declare(record._replace(declaration=new), record.steps)
