"""The lines of TOML that repair each kind of fault."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Sequence

from revl.core.planner import Mode, Use
from revl.manifest.kinds.expansion import prefix_of
from revl.manifest.model import Manifest
from revl.verify.findings import Edit
from revl.verify.schedules import Actor

_Key = tuple[str, int | None, str]  # a component, its step if any, and a key


def _toml(value: str | Sequence[str] | bool) -> str:
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def capability_for(resource: str) -> str:
    words = re.sub(r"[^\w./-]+", "-", resource.replace("$", "")).lower()
    return "/".join(filter(None, (part.strip(".") for part in words.split("/")))) or "files"


class Fixes:
    """A later line for a key includes what earlier ones added, so they can be applied in turn."""

    def __init__(self, manifest: Manifest) -> None:
        self._components = list(manifest.components.values())
        self._folder = os.path.realpath(manifest.settings.folder)
        self._lists: dict[_Key, list[str]] = {}

    def uses(self, actor: Actor, beside: Actor) -> Sequence[Use]:
        """What the planner weighs when it orders these two."""
        component = self._components[actor.component]
        if actor.component == beside.component and actor.step is not None:
            return component.steps[actor.step].uses or ()
        return component.uses

    def commuting(self, one: Actor, other: Actor) -> str | None:
        """A capability on which both declare `commutes`."""
        ours = (use for use in self.uses(one, other) if use.mode == "commutes")
        return next((use.capability for use in ours if use in self.uses(other, one)), None)

    def need(self, user: Actor, maker: Actor, resource: str) -> list[Edit]:
        if user.component != maker.component:
            return [self._needs(user.component, add=self._written_name(maker.component))]
        if written := [use for use in self.uses(maker, user) if use.mode == "writes"]:
            return [self._declare(user, maker, "reads", written[0].capability)]
        capability = capability_for(resource)
        return [
            self._declare(maker, user, "writes", capability),
            self._declare(user, maker, "reads", capability),
        ]

    def drop_need(self, user: int, need: int) -> list[Edit]:
        return [self._needs(user, drop=self._written_name(need))]

    def conflict(self, one: Actor, other: Actor, resource: str) -> list[Edit]:
        shared = self.commuting(one, other)
        capability = shared or capability_for(resource)
        return [
            self._declare(actor, beside, "writes", capability)._replace(replaces=shared)
            for actor, beside in ((one, other), (other, one))
        ]

    def not_idempotent(self, actor: Actor) -> list[Edit]:
        return [self._on_step(actor, "idempotent = false")]

    def removal(self, actor: Actor, paths: Iterable[str], outputs: Sequence[str]) -> list[Edit]:
        """The paths are words of a shell line, which may use these new outputs."""
        assert actor.step is not None
        step = self._components[actor.component].steps[actor.step]
        down = step.down.strip() if isinstance(step.down, str) else shlex.join(step.down or ())
        if re.search(r"[#\n;&|]|\bexec\b", down):
            down = f"({down}\n)" if re.search(r"[#\n]", down) else f"({down})"
        command = f"{down} && rm -rf {' '.join(paths)}"
        lines = [f"down = {_toml(command)}"]
        if outputs:
            lines.append(f"outputs = {_toml([*step.outputs, *outputs])}")
        return [self._on_step(actor, line) for line in lines]

    def inputs(self, actor: Actor, patterns: Iterable[str]) -> list[Edit]:
        component = self._components[actor.component]
        if not (server := component.server):
            inputs = [*component.steps[actor.step or 0].inputs, *patterns]
            return [self._on_step(actor, f"inputs = {_toml(inputs)}")]
        values: dict[str, str | Sequence[str] | bool] = {
            step.role: step.up for step in component.steps if not step.is_built_in
        }
        values["inputs"] = self._extended((component.name, None, "inputs"), server.inputs, patterns)
        if data := server.data:
            folder = os.path.normpath(os.path.join(self._folder, component.folder))
            written = os.path.relpath(data, folder) if data.startswith(f"{self._folder}/") else data
            values["data"] = written
        elif server.is_throwaway:
            values["data"] = False
        values |= server.identity
        values |= {f"settings.{_toml(name)}": value for name, value in server.settings.items()}
        table = ", ".join(f"{key} = {_toml(value)}" for key, value in values.items())
        return [Edit(component.name, None, f"with = {{ {table} }}")]

    def own_port(self, actor: Actor) -> list[Edit]:
        component = self._components[actor.component]
        ports = [*component.ports, f"{prefix_of(component.name)}_OWN_PORT"]
        return [Edit(component.name, None, f"ports = {_toml(ports)}")]

    def _written_name(self, number: int) -> str:
        return self._components[number].replica_of or self._components[number].name

    def _on_step(self, actor: Actor, line: str) -> Edit:
        component = self._components[actor.component]
        is_listed = actor.step is not None and component.step_label(actor.step) != component.name
        return Edit(component.name, actor.step if is_listed else None, line)

    def _needs(self, number: int, add: str = "", drop: str = "") -> Edit:
        name = self._written_name(number)
        component = next(one for one in self._components if one.name == name)
        keys = component.needed_keys
        written = [keys.get(need, need) for need in component.written_needs]
        needs = self._lists.setdefault((component.name, None, "needs"), written)
        needs[:] = [need for need in (*needs, add) if need and need != keys.get(drop, drop)]
        return Edit(component.name, None, f"needs = {_toml(needs)}")

    def _declare(self, actor: Actor, beside: Actor, mode: Mode, capability: str) -> Edit:
        name = self._written_name(actor.component)
        step = actor.step if actor.component == beside.component else None
        declared = [use.capability for use in self.uses(actor, beside) if use.mode == mode]
        values = self._extended((name, step, mode), declared, [capability])
        return Edit(name, step, f"{mode} = {_toml(values)}")

    def _extended(self, key: _Key, declared: Iterable[str], added: Iterable[str]) -> list[str]:
        self._lists[key] = list(dict.fromkeys((*self._lists.get(key, declared), *added)))
        return self._lists[key]
