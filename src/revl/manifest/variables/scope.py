"""The variables that a command sees, layer by layer."""

import os
import re
from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter

from revl.manifest.model import NO_VARIABLES, Component, Settings, Variables, env_file_templates
from revl.manifest.templates import Lookup, Undefined, expand, names_in, size_of

# Told whether the table is the top-level one, the key within it, and what is wrong.
OnError = Callable[[bool, tuple[str, str], ValueError], None]
# Told the name and template of an env file's line, and what is surprising about it.
OnNotice = Callable[[str, str, str], None]
NO_COMPONENT = Component("")
INCLUDED_ENV = "included env"  # in a key, for the top-level `env` of an included manifest
# Linux starts no program with more, whatever the limit on its stack.
MOST_ENVIRONMENT_BYTES = 6 * 2**20


class TooLarge(ValueError):
    """Ends all expansion at once, where another error spoils one value."""


def _raise(_: bool, key: tuple[str, str], error: ValueError) -> None:
    raise ValueError(f"{'.'.join(key)}: {error}")


class _Layers:
    """One environment, while it is built."""

    def __init__(self, variables: Variables, given: Variables, waiting: set[str]) -> None:
        self.variables = dict(variables)
        self.given = given  # ports and outputs, which nothing replaces
        self.waiting = set(waiting)  # values that are unset until an output is visible
        self.expanded_bytes = 0


class Scope:
    """Resolves environments for one manifest, as one caller booted it."""

    def __init__(
        self,
        settings: Settings,
        caller: Variables,
        fixed: Variables,
        on_error: OnError = _raise,
        on_notice: OnNotice = lambda *_: None,
    ) -> None:
        self.expanded_bytes = 0  # in all the environments so far
        self._settings = settings
        self._caller = {**caller, **settings.package_env} if settings.package_env else caller
        self._fixed = {**fixed, "REVL_HOST": settings.host}  # with the ports and REVL_STACK
        self._output_names = frozenset(settings.outputs)
        self._on_error = on_error
        self._on_notice = on_notice
        self._plain: _Layers | None = None

    def variables(
        self, component: Component, outputs: Variables, account: Variables = NO_VARIABLES
    ) -> Variables:
        """`outputs` are those that are visible, and `account` is what another `user` changes."""
        has_own_layers = component.env_file_values or component.included_env or outputs or account
        if has_own_layers or component.cwd or component.folder:
            layers = self._below_own_env(component, outputs, account)
        else:
            layers = self._plain = self._plain or self._below_own_env(NO_COMPONENT, {}, {})
        if component.env:
            layers = _Layers(layers.variables, layers.given, layers.waiting)
            self._apply(component.env, layers, is_top=False)
        servers = (name for name in self._settings.server_outputs if name.endswith("_BIN"))
        last = [outputs[name] for name in servers if name in outputs]
        first = [f"{self._settings.package_folder}/bin"] if self._settings.package_folder else []
        if not (first or last or component is NO_COMPONENT):
            return layers.variables
        given = layers.variables.get("PATH", os.defpath).split(":")
        # A user's command runs in any folder, and `.venv/bin` still means the manifest's.
        path = [*first, *(self._anchored(given) if component is NO_COMPONENT else given), *last]
        if path == given:
            return layers.variables
        return {**layers.variables, "PATH": ":".join(dict.fromkeys(path))}

    def _anchored(self, path: list[str], folder: str = "") -> list[str]:
        """With the relative entries that a manifest has added made absolute."""
        own, top = ("", *self._caller.get("PATH", "").split(":")), self._settings.folder
        return [one if one in own else os.path.join(top, folder, one) for one in path]

    def _search_beside_manifest(self, layers: _Layers, folder: str = "") -> None:
        """For a component in another folder: a relative entry is tried there, and then here."""
        given = layers.variables.get("PATH", "").split(":")
        if (anchored := self._anchored(given, folder)) != given:
            both = (one for pair in zip(given, anchored, strict=True) for one in pair)
            layers.variables["PATH"] = ":".join(dict.fromkeys(both))

    def stack_variables(self, outputs: Variables) -> dict[str, str]:
        """The top-level environment, ports and outputs, without the rest of the caller's."""
        variables = self.variables(NO_COMPONENT, outputs)
        shown = (name for name in outputs if name not in self._settings.server_outputs)
        names = (*self._settings.env_file_values, *self._settings.env, *self._fixed, *shown)
        changed = (x for x in self._settings.readdressed if variables.get(x) != self._caller.get(x))
        names = (*changed, *names)
        if self._settings.package_folder:
            names = ("PATH", *self._settings.package_env, *names)
        return {name: variables[name] for name in names if name in variables}

    def _below_own_env(
        self, component: Component, outputs: Variables, account: Variables
    ) -> _Layers:
        inherited, given = {**self._caller, **account}, {**self._fixed, **outputs}
        layers = _Layers(inherited | given, given, set())
        self._apply_env_files(component, inherited, layers)
        self._readdress(layers)
        top = self._settings.env
        if defaults := self._settings.server_defaults:
            kept = {*self._settings.env_file_values, *component.env_file_values}
            # What does not need the server goes on seeing the caller's DB_HOST.
            kept.update(name for name in inherited if f"REVL_{name}" not in outputs)
            top = {
                name: text for name, text in top.items() if not (name in defaults and name in kept)
            }
        self._apply(top, layers, is_top=True)
        if component.cwd or component.folder:
            self._search_beside_manifest(layers)
        self._apply(component.included_env, layers, is_top=True, word=INCLUDED_ENV)
        if component.cwd and component.folder:
            self._search_beside_manifest(layers, component.folder)
        return layers

    def _readdress(self, layers: _Layers) -> None:
        """An address from `.env` is set only if it had to change, and only in place of itself."""
        for name, (written, template, unchanged) in self._settings.readdressed.items():
            value = expand(template, self._fixed.get, lambda _: "")
            if value != unchanged and layers.variables.get(name, written) == written:
                layers.variables[name] = value

    def _apply_env_files(self, component: Component, inherited: Variables, layers: _Layers) -> None:
        """Line by line, as a shell would. The caller's value wins, unless the line extends it."""
        overridden: dict[str, str] = {}
        for holder in (self._settings, component):
            for name, template in env_file_templates(holder):
                if name in layers.given:
                    continue
                self._apply_line(name, template, layers, is_top=holder is self._settings)
                overridden.pop(name, None)
                if name in inherited and name not in names_in(template):
                    if layers.variables.get(name) != inherited[name]:
                        overridden[name] = template
                    layers.variables[name] = inherited[name]
        for name, template in overridden.items():
            tables = (self._settings.env, component.included_env, component.env)
            if not any(name in table for table in tables):
                is_bare = re.search(rf"\${re.escape(name)}\b", template)
                advice = f"; write ${{{name}}}, with braces, to extend it" if is_bare else ""
                self._on_notice(name, template, f"is overridden by your environment{advice}")

    def _apply_line(self, name: str, template: str, layers: _Layers, is_top: bool) -> None:
        def as_written(missing: str) -> str | None:
            if missing in layers.waiting or missing in self._output_names:
                return None
            remark = (
                f"keeps the text ${{{missing}}}, as no earlier line or your environment sets it"
            )
            self._on_notice(name, template, remark)
            return f"${{{missing}}}"

        self._set(("env_file", name), template, layers, is_top, as_written)

    def _apply(self, table: Variables, layers: _Layers, is_top: bool, word: str = "env") -> None:
        for name in self._in_order(table, is_top, word):
            if name not in layers.given:
                self._set((word, name), table[name], layers, is_top)

    def _set(
        self,
        key: tuple[str, str],
        template: str,
        layers: _Layers,
        is_top: bool,
        if_undefined: Lookup = lambda _: None,
    ) -> None:
        def lookup(other: str) -> str | None:
            # A caller's variable must not stand in for an output that is not visible.
            if is_top and other in self._output_names and other not in layers.given:
                return None
            return variables.get(other)

        name, variables = key[1], layers.variables
        try:
            variables[name] = expand(template, lookup, if_undefined)
        except ValueError as error:
            missing = error.name if isinstance(error, Undefined) else None
            if missing in layers.waiting or missing in self._output_names:
                layers.waiting.add(name)
                variables.pop(name, None)
            else:
                self._on_error(is_top, key, error)
                variables[name] = ""
        size = size_of(variables.get(name, "")) if "${" in template else 0
        self.expanded_bytes += size
        layers.expanded_bytes += size
        if layers.expanded_bytes > MOST_ENVIRONMENT_BYTES:
            limit = f"{MOST_ENVIRONMENT_BYTES // 2**20} MiB"
            excess = TooLarge(f"with this, the variables expand to more than the limit of {limit}")
            self._on_error(is_top, key, excess)
            raise excess

    def _in_order(self, table: Variables, is_top: bool, word: str) -> Iterator[str]:
        """Each name after those that it mentions. A name in its own value is the layer below."""
        mentions = {
            name: [other for other in names_in(template) if other in table and other != name]
            for name, template in table.items()
        }
        if not any(mentions.values()):
            return iter(table)
        try:
            return iter(list(TopologicalSorter(mentions).static_order()))
        except CycleError as error:
            loop = error.args[1][::-1]
            cause = ValueError(f"refers to itself: {' -> '.join(loop)}")
            self._on_error(is_top, (word, loop[0]), cause)
            return iter(table)
