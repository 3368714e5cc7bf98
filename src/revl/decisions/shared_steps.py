"""Whether two stacks that work in one folder have the same step up, and so share its effect."""

import os
import re
import shlex
from contextlib import suppress
from string import Template

from revl.decisions.fingerprints import digest
from revl.host.files.folders import is_inside
from revl.manifest.model import Command, Component, Step
from revl.manifest.variables.naming import build_variables, declared_by, named_in
from revl.state.journal.records import ComponentRecord, Phase, Records, StepRecord

# No variable but those on its line decides which files one of these changes.
_FILE_TOOLS = frozenset(
    {"rm", "rmdir", "unlink", "mv", "cp", "ln", "mkdir", "touch", "truncate", "chmod", "cd"}
    | {"cat", "echo", "printf", "test", "[", "true", ":"}
)


def _only_moves_files(command: Command) -> bool:
    if not isinstance(command, str):
        return command[0] in _FILE_TOOLS
    return _FILE_TOOLS.issuperset(part.split()[0] for part in _parts_of(command))


def _parts_of(line: str) -> list[str]:
    return [part for part in re.split(r"[;|\n(`]|(?<!>)&", line) if part.strip()]


def _removed_by(step: Step, done: StepRecord) -> list[str]:
    """The paths that its `down` gives to `rm`, if it does nothing but change files."""
    if not (step.down and _only_moves_files(step.down)):
        return []
    line = step.down if isinstance(step.down, str) else shlex.join(step.down)
    paths = []
    for part in _parts_of(Template(line).safe_substitute(done.environment.variables)):
        with suppress(ValueError):  # a quote that the split has cut in two
            program, *words = shlex.split(re.sub(r"\d?[<>].*", "", part)) or [""]
            if program in ("rm", "rmdir", "unlink"):
                paths += [word for word in words if not word.startswith("-")]
    return [os.path.normpath(os.path.join(done.folder, path)) for path in paths]


def _deciding_values(
    component: Component, step: Step, done: StepRecord, other: StepRecord
) -> dict[str, str | None]:
    """The values that `other` has for the variables that decide what this step's `down` does."""
    variables = other.environment.variables
    if step.down and _only_moves_files(step.down):
        names = named_in(step.down)
    else:
        names = declared_by(component, step).union(step.outputs)
        if step.input_env is None:
            names |= build_variables([*variables, *done.environment.variables])
    # PWD is the step's folder, wherever revl was started.
    return {name: variables.get(name) for name in sorted(names - {"PWD"})}


def key_of(component: Component, step: Step, done: StepRecord) -> str:
    """It is the same in all the stacks that share the step."""
    return digest([done.folder, step.down, _deciding_values(component, step, done, done)])


def same_steps(record: ComponentRecord, position: int, others: Records) -> list[StepRecord]:
    """Those of another stack. The manifest may have been edited since that one was booted."""
    component, done = record.declaration, record.steps[position]
    step, found = component.steps[position], []
    own, removed = _deciding_values(component, step, done, done), _removed_by(step, done)
    for other in others.components.values():
        for place, theirs in other.steps.items():
            declared = other.declaration.steps[place]
            if theirs.phase is Phase.UNDONE:
                continue
            is_alike = theirs.folder == done.folder and (
                declared.down == step.down or declared.up == step.up
            )
            is_same = is_alike and _deciding_values(component, step, done, theirs) == own
            ends = _removed_by(declared, theirs) if removed else []
            if is_same or any(is_inside(end, path) for end in ends for path in removed):
                found.append(theirs)
    return found
