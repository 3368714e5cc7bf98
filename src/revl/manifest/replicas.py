"""`replicas`: a component keeps its steps, and each copy of its `run` becomes one of its own."""

from collections.abc import Mapping

from revl.manifest.builder import Table
from revl.manifest.model import Component
from revl.manifest.syntax.errors import ErrorList
from revl.manifest.templates import names_in

NUMBER = "REVL_REPLICA"
_OF_THE_SERVICE = (
    *("run", "ready", "health", "restart", "max_restarts", "stop", "stop_signal"),
    *("pid_file", "tty", "watch", "ports", "url"),
)


def ports_of(table: Table) -> dict[str, int]:
    """Each variable that the stack gets, with the port that it prefers, or 0."""
    if "replicas" not in table:
        return dict(table.get("ports", ()))
    return {
        f"{variable}_{number}": port + number - 1 if 0 < port <= 65536 - number else 0
        for variable, port in table.get("ports", ())
        for number in range(1, table["replicas"] + 1)
    }


def as_first_replica(
    components: Mapping[str, Component], tables: Mapping[str, Table]
) -> dict[str, Component]:
    """The form in which their variables can be checked."""
    return {
        name: _numbered(component, 1) if "replicas" in tables[name] else component
        for name, component in components.items()
    }


def check_replicas(
    components: Mapping[str, Component], tables: Mapping[str, Table], errors: ErrorList
) -> None:
    for name, names in _names_of_replicas(tables).items():
        if taken := next((one for one in names if one in components), None):
            errors.add(("component", name, "replicas"), f"another component is named '{taken}'")
        component = components[name]
        own = {NUMBER, *component.ports, *component.env}
        used = {*names_in(component.pid_file), *names_in(component.cwd)}
        if component.pid_file and len(names) > 1 and own.isdisjoint(used):
            cause = f"the replicas would share this file; put ${{{NUMBER}}} in its name"
            errors.add(("component", name, "pid_file"), cause)


def with_replicas(
    components: Mapping[str, Component], tables: Mapping[str, Table]
) -> Mapping[str, Component]:
    """What needs a component, or comes after it, waits for all of its replicas too."""
    if not (replicas := _names_of_replicas(tables)):
        return components
    expanded = {}
    for name, component in components.items():
        if needed := tuple(one for need in component.needs for one in replicas.get(need, ())):
            component = component._replace(needs=component.needs + needed, needed_replicas=needed)
        if later := tuple(one for other in component.after for one in replicas.get(other, ())):
            component = component._replace(after=component.after + later)
        if name not in replicas:
            expanded[name] = component
            continue
        defaults = {field: Component._field_defaults[field] for field in _OF_THE_SERVICE}
        expanded[name] = _for_steps(component)._replace(**defaults, replicas=replicas[name])
        of_steps = {use for step in component.steps for use in step.uses or ()}
        for number, replica in enumerate(replicas[name], 1):
            expanded[replica] = _numbered(component, number)._replace(
                name=replica,
                replica_of=name,
                needs=(name, *component.needs),
                steps=(),
                uses=tuple(use for use in component.uses if use not in of_steps),
                watches_inputs=False,
            )
    return expanded


def _names_of_replicas(tables: Mapping[str, Table]) -> dict[str, tuple[str, ...]]:
    return {
        name: tuple(f"{name}.{number}" for number in range(1, table["replicas"] + 1))
        for name, table in tables.items()
        if "replicas" in table
    }


def _for_steps(component: Component) -> Component:
    """As the first replica, but with no needless number: gaining one would make its steps stale."""
    first = _numbered(component, 1)
    templates = (*component.env.values(), component.cwd, component.user, component.log_file)
    if any(NUMBER in names_in(template) for template in templates):
        return first
    return first._replace(env={name: value for name, value in first.env.items() if name != NUMBER})


def _numbered(component: Component, number: int) -> Component:
    own = {port: f"${{{port}_{number}}}" for port in component.ports}
    return component._replace(
        env={**component.env, **own, NUMBER: str(number)},
        ports=tuple(f"{port}_{number}" for port in component.ports),
    )
