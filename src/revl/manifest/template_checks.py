"""Expands every value before anything runs, with stand-ins for ports and outputs.

That finds each undefined name, and each probe address that makes no sense.
"""

import re
from collections.abc import Sequence

from revl.manifest import values
from revl.manifest.errors import ErrorList, Key
from revl.manifest.model import EXPANDED_PROBES, Component, Manifest, Variables
from revl.manifest.scope import NO_COMPONENT, Scope
from revl.manifest.templates import Undefined, expand, names_in

_STAND_IN = "\0"


def _stand_ins(names: Sequence[str]) -> dict[str, str]:
    return {name: _STAND_IN + name for name in names}


class TemplateCheck:
    def __init__(self, manifest: Manifest, caller: Variables, errors: ErrorList) -> None:
        settings = manifest.settings
        self._manifest = manifest
        self._errors = errors
        self._owners = {out: c.name for c in manifest.components.values() for out in c.outputs}
        self._bits = {name: 1 << place for place, name in enumerate(settings.outputs)}
        self._key: Key = ()
        self._known = [*caller, *settings.env_file_values, *settings.env, *settings.ports]
        # Ports that nothing expands would only make every scope larger.
        self._mentioned = dict.fromkeys(
            name for text in _templates(manifest) for name in names_in(text)
        )
        ports = [name for name in settings.ports if name in self._mentioned]
        self._outputs = [name for name in settings.outputs if name in self._mentioned]
        self._scope = Scope(settings, caller, _stand_ins([*ports, "REVL_STACK"]), self._env_error)

    def run(self, order: Sequence[str] | None) -> None:
        """Without an order, as after a cycle, every output counts as visible."""
        self._scope.variables(NO_COMPONENT, _stand_ins(self._outputs))
        self._check_braces((), self._manifest.settings.env)
        components = self._manifest.components
        visible: dict[str, int] = {}
        for name in order or components:
            component = components[name]
            inherited = 0 if order else -1
            for need in component.needs if order else ():
                inherited |= visible[need]
            visible[name] = inherited | sum({self._bits[out] for out in component.outputs})
            self._check(component, inherited, visible[name])

    def _check(self, component: Component, inherited: int, visible: int) -> None:
        self._key = ("component", component.name)
        variables = self._variables(component, visible)
        before = variables if inherited == visible else self._variables(component, inherited)
        self._check_braces(self._key, component.env)
        for name, template in component.env.items():
            if name not in variables:
                self._expand(("env", name), template, variables)
        self._expand(("cwd",), component.cwd, before)
        self._expand(("user",), component.user, before)
        for word, probe in (("ready", component.ready), ("health", component.health)):
            if probe and probe.kind in EXPANDED_PROBES:
                target = self._expand((word, probe.kind), str(probe.target), variables)
                self._check_address((word, probe.kind), probe.kind, target)

    def _check_braces(self, key: Key, env: Variables) -> None:
        """`PATH = "$PATH:bin"` is never meant as it stands."""
        for name, template in env.items():
            if re.search(rf"(^|:)\${re.escape(name)}(:|$)", template):
                self._errors.add((*key, "env", name), f"${name} is not expanded; write ${{{name}}}")

    def _variables(self, component: Component, visible: int) -> Variables:
        outputs = [name for name in self._outputs if visible & self._bits[name]]
        return self._scope.variables(component, _stand_ins(outputs))

    def _expand(self, key: Key, template: str, variables: Variables) -> str:
        try:
            return expand(template, variables.get)
        except ValueError as error:
            self._errors.add((*self._key, *key), self._explain(error))
            return _STAND_IN

    def _check_address(self, key: Key, kind: str, target: str) -> None:
        try:
            if kind == "tcp" and _STAND_IN not in target:
                values.tcp_address(target)
            elif kind == "http" and _STAND_IN not in target:
                values.http_address(target)
            elif kind == "http" and not target.startswith(("http://", "https://", _STAND_IN)):
                raise ValueError("expected a URL that starts with http:// or https://")
        except ValueError as error:
            self._errors.add((*self._key, *key), str(error))

    def _env_error(self, is_top: bool, name: str, error: ValueError) -> None:
        self._errors.add((*(() if is_top else self._key), "env", name), self._explain(error))

    def _explain(self, error: ValueError) -> str:
        if not isinstance(error, Undefined):
            return str(error)
        owner = self._owners.get(error.name)
        if owner is not None and ("component", owner) == self._key:
            return f"${{{error.name}}} is this component's own output, which comes too late here"
        if owner is not None:
            return f"${{{error.name}}} is an output of '{owner}'; add '{owner}' to `needs`"
        if self._key and error.name in self._manifest.settings.env:
            return f"${{{error.name}}} uses an output that is not visible here; add to `needs`"
        others = (name for name in (*self._known, *self._owners) if name != error.name)
        hint = self._errors.suggest(error.name, others)
        return f"{error}{hint or f'; set it, or write ${{{error.name}:-default}}'}"


def _templates(manifest: Manifest) -> list[str]:
    texts = list(manifest.settings.env.values())
    for component in manifest.components.values():
        texts += [*component.env.values(), *component.templates]
    return texts
