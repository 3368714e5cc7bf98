"""Whether two stacks that work in one folder have the same step up, and so share its effect."""

import re

from revl.decisions.fingerprints import digest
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
    programs = (part.split()[0] for part in re.split(r"[;|\n(`]|(?<!>)&", command) if part.strip())
    return _FILE_TOOLS.issuperset(programs)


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
    own = _deciding_values(component, step, done, done)
    for other in others.components.values():
        for place, theirs in other.steps.items():
            declared = other.declaration.steps[place]
            is_alike = declared.down == step.down or declared.up == step.up
            is_up = theirs.phase is not Phase.UNDONE and theirs.folder == done.folder
            if is_alike and is_up and _deciding_values(component, step, done, theirs) == own:
                found.append(theirs)
    return found
