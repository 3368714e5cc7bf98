"""What a boot must change: the manifest, compared with the journal. Pure."""

from collections.abc import Sequence
from typing import NamedTuple

from revl.journal.debts import Debt, Phase
from revl.journal.records import ACTIVATED, Caller, Context, Entry, Records
from revl.lifecycle.ordering import Ties
from revl.manifest.expand import expand
from revl.manifest.model import Component, Manifest
from revl.manifest.scope import Scope

_TAKEN_ALONG = "tied to one that goes down"


class Difference(NamedTuple):
    going_down: dict[str, str]  # with the reason for each
    wanted: list[Component]  # all that is up afterwards, of those that this boot concerns


def compare(records: Records, manifest: Manifest, names: Sequence[str]) -> Difference:
    asked = set(names or manifest.components)
    down: dict[str, str] = {}
    while True:
        wanted = manifest.select(asked)
        concerned = [component.name for component in wanted] if names else records.entries
        fresh = {
            name: reason
            for name in concerned
            if name in records.entries and down.get(name, _TAKEN_ALONG) == _TAKEN_ALONG
            if (reason := _why_it_goes(records.entries[name], manifest))
        }
        if not fresh:
            return Difference(down, wanted)
        down = dict.fromkeys(Ties(records).taken_along(fresh), _TAKEN_ALONG) | down | fresh
        # What is taken along comes up again, and what that needs may have changed too.
        asked.update(
            name
            for name in down
            if name in manifest.components and records.entries[name].state in ACTIVATED
        )


def _why_it_goes(entry: Entry, manifest: Manifest) -> str | None:
    declared = manifest.components.get(entry.component.name)
    if entry.state not in ACTIVATED:
        return "unfinished"
    if declared is None:
        return None if entry.is_emitted else "removed"
    return "changed" if declared.fingerprint != entry.component.fingerprint else None


def what_changed(old: Component, new: Component) -> str:
    words = {"steps": "its steps", "uses": "its capabilities", "env_file_values": "its env file"}
    differing = [
        words.get(key, f"`{key}`")
        for key, before, after in zip(old._fields, old, new, strict=True)
        if before != after and key not in ("fingerprint", "needed_keys")
    ]
    return " and ".join(differing) or "the top-level environment, or a value that it expands"


def can_resume(entry: Entry, records: Records, manifest: Manifest, caller: Caller) -> bool:
    """Whether a component that a teardown left can be brought up from where it stands.

    Running `up` again replaces a debt only if it is idempotent, and is the very same command.
    """
    old, new = entry.component, manifest.components.get(entry.component.name)
    standing = [position for position, phase in entry.phases.items() if phase is not Phase.UNDONE]
    if new is None or entry.is_emitted:
        return False
    for position in standing:
        step = old.steps[position]
        if entry.has_failed_to_undo(position) and not step.idempotent:
            return False
        if entry.debt(position) is not Debt.NONE or entry.phases[position] is Phase.UP_DONE:
            again = new.steps[position] if position < len(new.steps) else None
            if not again or (again.up, again.outputs) != (step.up, step.outputs):
                return False
    before = records.contexts[entry.context]
    after = Context(manifest.settings, caller, before.fixed)
    return not standing or _setting(old, before, records) == _setting(new, after, records)


def _setting(component: Component, context: Context, records: Records) -> object:
    """What its commands see, of all that the manifest controls."""
    settings, caller, fixed = context
    outputs = {k: v for entry in records.entries.values() for k, v in entry.outputs.items()}
    tables = (settings.env, settings.env_file_values, component.env, component.env_file_values)
    try:
        seen = Scope(settings, caller.variables, fixed).variables(component, outputs)
        values = {name: seen.get(name) for table in tables for name in table}
        return values, expand(component.cwd, seen.get), expand(component.user, seen.get)
    except ValueError:
        return object()  # it uses a port that is new, so it cannot be the same
