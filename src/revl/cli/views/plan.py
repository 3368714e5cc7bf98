"""Explains a plan: its groups, why each component and step waits, its commands and downloads."""

import shlex
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from revl.cli.views.services import services_document, services_lines
from revl.cli.views.text import Painter, chain, counted, one_line_of, safe, size, table, visible
from revl.core.planner import Plan, first_conflict, plan_list
from revl.core.planner.lists import why_item_waits, why_not_taken_back
from revl.manifest.model import Command, Component, Manifest, Override
from revl.manifest.syntax.errors import format_key
from revl.manifest.syntax.files import shown_path

if TYPE_CHECKING:
    from revl.client.downloads import Download

# Without a limit, thousands of readers before thousands of writers would print millions of lines.
_MOST_CONFLICTS = 50


class Wait(NamedTuple):
    name: str
    cause: Literal["need", "key", "after", "conflict"]
    detail: str = ""


def waits_of(plan: Plan, components: Sequence[Component], number: int) -> tuple[list[Wait], bool]:
    """Returns what the component waits for, and whether some conflicts were left out."""
    component = components[number]
    keys, needs = component.needed_keys, set(component.needs)
    waits = [
        Wait(need, "key", keys[need]) if need in keys else Wait(need, "need")
        for need in component.needs
    ]
    if component.after:
        planned = {components[n].name for n in plan.waits_for(number)}
        waits += [Wait(name, "after") for name in component.after if name in planned]
        needs.update(component.after)
    others = (n for n in plan.waits_for(number) if components[n].name not in needs)
    found = list(islice(others, _MOST_CONFLICTS + 1)) if component.uses else []
    for other in (components[n] for n in sorted(found[:_MOST_CONFLICTS])):
        if pair := first_conflict(component.uses, other.uses):
            waits.append(Wait(other.name, "conflict", f"{pair[0]} conflicts with {pair[1]}"))
    return waits, len(found) > _MOST_CONFLICTS


class StepPlan:
    def __init__(self, component: Component, keep_going: bool = False) -> None:
        self._steps = component.steps
        self._is_server = bool(component.server)
        self._items = [step.item for step in component.steps]
        self._cannot_bet = why_not_taken_back(self._items)
        self.plan = plan_list(self._items, keep_going)

    def label(self, position: int) -> str:
        return f"[{self._steps[position].name or position}]"

    def waits(self, position: int) -> list[tuple[int, str]]:
        item, cannot_bet = self._items[position], self._cannot_bet[position]
        earlier = sorted(islice(self.plan.waits_for(position), _MOST_CONFLICTS))
        if self._is_server and self._steps[position].role:
            return [(n, "a server's steps run in order") for n in earlier]
        return [(n, why_item_waits(item, self._items[n], cannot_bet)) for n in earlier]

    def rows(self, indent: str = "") -> list[tuple[str, str]]:
        rows = []
        for depth, group in enumerate(self.plan.groups, 1):
            for position in group:
                by_reason: dict[str, list[str]] = {}
                for other, reason in self.waits(position):
                    by_reason.setdefault(reason, []).append(self.label(other))
                reasons = [f"after {', '.join(who)}: {why}" for why, who in by_reason.items()]
                rows += _rows(f"{indent}{depth}. {self.label(position)}", reasons)
        return rows

    def document(self) -> dict[str, Any]:
        waits = [
            [{"for": other, "detail": reason} for other, reason in self.waits(position)]
            for position in range(self.plan.size)
        ]
        return {"step_groups": self.plan.groups, "step_waits": waits}


class PlanView(NamedTuple):
    manifest: Manifest
    plan: Plan
    components: Sequence[Component]
    unasked: Sequence[Component]  # which start only when they are named
    downloads: Sequence["Download"]
    has_commands: bool

    def document(self) -> dict[str, Any]:
        manifest, plan, components = self[:3]
        shown = [*components, *self.unasked]
        overrides = _overrides_of(manifest, shown)
        return {
            "depth": plan.depth,
            "groups": [[components[number].name for number in group] for group in plan.groups],
            "components": {one.name: self._described(n) for n, one in enumerate(components)},
            "only_when_named": [one.name for one in self.unasked],
            "files": {one.name: manifest.file_of(one.name) for one in shown},
            "overrides": [{"key": format_key(one.key), "file": one.file} for one in overrides],
            "fetch": [
                {"packages": x.packages, "for": x.servers, "size": x.size} for x in self.downloads
            ],
            **services_document(manifest),
        }

    def lines(self, paint: Painter) -> list[str]:
        manifest, plan, components = self[:3]
        lines = _group_lines(plan, components, paint) + _unasked_lines(self.unasked, paint)
        lines += _origin_lines(manifest, [*components, *self.unasked], paint)
        lines += _download_lines(self.downloads) + services_lines(manifest)
        for number in plan.order if self.has_commands else ():
            lines += _command_lines(components[number], paint)
        return lines

    def _described(self, number: int) -> dict[str, Any]:
        component = self.components[number]
        waits, has_more = waits_of(self.plan, self.components, number)
        described = {
            "description": component.description,
            "waits": [{"for": w.name, "cause": w.cause, "detail": w.detail} for w in waits],
            "has_more_waits": has_more,
            **StepPlan(component).document(),
        }
        if self.has_commands:
            keys = ("key", "step", "command")
            described["commands"] = [
                dict(zip(keys, x, strict=True)) for x in _commands_of(component)
            ]
        return described


def _group_lines(plan: Plan, components: Sequence[Component], paint: Painter) -> list[str]:
    rows: list[tuple[str, str, str]] = []
    for depth, group in enumerate(plan.groups, 1):
        heading = paint(f"group {depth}", "cyan")
        for number in group:
            component = components[number]
            reasons = _reasons(*waits_of(plan, components, number))
            if server := component.server:
                reasons.insert(0, f"uses {server.kind.name}@{server.version}".removesuffix("@"))
            block = _rows(paint(component.name, "bold"), _description(component, paint) + reasons)
            if len(component.steps) > 1:
                block += StepPlan(component).rows("  ")
            for name, reason in block:
                rows.append((heading, name, reason))
                heading = ""
    lines = [f"{counted(plan.size, 'component')}, depth {plan.depth}"]
    if plan.depth > 1:
        lines.append(f"Longest chain: {_longest_chain(plan, components)}")
    return [*lines, "", *table(rows)] if rows else lines


def _unasked_lines(unasked: Sequence[Component], paint: Painter) -> list[str]:
    rows = [
        (f"  {paint(one.name, 'bold')}", "".join(_description(one, paint)))
        for one in unasked
        if not one.replica_of
    ]
    return ["", "Only when named:", *table(rows)] if rows else []


def _origin_lines(manifest: Manifest, components: Sequence[Component], paint: Painter) -> list[str]:
    """What does not come from the main manifest. It shows no value, which may be a secret."""
    declared: dict[str, list[str]] = {}
    for one in components:
        if file := manifest.files.get(one.name):
            declared.setdefault(file, []).append(one.name)
    overridden: dict[str, list[str]] = {}
    for key, file in _overrides_of(manifest, components):
        overridden.setdefault(file, []).append(format_key(key))
    lines = []
    for verb, by_file in (("Declared in", declared), ("Set by", overridden)):
        for file, names in by_file.items():
            lines += ["", f"{verb} {paint(visible(shown_path(file)), 'cyan')}:"]
            lines += [f"  {visible(name)}" for name in names]
    return lines


def _overrides_of(manifest: Manifest, components: Sequence[Component]) -> list[Override]:
    names = {one.name for one in components}
    return [one for one in manifest.overrides if one.key[0] != "component" or one.key[1] in names]


def _description(component: Component, paint: Painter) -> list[str]:
    is_shown = component.description and not component.replica_of
    return [paint(one_line_of(component.description), "dim")] if is_shown else []


def _rows(name: str, reasons: Sequence[str]) -> list[tuple[str, str]]:
    return [("" if place else name, reason) for place, reason in enumerate(reasons or [""])]


def _reasons(waits: Sequence[Wait], has_more: bool) -> list[str]:
    needs = [
        f"{w.detail} (from {w.name})" if w.detail else w.name
        for w in waits
        if w.cause in ("need", "key")
    ]
    reasons = [f"needs {', '.join(needs)}"] if needs else []
    if after := [w.name for w in waits if w.cause == "after"]:
        reasons.append(f"after {', '.join(after)}")
    reasons += [f"after {w.name}: {w.detail}" for w in waits if w.cause == "conflict"]
    return [*reasons, "after more conflicting components"] if has_more else reasons


def _longest_chain(plan: Plan, components: Sequence[Component]) -> str:
    from revl.core.planner.analysis import CriticalPath

    path = CriticalPath(plan.waits, [1] * plan.size).nodes()
    return chain([components[node].name for node in path])


def _commands_of(component: Component) -> list[tuple[str, str | None, Command]]:
    """Each after its key, such as `up`, and the name or position of its step."""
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
    return [(key, step, command) for key, step, command in found if command]


def _command_lines(component: Component, paint: Painter) -> list[str]:
    lines = []
    for key, step, command in _commands_of(component):
        heading = paint(f"[{step}] {key}:" if step else f"{key}:", "cyan")
        text = command if isinstance(command, str) else shlex.join(command)
        script = [visible(line.expandtabs()) for line in text.strip("\n").split("\n")]
        if len(script) == 1:
            lines.append(f"  {heading} {script[0]}")
        else:
            lines += [f"  {heading}", *(f"    {line}" if line else "" for line in script)]
    return ["", paint(component.name, "bold"), *lines] if lines else []


def _download_lines(downloads: Sequence["Download"]) -> list[str]:
    rows = [
        (
            f"  {', '.join(one.packages)}",
            "not locked yet" if one.size is None else size(one.size),
            f"for {safe(', '.join(one.servers))}" if one.servers else "",
        )
        for one in downloads
    ]
    return ["", "A boot would fetch:", *table(rows)] if rows else []
