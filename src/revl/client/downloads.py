"""What a boot would fetch, for `revl plan`. It runs no program and writes no file."""

from collections.abc import Sequence
from typing import NamedTuple

from revl.client.packages import Locking, Pins
from revl.client.target import Target
from revl.core.errors import RevlError
from revl.host.process.accounts import account_variables
from revl.manifest.model import Component, Manifest
from revl.manifest.variables.environment import Context, Inherited, Resolver
from revl.packages.lock_file import Files, key_of, specs_in
from revl.packages.store import read_set
from revl.servers.data_folder import About, read_about
from revl.servers.data_home import DataHome
from revl.servers.instances import lasting_folder
from revl.servers.supply import Supply, foreseen_set


class Download(NamedTuple):
    packages: list[str]
    servers: list[str]  # none for the manifest's own `packages`
    size: int | None  # unknown until it is locked


def downloads_for(
    target: Target, manifest: Manifest, components: Sequence[Component]
) -> list[Download]:
    """Raises UsageError for a lock that cannot be read."""
    caller, settings = target.caller(), manifest.settings
    pins = Pins(manifest, target.location, target.variables, lambda _: None)
    pinned = pins.resolve(Locking.READ)
    downloads: dict[str, Download] = {}

    def add(key: str, files: Files | None, servers: list[str]) -> None:
        if not read_set(pins.store.folder_of(files or ())):
            size = sum(file.size for file in files) if files else None
            downloads.setdefault(key, Download(specs_in(key), [], size)).servers.extend(servers)

    if settings.packages:
        add(key := key_of(settings.packages), pinned.get(key), [])
        settings = settings._replace(package_folder=pins.store.folder_of(pinned.get(key, ())))
    # Ports and outputs have no values yet, so they stand for themselves.
    resolver = Resolver(target.location.id, {}, account_variables).with_ports_by_name(
        settings.ports
    )
    inherited = Inherited({name: name for name in settings.outputs if not name.endswith("_BIN")})
    home = DataHome.of(target.location, caller.variables)
    for one in components:
        if one.server:
            environment = resolver.for_service(one, Context(settings, caller), inherited)
            if found := foreseen_set(
                one.server, _about(one, home), environment, Supply(pinned, {})
            ):
                add(*found, [one.name])
    return list(downloads.values())


def _about(component: Component, home: DataHome) -> About | None:
    assert component.server
    folder = lasting_folder(component, home)
    try:
        about = read_about(folder, component.server.kind) if folder else None
    except (RevlError, OSError):  # the boot reports it
        return None
    return None if about and about.is_initialising else about
