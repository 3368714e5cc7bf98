"""Checks what components say of each other: needs, provided keys and declared variables."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from revl.core.planner import CycleError, canonical_order
from revl.manifest.builder import Table
from revl.manifest.model import Component, boot_graph_of, with_needs
from revl.manifest.replicas import ports_of
from revl.manifest.syntax.errors import ErrorList, Key


def link(
    components: Mapping[str, Component], tables: Mapping[str, Table], errors: ErrorList
) -> dict[str, Component]:
    """The components with `needs` and `after` resolved to names."""
    providers = _providers(tables, errors)

    def resolve(name: str, word: str) -> tuple[str, ...]:
        written = tables[name].get(word, ())
        for other in written:
            if other not in tables and other not in providers:
                hint = errors.suggest(other, [*tables, *providers])
                cause = f"no component is named '{other}' or provides it{hint}"
                errors.add(("component", name, word), cause)
        names = dict.fromkeys(providers.get(other, other) for other in written)
        return tuple(other for other in names if other in tables)

    linked = {}
    for name, component in components.items():
        if needs := resolve(name, "needs"):
            keys = {providers[need]: need for need in tables[name]["needs"] if need in providers}
            component = component._replace(needs=needs, needed_keys=keys)
        if "after" in tables[name]:
            after = tuple(other for other in resolve(name, "after") if other not in needs)
            component = component._replace(after=after)
        linked[name] = component
    needed = with_needs(linked, (name for name, one in linked.items() if one.autostart))
    for name, component in linked.items():
        if not (component.run or name in needed):
            linked[name] = component._replace(is_on_demand=True)
    return linked


def order_of(components: Mapping[str, Component], errors: ErrorList) -> list[str] | None:
    """The names with each after what it waits for, or None where a cycle forbids that."""
    names = list(components)
    waits = [node.needs for node in boot_graph_of(list(components.values()))]
    try:
        order = canonical_order(waits)
    except CycleError:
        from revl.core.planner.analysis import cycles

        for cycle in cycles(waits):
            path = [names[node] for node in (*cycle, cycle[0])]
            soft = [one for one, other in pairwise(path) if other in components[one].after]
            key = (soft[0], "after") if soft else (path[0], "needs")
            what = "`after` closes" if soft else "the needs form"
            errors.add(("component", *key), f"{what} a cycle: {' -> '.join(path)}")
        return None
    return [names[node] for node in order]


def _providers(tables: Mapping[str, Table], errors: ErrorList) -> dict[str, str]:
    providers: dict[str, str] = {}
    for name, table in tables.items():
        at = ("component", name, "provides")
        for key in table.get("provides", ()):
            if key in tables:
                place = errors.elsewhere(("component", key), at)
                errors.add(at, f"'{key}' is a component's name too{place}")
            elif providers.setdefault(key, name) != name:
                place = errors.elsewhere(("component", providers[key], "provides"), at)
                errors.add(at, f"'{key}' is already provided by '{providers[key]}'{place}")
    return providers


def check_declared_once(tables: Mapping[Key, Table], errors: ErrorList) -> None:
    declared: dict[str, Key] = {}
    for key, variable in (item for pair in tables.items() for item in _declarations(*pair)):
        if variable in declared:
            first = declared[variable]
            owner = f" of '{first[1]}'" if first[0] == "component" else ""
            owner += errors.elsewhere(first, key)
            errors.add(key, f"{variable} is already declared, in the {first[-1]}{owner}")
        declared.setdefault(variable, key)


def _declarations(key: Key, table: Table) -> Iterator[tuple[Key, str]]:
    for variable, _ in table.get("ports", ()):
        yield (*key, "ports"), variable
    for variable in ports_of(table) if "replicas" in table else ():
        yield (*key, "ports"), variable
    for variable in table.get("outputs", ()):
        yield (*key, "outputs"), variable
    for position, step in enumerate(table.get("step", ())):
        yield from _declarations((*key, "step", position), step)
