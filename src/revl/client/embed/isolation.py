"""Keeps a private stack apart from the one that the developer works with."""

from collections.abc import Iterator

from revl.manifest.kinds.throwaway_data import with_throwaway_data
from revl.manifest.model import Component, Manifest, Settings, Variables, env_file_templates
from revl.manifest.templates import names_in


def as_private(manifest: Manifest, caller: Variables) -> Manifest:
    """It keeps no data, leaves preferred ports free, and restarts nothing when a file is saved."""
    manifest = with_throwaway_data(manifest, caller)
    return manifest._replace(
        settings=manifest.settings._replace(preferred_ports={}),
        components={
            name: one._replace(watch=(), watches_inputs=False)
            for name, one in manifest.components.items()
        },
    )


def addresses_in(manifest: Manifest) -> set[str]:
    """The variables that differ from stack to stack: ports, outputs, and what is made from them.

    An inherited value of one leads to another stack. That is not so for one that extends
    itself, as PATH does.
    """
    settings = manifest.settings
    holders: list[Component | Settings] = [settings, *manifest.components.values()]
    mentions = [
        (name, names_in(template)) for holder in holders for name, template in _assignments(holder)
    ]
    users: dict[str, list[str]] = {}
    for name, mentioned in mentions:
        for other in mentioned:
            users.setdefault(other, []).append(name)
    found = [*settings.ports, *settings.outputs, "REVL_STACK"]
    for name in found:
        found += users.pop(name, ())
    return set(found) - {name for name, mentioned in mentions if name in mentioned}


def _assignments(holder: Component | Settings) -> Iterator[tuple[str, str]]:
    yield from env_file_templates(holder)
    yield from holder.env.items()
    if isinstance(holder, Component):
        yield from holder.included_env.items()
