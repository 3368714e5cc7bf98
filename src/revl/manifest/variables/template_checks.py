"""Expands every value before anything runs, with stand-ins for ports and outputs.

That finds each undefined name, each probe address that makes no sense, and what is too large.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from revl.manifest.model import EXPANDED_PROBES, Component, Manifest, Variables
from revl.manifest.syntax import values
from revl.manifest.syntax.errors import ErrorList, Key
from revl.manifest.templates import MOST_BYTES, Undefined, expand, names_in, size_of
from revl.manifest.variables.notices import Notices
from revl.manifest.variables.scope import (
    INCLUDED_ENV,
    MOST_ENVIRONMENT_BYTES,
    NO_COMPONENT,
    Scope,
    TooLarge,
)

_STAND_IN = "\0"
# The supervisor holds every component's values at once.
_MOST_EXPANDED_BYTES = 64 * 2**20
_OVERHEAD = 9  # bytes of each string that a program starts with: its pointer and its NUL
_ADDED_LATER = 2048  # the shell's words, and the variables that revl sets for one command
_TOO_LONG = f"is longer than the limit of {MOST_BYTES // 1024} KiB"


def _stand_ins(names: Sequence[str]) -> dict[str, str]:
    return {name: _STAND_IN + name for name in names}


class TemplateCheck:
    def __init__(
        self,
        manifest: Manifest,
        caller: Variables,
        errors: ErrorList,
        notices: Notices,
        homes: Mapping[str, Key],
    ) -> None:
        """`homes` has the key of each component's manifest."""
        settings = manifest.settings
        self._manifest = manifest
        self._errors = errors
        self._owners = {out: c.name for c in manifest.components.values() for out in c.outputs}
        self._bits = {name: 1 << place for place, name in enumerate(settings.outputs)}
        self._homes = homes
        self._key: Key = ()
        self._component = NO_COMPONENT
        self._known = [*caller, *settings.env_file_values, *settings.env, *settings.ports]
        # Ports that nothing expands would only make every scope larger.
        self._mentioned = dict.fromkeys(
            name for text in _templates(manifest) for name in names_in(text)
        )
        ports = [name for name in settings.ports if name in self._mentioned]
        self._outputs = [name for name in settings.outputs if name in self._mentioned]
        # One that an env file sets too replaces that line, which then deserves no notice.
        in_files = {*settings.env_file_values}.union(
            *(component.env_file_values for component in manifest.components.values())
        )
        ports += [name for name in settings.ports if name in in_files]
        fixed = _stand_ins([*ports, "REVL_STACK"])
        self._scope = Scope(settings, caller, fixed, self._env_error, notices.add)
        self._shared_sizes: dict[str, int] = {}  # of the variables that every component gets
        self._room = _most_bytes_in_all()  # that those leave
        self._expanded_bytes = 0  # outside variables

    def run(self, order: Sequence[str] | None) -> None:
        """Without an order, as after a cycle, every output counts as visible."""
        with suppress(TooLarge):  # which has been reported
            self._check_all(order)

    def _check_all(self, order: Sequence[str] | None) -> None:
        shared = self._scope.variables(NO_COMPONENT, _stand_ins(self._outputs))
        settings = self._manifest.settings
        self._check_lengths(_sizes(shared, settings.env), "env")
        in_files = settings.env_file_values.keys() - settings.env.keys()
        self._check_lengths(_sizes(shared, in_files), "env_file")
        self._shared_sizes = _sizes(shared, shared)
        self._check_room(size := _total(self._shared_sizes.values()))
        self._room -= size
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
        self._key, self._component = ("component", component.name), component
        variables = self._variables(component, visible)
        before = variables if inherited == visible else self._variables(component, inherited)
        self._check_braces(self._key, component.env)
        for name, template in component.env.items():
            if name not in variables:
                self._expand(("env", name), template, variables)
        self._expand(("cwd",), component.cwd, before)
        self._expand(("user",), component.user, before)
        self._expand(("log_file",), component.log_file, before)
        self._expand(("pid_file",), component.pid_file, variables)
        for word, probe in (("ready", component.ready), ("health", component.health)):
            if probe and probe.kind in EXPANDED_PROBES:
                target = self._expand((word, probe.kind), str(probe.target), variables)
                self._check_address((word, probe.kind), probe.kind, target, str(probe.target))
        if component.url:
            page = self._expand(("url",), component.url, variables)
            self._check_address(("url",), "http", page, component.url)
        self._check_sizes(component, variables)

    def _check_sizes(self, component: Component, variables: Variables) -> None:
        own = _sizes(variables, component.env)
        in_files = _sizes(variables, component.env_file_values.keys() - own)
        self._check_lengths(own, "env")
        if component.included_env:
            self._check_braces(self._homes[component.name], component.included_env)
            included = _sizes(variables, component.included_env.keys() - own)
            self._check_lengths(included, "env", self._homes[component.name])
            own |= included
        self._check_lengths(in_files, "env_file")
        words = ([one] if isinstance(one, str) else one for one in component.commands)
        commands = [list(map(size_of, one)) for one in words]
        if any(max(sizes) >= MOST_BYTES for sizes in commands):
            self._errors.add(self._key, f"a command {_TOO_LONG}; put it in a script")
        own |= in_files
        replaced = (self._shared_sizes[name] for name in own if name in self._shared_sizes)
        added = _total(own.values()) - _total(replaced)
        self._check_room(added + max(map(_total, commands), default=0))
        if self._expanded_bytes + self._scope.expanded_bytes > _MOST_EXPANDED_BYTES:
            limit = f"{_MOST_EXPANDED_BYTES // 2**20} MiB"
            self._give_up(f"with this, the manifest expands to more than the limit of {limit}")

    def _check_lengths(self, sizes: dict[str, int], word: str, table: Key = ()) -> None:
        for name, size in sizes.items():
            if size >= MOST_BYTES:
                self._errors.add((*(table or self._key), word, name), _TOO_LONG)

    def _check_room(self, size: int) -> None:
        if size > self._room:
            limit = f"{_most_bytes_in_all() // 1024} KiB"
            self._give_up(f"the environment is too large to start a command; the limit is {limit}")

    def _give_up(self, cause: str) -> None:
        self._errors.add(self._key, cause)
        raise TooLarge(cause)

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
            text = expand(template, variables.get)
        except ValueError as error:
            self._errors.add((*self._key, *key), self._explain(error))
            return _STAND_IN
        self._expanded_bytes += size_of(text)
        return text

    def _check_address(self, key: Key, kind: str, target: str, written: str) -> None:
        try:
            if kind == "tcp" and _STAND_IN not in target:
                values.tcp_address(target)
            elif kind == "http" and _STAND_IN not in target:
                values.http_address(target)
            elif kind == "http" and not target.startswith(("http://", "https://", _STAND_IN)):
                raise ValueError("expected a URL that starts with http:// or https://")
        except ValueError as error:
            # As it was written, since a variable in it may hold a password.
            cause = str(error).replace(f"'{target}'", f"'{written}'", 1)
            self._errors.add((*self._key, *key), cause)

    def _env_error(self, is_top: bool, key: Key, error: ValueError) -> None:
        if key[0] == INCLUDED_ENV:
            key = (*self._homes[self._component.name], "env", *key[1:])
        self._errors.add((*(() if is_top else self._key), *key), self._explain(error))

    def _explain(self, error: ValueError) -> str:
        if not isinstance(error, Undefined):
            return str(error)
        owner = self._owners.get(error.name)
        if owner is not None and ("component", owner) == self._key:
            return f"${{{error.name}}} is this component's own output, which comes too late here"
        if owner is not None:
            return f"${{{error.name}}} is an output of '{owner}'; add '{owner}' to `needs`"
        included = self._component.included_env
        if self._key and (error.name in self._manifest.settings.env or error.name in included):
            return f"${{{error.name}}} uses an output that is not visible here; add to `needs`"
        others = (name for name in (*self._known, *included, *self._owners) if name != error.name)
        hint = self._errors.suggest(error.name, others)
        return f"{error}{hint or f'; set it, or write ${{{error.name}:-default}}'}"


def _templates(manifest: Manifest) -> list[str]:
    texts = [*manifest.settings.env.values(), *manifest.settings.env_file_lines]
    for component in manifest.components.values():
        texts += [*component.env.values(), *component.templates, *component.env_file_lines]
        texts += [component.url] if component.url else ()
        texts += component.included_env.values() if component.included_env else ()
    return texts


def _most_bytes_in_all() -> int:
    """That the system allows for a command's words and variables together."""
    limit = os.sysconf("SC_ARG_MAX") if hasattr(os, "sysconf") else -1
    most = limit if 0 < limit < MOST_ENVIRONMENT_BYTES else MOST_ENVIRONMENT_BYTES
    return most - _ADDED_LATER


def _sizes(variables: Variables, names: Iterable[str]) -> dict[str, int]:
    return {x: size_of(x) + 1 + size_of(variables[x]) for x in names if x in variables}


def _total(sizes: Iterable[int]) -> int:
    return sum(size + _OVERHEAD for size in sizes)
