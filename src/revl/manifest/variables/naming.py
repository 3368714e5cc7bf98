"""Which variables a step names, and which are addresses that differ from one stack to the next."""

import re
from collections.abc import Iterable

from revl.manifest.model import (
    Command,
    Component,
    Settings,
    Step,
    address_templates,
    assignments_of,
    env_file_templates,
)
from revl.manifest.templates import made_from, names_in

_NAMED = r"\$\{?[#!]?([A-Za-z_][A-Za-z0-9_]*)"
# Build tools read these by themselves, so no command has to mention them.
_BUILD_VARIABLES = frozenset(
    {
        *("NODE_ENV", "BABEL_ENV", "RAILS_ENV", "RACK_ENV", "MIX_ENV", "APP_ENV"),
        *("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "PKG_CONFIG_PATH"),
        *("RUSTFLAGS", "RUSTUP_TOOLCHAIN", "GOOS", "GOARCH", "GOFLAGS", "JAVA_HOME"),
        *("BUNDLE_WITHOUT", "UV_PYTHON", "CMAKE_BUILD_TYPE"),
    }
)
_BUILD_PREFIXES = ("VITE_", "NEXT_PUBLIC_", "REACT_APP_", "NUXT_PUBLIC_", "EXPO_PUBLIC_", "CGO_")


def named_in(*commands: Command | None) -> set[str]:
    """The variables that these commands mention as `$NAME` or `${NAME}`."""
    texts = (one if isinstance(one, str) else " ".join(one) for one in commands if one)
    return {name for text in texts if "$" in text for name in re.findall(_NAMED, text)}


def declared_by(component: Component, step: Step) -> set[str]:
    """Those in its commands, and those in its `input_env` or else its component's `env`."""
    if step.input_env is not None:
        return named_in(step.up, step.down).union(step.input_env)
    # With `replicas`, revl itself puts the first one's ports into `env`.
    own = (k for k, v in component.env.items() if not (component.replicas and v == f"${{{k}_1}}"))
    return named_in(step.up, step.down).union(own)


def build_variables(names: Iterable[str]) -> set[str]:
    return {name for name in names if name in _BUILD_VARIABLES or name.startswith(_BUILD_PREFIXES)}


def addresses_of(component: Component, settings: Settings, ports: Iterable[str]) -> set[str]:
    """Ports, a server's variables, REVL_STACK, REVL_HOST, and what it sees made from them."""
    given = {*ports, *settings.ports, *settings.server_outputs, "REVL_STACK", "REVL_HOST"}
    files = [*env_file_templates(settings), *env_file_templates(component)]
    files += address_templates(settings)
    addresses = made_from(given, files)
    yielded = {name for name, _ in files}.intersection(settings.server_defaults)
    top = {name: template for name, template in settings.env.items() if name not in yielded}
    for table in (top, component.included_env, component.env):
        replaced = {name for name, template in table.items() if name not in names_in(template)}
        addresses = made_from(given | (addresses - replaced), table.items())
    return addresses


def withheld_from(
    component: Component, step: Step, settings: Settings, ports: Iterable[str]
) -> set[str]:
    """The addresses that its `up` does not get, so that its result cannot hold one."""
    if not step.creates:
        return set()
    unnamed = addresses_of(component, settings, ports) - declared_by(component, step)
    # `input_env` must be able to free an install from a VITE_API_URL that is made from a port.
    return unnamed - build_variables(unnamed) if step.input_env is None else unnamed


def templates_of(name: str, component: Component, settings: Settings) -> list[str]:
    """Each definition that the manifest and its env files have for this variable."""
    assignments = (*assignments_of(settings), *assignments_of(component))
    return [template for other, template in assignments if other == name]
