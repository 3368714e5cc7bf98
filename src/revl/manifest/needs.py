"""Checks what components say of each other: needs, provided keys and declared variables."""

from collections.abc import Iterator, Mapping

from revl.manifest.builder import Table
from revl.manifest.errors import ErrorList, Key
from revl.manifest.model import Component, graph_of
from revl.planner import CycleError, canonical_order


def link(
    components: Mapping[str, Component], tables: Mapping[str, Table], errors: ErrorList
) -> dict[str, Component]:
    """The components with their needs resolved to names."""
    providers = _providers(tables, errors)
    linked = {}
    for name, component in components.items():
        written = tables[name].get("needs", ())
        for need in written:
            if need not in tables and need not in providers:
                hint = errors.suggest(need, [*tables, *providers])
                cause = f"no component is named '{need}' or provides it{hint}"
                errors.add(("component", name, "needs"), cause)
        needs = dict.fromkeys(providers.get(need, need) for need in written)
        keys = {providers[need]: need for need in written if need in providers}
        known = tuple(need for need in needs if need in tables)
        linked[name] = component._replace(needs=known, needed_keys=keys) if known else component
    return linked


def order_of(components: Mapping[str, Component], errors: ErrorList) -> list[str] | None:
    """The names with each after what it needs, or None where a cycle forbids that."""
    names = list(components)
    try:
        order = canonical_order([node.needs for node in graph_of(list(components.values()))])
    except CycleError as error:
        for cycle in error.cycles:
            path = " -> ".join(names[node] for node in (*cycle, cycle[0]))
            errors.add(("component", names[cycle[0]], "needs"), f"the needs form a cycle: {path}")
        return None
    return [names[node] for node in order]


def _providers(tables: Mapping[str, Table], errors: ErrorList) -> dict[str, str]:
    providers: dict[str, str] = {}
    for name, table in tables.items():
        for key in table.get("provides", ()):
            if key in tables:
                errors.add(("component", name, "provides"), f"'{key}' is a component's name too")
            elif providers.setdefault(key, name) != name:
                cause = f"'{key}' is already provided by '{providers[key]}'"
                errors.add(("component", name, "provides"), cause)
    return providers


def check_declared_once(tables: Mapping[Key, Table], errors: ErrorList) -> None:
    declared: dict[str, Key] = {}
    for key, variable in (item for pair in tables.items() for item in _declarations(*pair)):
        if variable in declared:
            first = declared[variable]
            owner = f" of '{first[1]}'" if first[0] == "component" else ""
            errors.add(key, f"{variable} is already declared, in the {first[-1]}{owner}")
        declared.setdefault(variable, key)


def _declarations(key: Key, table: Table) -> Iterator[tuple[Key, str]]:
    for word in ("ports", "outputs"):
        for variable in table.get(word, ()):
            yield (*key, word), variable
    for position, step in enumerate(table.get("step", ())):
        yield from _declarations((*key, "step", position), step)
