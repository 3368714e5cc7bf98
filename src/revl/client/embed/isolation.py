"""Keeps a private stack apart from the one that the developer works with."""

import os
from collections.abc import Collection
from typing import TYPE_CHECKING

from revl.manifest.model import Component, Manifest, Settings, assignments_of
from revl.manifest.templates import made_from, names_in
from revl.manifest.variables.environment import Caller
from revl.state.locations.location import Location

if TYPE_CHECKING:
    from revl.client.status import Status


def as_private(manifest: Manifest, keeps_originals: bool = False) -> Manifest:
    """It keeps no data, leaves preferred ports free, and restarts nothing when a file is saved."""
    manifest = manifest.with_throwaway_data()
    return manifest._replace(
        settings=manifest.settings._replace(
            preferred_ports={}, required_ports=(), is_private=True, keeps_originals=keeps_originals
        ),
        components={
            name: one._replace(watch=(), watches_inputs=False)
            for name, one in manifest.components.items()
        },
    )


def private_name() -> str:
    return f"private-{os.urandom(4).hex()}"


def remove_state_if_down(location: Location, is_surely_down: bool = False) -> None:
    import shutil

    if os.path.isdir(location.folder) and (is_surely_down or status_of(location).state == "down"):
        shutil.rmtree(location.folder)


def status_of(location: Location) -> "Status":
    from revl.client.status import read_status  # an ordinary run does without SQLite

    return read_status(location)


def without_addresses(caller: Caller, manifest: Manifest, given: Collection[str] = ()) -> Caller:
    foreign = addresses_in(manifest).difference(given)
    return caller._replace(
        variables={k: v for k, v in caller.variables.items() if k not in foreign}
    )


def addresses_in(manifest: Manifest) -> set[str]:
    """The variables that differ from stack to stack: ports, outputs, and what is made from them.

    An inherited value of one leads to another stack. That is not so for one that extends
    itself, as PATH does.
    """
    settings = manifest.settings
    holders: list[Component | Settings] = [settings, *manifest.components.values()]
    assignments = [one for holder in holders for one in assignments_of(holder)]
    found = made_from([*settings.ports, *settings.outputs, "REVL_STACK", "REVL_HOST"], assignments)
    return found - {name for name, template in assignments if name in names_in(template)}
