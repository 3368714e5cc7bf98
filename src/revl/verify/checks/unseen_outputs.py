"""Finds commands that use an output which they cannot see."""

import re
from collections.abc import Iterator

from revl.manifest.model import Component, Manifest, Variables
from revl.manifest.templates import names_in
from revl.manifest.variables.scope import Scope
from revl.protocol import Failure
from revl.verify.findings import Edit, Finding
from revl.verify.fixes import Fixes
from revl.verify.schedules import Actor
from revl.verify.trials import Setup, TrialRunner

# A variable with a default, as in ${NAME:-x}, is optional and does not count.
_MENTION = re.compile(r"(?<!\\)\$(?:(\w+)|\{(\w+)(?!\w|:?[-=+]))", re.ASCII)


def mentions_of(component: Component) -> set[str]:
    """The variables that its shell lines expand and do not set themselves."""
    commands = [component.run, component.stop]
    commands += [command for step in component.steps for command in (step.up, step.down)]
    commands += [p.target for p in (component.ready, component.health) if p and p.kind == "command"]
    return {
        name
        for line in commands
        if isinstance(line, str)
        for found in _MENTION.finditer(line)
        if not re.search(rf"\b{(name := found[1] or found[2])}=|\b(for|read) .*\b{name}\b", line)
    }


def unseen_outputs(manifest: Manifest, caller: Variables) -> Iterator[Finding]:
    """Finds the unseen outputs that a shell line names. This needs no boot."""
    components, settings = list(manifest.components.values()), manifest.settings
    givers = {name: number for number, one in enumerate(components) for name in one.outputs}
    ports = dict.fromkeys((*settings.ports, "REVL_STACK"), "1")
    scope, fixes = Scope(settings, caller, ports), Fixes(manifest)
    for number, component in enumerate(components if givers else ()):
        needed = manifest.select([component.name])
        visible = {output: "x" for one in needed for output in one.outputs}
        blamed = set()
        for name in sorted(mentions_of(component) - scope.variables(component, visible).keys()):
            for output in _sources(name, {**settings.env, **component.env}):
                giver = givers.get(output)
                if giver is None or output in visible or giver in blamed:
                    continue
                maker = components[giver]
                if component in manifest.select([maker.name]):
                    continue  # no need can cure it, and the boot will show what it does
                blamed.add(giver)
                is_direct = output == name or maker.server
                through = "" if is_direct else f", which is made from ${output}"
                evidence = f"{component.name} expands ${name}{through}; it is not set there"
                fix = fixes.need(Actor(number), Actor(giver), name)
                yield _lacks_output(component.name, maker.name, evidence, fix)


def outputs_that_cure(runner: TrialRunner, failure: Failure) -> list[Finding]:
    """A program that reads a variable itself shows that only by passing once it has it."""
    user, components = Actor(runner.actors[failure.name].component), runner.schedules.components
    last = runner.schedules.moving(user.component, runner.schedules.nearest())[0]
    name = components[user.component].name
    needed = runner.manifest.select([name])
    for number in last[0][: last[0].index(user.component)]:
        giver = components[number]
        if giver.outputs and giver not in needed:
            lent = Setup(last, lent=(user.component, giver.name))
            now = runner.run(lent, f"giving {name} the outputs of {giver.name}").failure
            if now is None or runner.actors[now.name].component != user.component:
                given = f"the URL of {giver.name}" if giver.server else ", ".join(giver.outputs)
                evidence = f"it fails in every order, and passes with {given}"
                fix = runner.fixes.need(user, Actor(number), "")
                return [_lacks_output(name, giver.name, evidence, fix)]
    return []


def _lacks_output(user: str, giver: str, evidence: str, fix: list[Edit]) -> Finding:
    summary = f"{user} uses an output of {giver}, and does not need it"
    return Finding("missing-need", (user, giver), summary, [evidence], fix)


def _sources(name: str, env: Variables) -> list[str]:
    """The name, and all that its value is made from."""
    names = [name]
    for known in names:
        names += [other for other in names_in(env.get(known, "")) if other not in names]
    return names
