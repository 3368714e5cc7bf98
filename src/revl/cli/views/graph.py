"""A plan as a graph for Graphviz or Mermaid. Arrows point from a prerequisite to what waits."""

import re
from collections.abc import Iterator, Sequence

from revl.cli.views.plan import Wait, waits_of
from revl.core.planner import Plan
from revl.manifest.model import Component

_ONLY_ORDER = ("after", "conflict")


def _nodes(
    plan: Plan, components: Sequence[Component]
) -> Iterator[tuple[int, str, list[tuple[int, Wait]]]]:
    numbers = {component.name: number for number, component in enumerate(components)}
    for number, component in enumerate(components):
        waits, has_more = waits_of(plan, components, number)
        label = component.name + (" (not all of its conflicts are drawn)" if has_more else "")
        yield number, label, [(numbers[wait.name], wait) for wait in waits]


def _dot_text(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text).replace("&", "&amp;") + '"'


def as_dot(plan: Plan, components: Sequence[Component]) -> str:
    lines = ["digraph revl {", "  rankdir=LR;", "  node [shape=box];"]
    for number, label, waits in _nodes(plan, components):
        shape = ", style=rounded" if components[number].run else ""
        lines.append(f"  n{number} [label={_dot_text(label)}{shape}];")
        for other, wait in waits:
            style = ", style=dashed" if wait.cause in _ONLY_ORDER else ""
            attributes = f" [label={_dot_text(wait.detail)}{style}]" if wait.detail or style else ""
            lines.append(f"  n{other} -> n{number}{attributes};")
    return "\n".join([*lines, "}"])


def _mermaid_text(text: str) -> str:
    return '"' + re.sub(r"[^\w /.-]", lambda match: f"#{ord(match[0])};", text) + '"'


def as_mermaid(plan: Plan, components: Sequence[Component]) -> str:
    lines = ["flowchart LR"]
    for number, label, waits in _nodes(plan, components):
        text = _mermaid_text(label)
        lines.append(f"  n{number}({text})" if components[number].run else f"  n{number}[{text}]")
        for other, wait in waits:
            arrow = "-.->" if wait.cause in _ONLY_ORDER else "-->"
            text = f"|{_mermaid_text(wait.detail)}|" if wait.detail else ""
            lines.append(f"  n{other} {arrow}{text} n{number}")
    return "\n".join(lines)
