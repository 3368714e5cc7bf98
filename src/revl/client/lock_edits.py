"""Which components run other packages than the lock now names, as after a `git pull`."""

from revl.core.errors import RevlError
from revl.decisions.staleness import Stale
from revl.manifest.model import Manifest
from revl.packages.lock_file import Lock, key_of, lock_path, read_lock, this_platform, version_in
from revl.packages.store import Store
from revl.servers.programs import can_open
from revl.state.journal.records import ComponentRecord, Records


def behind_the_lock(records: Records, manifest: Manifest) -> list[Stale]:
    try:
        lock = read_lock(lock_path(next(iter(manifest.sources))))
    except RevlError:  # a boot reports it
        return []
    names = (name for name, record in records.components.items() if _is_behind(record, lock))
    return [Stale(name, "the lock has other packages", "boot") for name in names]


def _is_behind(record: ComponentRecord, lock: Lock) -> bool:
    component, settings, instance = record.declaration, record.context.settings, record.instance
    store = Store(record.context.caller.cache_root)
    if component.is_on_demand or record.is_emitted or not (component.steps or component.run):
        return False
    files = lock.get(key_of(settings.packages), {}).get(this_platform())
    if files and store.folder_of(files) != settings.package_folder:
        return True
    if not ((server := component.server) and instance and instance.package_folder):
        return False
    files = lock.get(key_of(server.specs(server.version)), {}).get(this_platform())
    if not files or store.folder_of(files) == instance.package_folder:
        return False
    # Its data may be what keeps it at an older version.
    return can_open(server.kind, version_in(files, server.kind.packages[0]), instance.version)
