"""The variables, folder and user that a command runs with, and which of them count as a change."""

import os
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from revl.core.errors import RevlError
from revl.manifest.model import NO_VARIABLES, Component, Settings, Step, Variables
from revl.manifest.templates import expand, names_in
from revl.manifest.variables.exports import noted_for_command
from revl.manifest.variables.misdirection import misdirection
from revl.manifest.variables.naming import named_in, withheld_from
from revl.manifest.variables.scope import Scope


class Caller(NamedTuple):
    """What commands inherit from whoever asked for them."""

    variables: Variables
    umask: int
    open_files: int
    cache_root: str = ""
    cache_size: int = 0


class Context(NamedTuple):
    """What the components of one boot share."""

    settings: Settings
    caller: Caller


class Inherited(NamedTuple):
    """What a component gets from all that it needs, directly or not."""

    outputs: Variables = NO_VARIABLES
    ports: frozenset[str] = frozenset()


class Environment(NamedTuple):
    context: Context
    variables: Variables
    # What the manifest says of each variable that counts as a change. The rest of the caller's
    # variables do not count, nor do the ports of unrelated components.
    counted: Mapping[str, str | None]
    cwd: str
    user: str
    error: str = ""  # why no command can run with it

    def differences(self, other: "Environment") -> list[str]:
        """The variables that have changed, then `cwd` and `user` if they have."""
        if self is other:
            return []
        changed = [
            name
            for name in {**self.counted, **other.counted}
            if self.counted.get(name) != other.counted.get(name)
            and self.variables.get(name) != other.variables.get(name)
        ]
        if self.cwd != other.cwd and os.path.normpath(self.cwd) != os.path.normpath(other.cwd):
            changed.append("`cwd`")
        return changed if self.user == other.user else [*changed, "`user`"]


class Resolver:
    """Works out environments for one stack, with the ports that it has now."""

    def __init__(
        self, stack_id: str, ports: Mapping[str, int | str], account_of: Callable[[str], Variables]
    ) -> None:
        """`account_of` gives the variables that another `user` changes, or raises RevlError."""
        self.ports = ports
        self._stack_id = stack_id
        self._account_of = account_of
        # By identity. Each holds its context, so that the number is not used again.
        self._scopes: dict[int, tuple[Context, Scope]] = {}
        self._plain: dict[int, Environment] = {}

    def for_step(
        self, component: Component, step: Step, context: Context, inherited: Inherited
    ) -> Environment:
        named = named_in(step.up, step.down).union(step.input_env or ())
        environment = self._resolve(component, context, inherited, named)
        if not step.creates and (step.role == "setup" or not component.server):
            environment = self._guarded(environment, inherited.ports.union(component.ports))
        withheld = withheld_from(component, step, context.settings, self.ports)
        if withheld.isdisjoint(environment.counted):
            return environment
        counted = {k: value for k, value in environment.counted.items() if k not in withheld}
        return environment._replace(counted=counted)

    def for_service(
        self, component: Component, context: Context, inherited: Inherited
    ) -> Environment:
        """Also for its probes, its `stop`, and `revl exec`."""
        named = named_in(component.run).union(component.ports)
        environment = self._resolve(component, context, inherited, named)
        return environment if component.server else self._guarded(environment, inherited.ports)

    def page_of(self, component: Component, context: Context, outputs: Variables) -> str:
        """Empty if it has none, or if that needs an output that is not there yet."""
        from revl.manifest.syntax.values import http_address

        template, is_probe = component.page
        try:
            text = expand(template, self.scope(context).variables(component, outputs).get).strip()
            url, (host, _) = http_address(text)
        except ValueError:
            return ""
        if not is_probe:
            return text
        if host in ("localhost", "127.0.0.1", "0.0.0.0", "::1", "::"):
            host = context.settings.host
        elif not (host.endswith(".localhost") or host.startswith("127.")):
            return ""  # it only waits for another machine
        return f"{url.scheme}://{host}{f':{url.port}' if url.port else ''}/"

    def with_ports_by_name(self, names: Collection[str]) -> "Resolver":
        ports = {**self.ports, **{name: name for name in names}}
        return Resolver(self._stack_id, ports, self._account_of)

    def scope(self, context: Context) -> Scope:
        if id(context) not in self._scopes:
            settings, caller = context
            ports = {name: str(port) for name, port in self.ports.items()}
            fixed = {name: ports.pop(name) for name in settings.ports if name in ports}
            fixed["REVL_STACK"] = self._stack_id
            # A port that was added since is visible too, but replaces nothing.
            later = {k: v for k, v in ports.items() if k not in settings.env_file_values}
            scope = Scope(settings, {**later, **caller.variables}, fixed)
            self._scopes[id(context)] = context, scope
        return self._scopes[id(context)][1]

    def _guarded(self, environment: Environment, seen: Collection[str]) -> Environment:
        settings = environment.context.settings
        if environment.error or not settings.dialled_ports:
            return environment
        error = misdirection(settings, self.ports, seen, environment.variables)
        return environment._replace(error=error) if error else environment

    def _resolve(
        self, component: Component, context: Context, inherited: Inherited, named: Collection[str]
    ) -> Environment:
        ports = [*sorted(inherited.ports), *sorted(name for name in named if name in self.ports)]
        has_own = component.env or component.env_file_values or any(component.templates)
        if has_own or component.folder or component.included_env or ports or inherited.outputs:
            return self._build(component, context, inherited.outputs, ports)
        if id(context) not in self._plain:  # one object, which the journal stores once
            self._plain[id(context)] = self._build(component, context, NO_VARIABLES, ())
        return self._plain[id(context)]

    def _build(
        self, component: Component, context: Context, outputs: Variables, ports: Collection[str]
    ) -> Environment:
        settings, scope = context.settings, self.scope(context)
        variables, cwd, user, error = context.caller.variables, component.cwd, component.user, ""
        try:
            variables = scope.variables(component, outputs)
            user = expand(component.user, variables.get)
            if account := self._account_of(user):
                variables = scope.variables(component, outputs, account)
            cwd = expand(component.cwd, variables.get)
        except (ValueError, RevlError) as cause:
            error = str(cause)
        expanded = (name for template in component.templates for name in names_in(template))
        lines = (*settings.env_file_lines, *component.env_file_lines)
        built = (line.partition("=")[0] for line in lines if "${" in line)
        tables = (*settings.readdressed, *settings.env, *component.included_env, *component.env)
        names = (*tables, *built, *expanded, *ports, *outputs)
        counted = {
            **settings.env_file_values,
            **component.env_file_values,
            **{name: variables.get(name) for name in names},
        }
        # An update of the lock is a change, although another PATH in the caller is not.
        if settings.package_folder:
            counted["PATH"] = f"{settings.package_folder}:{counted.get('PATH', '')}"
        folder = os.path.join(settings.folder, *filter(None, (component.folder, cwd)))
        variables = noted_for_command(variables, context.caller.variables, component.env)
        return Environment(context, variables, counted, folder, user, error)
