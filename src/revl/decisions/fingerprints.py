"""What decides a step's result. A fingerprint has a digest for each part, to say which differs."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from revl.core.planner import Plan, plan_list
from revl.manifest.model import Component, Manifest, Step, Variables
from revl.manifest.variables.environment import Environment, named_in
from revl.state.journal.records import ComponentRecord, Phase, Records

EARLIER = "a step that it waits for"
_INPUT = "its input "
# A part of the record of a run during which an input was written, and ended as it began. That may
# have been an edit that was taken back, so such a record matches no fingerprint.
DOUBT = "an input was written during its last run"


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def basis_of(inputs: Variables, earlier: str | None) -> dict[str, str]:
    """The parts that make a step of a live stack run again: its inputs, and those before it."""
    basis = {_INPUT + pattern: found for pattern, found in inputs.items()}
    return basis if earlier is None else {**basis, EARLIER: earlier}


def fingerprint_of(
    component: Component, step: Step, environment: Environment, basis: Variables, system: str
) -> dict[str, str]:
    settings = environment.context.settings
    tables = (settings.env, settings.env_file_values, component.env, component.env_file_values)
    names = sorted(named_in(step.up).union(*tables, component.included_env))
    folder = os.path.relpath(environment.cwd, settings.folder)
    return {
        **basis,
        "its `up`": digest([step.up, step.creates]),
        "its folder or user": digest([folder, environment.user]),
        "the system": system,
        **{f"the variable {name}": digest(environment.variables.get(name)) for name in names},
    }


def first_difference(old: Variables, new: Variables) -> str:
    part = next((part for part in {**new, **old} if old.get(part) != new.get(part)), "")
    return part if part in ("", DOUBT) else f"{part} changed"


def without_doubt(fingerprint: Variables) -> dict[str, str]:
    return {part: found for part, found in fingerprint.items() if part != DOUBT}


def waits_among(manifest: Manifest) -> Callable[[str], list[str]]:
    """By the whole manifest, so that a fingerprint is the same whichever components are named."""

    @cache
    def waits() -> Callable[[str], list[str]]:
        components = list(manifest.components.values())
        return waits_in(manifest.plan(components), [one.name for one in components])

    return lambda name: waits()(name) if name in manifest.components else []


def waits_in(plan: Plan, names: Sequence[str]) -> Callable[[str], list[str]]:
    """For each component of a plan, all those that it waits for, directly or not."""
    numbers = {name: number for number, name in enumerate(names)}
    return lambda name: [names[n] for n in plan.with_earlier([numbers[name]]) if names[n] != name]


def earlier_steps(
    records: Records, waited_for: Iterable[str], record: ComponentRecord, position: int
) -> str:
    """A digest of the `up`s and inputs of all the steps that one waits for, directly or not."""
    others = (records.components[name] for name in sorted(waited_for) if name in records.components)
    steps = [(other, n) for other in others for n in range(len(other.declaration.steps))]
    if position:
        plan = plan_list([step.item for step in record.declaration.steps])
        steps += [(record, n) for n in sorted(plan.with_earlier([position]) - {position})]
    return digest([_up_and_inputs(*one) for one in steps])


def _up_and_inputs(record: ComponentRecord, position: int) -> object:
    step, done = record.declaration.steps[position], record.steps.get(position)
    if not (step.role or (done and done.phase is Phase.UP_DONE)):
        return None
    # That of a step with `creates` is its whole fingerprint, so its variables count here too.
    return step.role or step.up, dict(done.basis) if done else {}
