"""A component's commands, in full, for `revl plan --commands`."""

import shlex
from typing import NamedTuple

from revl.cli.views.text import Painter, visible
from revl.manifest.model import Command, Component


class ListedCommand(NamedTuple):
    key: str  # up, down, run, ready, health or stop
    step: str | None  # the name or position of its step
    command: Command


def commands_of(component: Component) -> list[ListedCommand]:
    found: list[tuple[str, str | None, Command | None]] = []
    for position, step in enumerate(component.steps):
        label = step.name or (str(position) if len(component.steps) > 1 else None)
        found += [("up", label, step.up), ("down", label, step.down)]
    if kind := component.server.kind if component.server else None:
        found[:0] = [("up", "initialise", kind.initialise), ("up", "admit", kind.admit)]
    found.append(("run", None, component.run))
    for key, probe in (("ready", component.ready), ("health", component.health)):
        found.append((key, None, probe.target if probe and probe.kind == "command" else None))
    found.append(("stop", None, component.stop))
    return [ListedCommand(key, step, command) for key, step, command in found if command]


def command_lines(component: Component, paint: Painter) -> list[str]:
    lines = []
    for key, step, command in commands_of(component):
        heading = paint(f"[{step}] {key}:" if step else f"{key}:", "cyan")
        text = command if isinstance(command, str) else shlex.join(command)
        script = [visible(line.expandtabs()) for line in text.strip("\n").split("\n")]
        if len(script) == 1:
            lines.append(f"  {heading} {script[0]}")
        else:
            lines += [f"  {heading}", *(f"    {line}" if line else "" for line in script)]
    return ["", paint(component.name, "bold"), *lines] if lines else []
