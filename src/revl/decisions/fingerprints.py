"""What decides a step's result. A fingerprint has a digest for each part, to say which differs."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping

from revl.manifest.model import Component, Step, Variables, assignments_of
from revl.manifest.variables.environment import Environment
from revl.manifest.variables.naming import (
    addresses_of,
    build_variables,
    declared_by,
    named_in,
    templates_of,
    withheld_from,
)

EARLIER = "an earlier step"
VARIABLE = "the variable "
PROGRAM = "the program "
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


def deciding_variables(
    component: Component, step: Step, environment: Environment, ports: Iterable[str]
) -> dict[str, object]:
    """With their values: those that it names, and the outputs that it inherits.

    Without `input_env` a script may read anything, so all else that the manifest sets counts too.
    """
    settings, variables = environment.context.settings, environment.variables
    names = declared_by(component, step) | build_variables(variables)
    names -= withheld_from(component, step, settings, ports)
    unnamed = {name for name in settings.outputs if name in environment.counted}
    if step.input_env is None:
        unnamed.update(name for one in (settings, component) for name, _ in assignments_of(one))
    names |= unnamed - addresses_of(component, settings, ports)
    values: dict[str, object] = {name: variables[name] for name in names if name in variables}
    if "PWD" in names:
        values["PWD"] = environment.cwd
    # The caller's part of PATH differs from shell to shell, and the programs count by themselves.
    if "PATH" in values and "PATH" not in named_in(step.up).union(step.input_env or ()):
        values["PATH"] = templates_of("PATH", component, settings)
    return values


def fingerprint_of(
    step: Step,
    environment: Environment,
    basis: Variables,
    variables: Mapping[str, object],
    programs: Variables,
) -> dict[str, str]:
    settings, system = environment.context.settings, os.uname()
    folder = os.path.relpath(environment.cwd, settings.folder)
    packages = os.path.basename(settings.package_folder)
    return {
        **basis,
        "its `up`": digest([step.up, step.creates]),
        "its folder or user": digest([folder, environment.user]),
        **({"the locked packages": packages} if packages else {}),
        "the system": f"{system.sysname} {system.machine}",
        **{VARIABLE + name: digest(variables[name]) for name in sorted(variables)},
        **{PROGRAM + name: found for name, found in programs.items()},
    }


def first_difference(old: Variables, new: Variables) -> str:
    parts = [part for part in {**new, **old} if old.get(part) != new.get(part)]
    part = min(parts, key=EARLIER.__eq__, default="")  # any other says more
    return part if part in ("", DOUBT) else f"{part} changed"


def without_doubt(fingerprint: Variables) -> dict[str, str]:
    return {part: found for part, found in fingerprint.items() if part != DOUBT}
