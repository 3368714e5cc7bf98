"""Keeps a private stack apart from the one that the developer works with."""

from revl.manifest.kinds.throwaway_data import with_throwaway_data
from revl.manifest.model import Component, Manifest, Settings, Variables, assignments_of
from revl.manifest.templates import made_from, names_in


def as_private(manifest: Manifest, caller: Variables) -> Manifest:
    """It keeps no data, leaves preferred ports free, and restarts nothing when a file is saved."""
    manifest = with_throwaway_data(manifest, caller)
    return manifest._replace(
        settings=manifest.settings._replace(preferred_ports={}, is_private=True),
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
    assignments = [one for holder in holders for one in assignments_of(holder)]
    found = made_from([*settings.ports, *settings.outputs, "REVL_STACK"], assignments)
    return found - {name for name, template in assignments if name in names_in(template)}
