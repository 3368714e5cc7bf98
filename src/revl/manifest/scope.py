"""The variables that a command sees, layer by layer."""

from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter

from revl.manifest.model import NO_VARIABLES, Component, Settings, Variables
from revl.manifest.templates import Undefined, expand, names_in

# Told whether the table is the top-level one, the variable's name, and what is wrong.
OnError = Callable[[bool, str, ValueError], None]
NO_COMPONENT = Component("")


def _raise(_: bool, name: str, error: ValueError) -> None:
    raise ValueError(f"env.{name}: {error}")


class Scope:
    """Resolves environments for one manifest, as one caller booted it."""

    def __init__(
        self, settings: Settings, caller: Variables, fixed: Variables, on_error: OnError = _raise
    ) -> None:
        self._settings = settings
        self._caller = caller
        self._fixed = fixed  # ports and REVL_STACK
        self._output_names = frozenset(settings.outputs)
        self._on_error = on_error
        self._plain: Variables | None = None

    def variables(
        self, component: Component, outputs: Variables, account: Variables = NO_VARIABLES
    ) -> Variables:
        """`outputs` are those that are visible, and `account` is what another `user` changes."""
        is_plain = not (component.env or component.env_file_values or outputs or account)
        if is_plain and self._plain is not None:
            return self._plain
        given = {**self._fixed, **outputs}
        variables = {
            **self._settings.env_file_values,
            **component.env_file_values,
            **self._caller,
            **account,
            **given,
        }
        waiting: set[str] = set()  # values that are unset until an output is visible
        self._apply(self._settings.env, variables, given, waiting, is_top=True)
        self._apply(component.env, variables, given, waiting, is_top=False)
        if is_plain:
            self._plain = variables
        return variables

    def stack_variables(self, outputs: Variables) -> dict[str, str]:
        """The top-level environment, ports and outputs, without the rest of the caller's."""
        variables = self.variables(NO_COMPONENT, outputs)
        names = (*self._settings.env_file_values, *self._settings.env, *self._fixed, *outputs)
        return {name: variables[name] for name in names if name in variables}

    def _apply(
        self,
        table: Variables,
        variables: dict[str, str],
        given: Variables,
        waiting: set[str],
        is_top: bool,
    ) -> None:
        def lookup(name: str) -> str | None:
            # A caller's variable must not stand in for an output that is not visible.
            if is_top and name in self._output_names and name not in given:
                return None
            return variables.get(name)

        for name in self._in_order(table, is_top):
            if name in given:
                continue
            try:
                variables[name] = expand(table[name], lookup)
            except ValueError as error:
                missing = error.name if isinstance(error, Undefined) else None
                if missing in waiting or missing in self._output_names:
                    waiting.add(name)
                    variables.pop(name, None)
                else:
                    self._on_error(is_top, name, error)
                    variables[name] = ""

    def _in_order(self, table: Variables, is_top: bool) -> Iterator[str]:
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
            self._on_error(is_top, loop[0], ValueError(f"refers to itself: {' -> '.join(loop)}"))
            return iter(table)
