"""Gives a manifest the files of its packages: from the lock, and else by solving and locking."""

import fcntl
import os
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto

from revl.core.errors import RevlError
from revl.manifest.model import Manifest, Variables
from revl.manifest.syntax.sources import digest_of
from revl.packages.jobs import Job, Unavailable, check_online, run_job
from revl.packages.lock_file import (
    Files,
    Lock,
    key_of,
    lock_path,
    name_in,
    read_lock,
    specs_in,
    this_platform,
    version_in,
    write_lock,
)
from revl.packages.store import Store, read_set
from revl.state.locations.location import Location
from revl.state.locations.user_folders import cache_root

Tell = Callable[[str], None]


class Locking(Enum):
    READ = auto()  # as it is, and fetch nothing
    ADD = auto()  # what this platform lacks
    COMPLETE = auto()  # what any of its platforms lacks, and drop what is not used
    UPDATE = auto()


def sets_of(manifest: Manifest) -> set[str]:
    """The keys of those that a lock pins: `packages`, and each `use` with a version."""
    servers = (one.server for one in manifest.components.values() if one.server)
    specs = [server.specs(server.version) for server in servers if server.version]
    return {key_of(one) for one in (manifest.settings.packages, *specs) if one}


def with_packages(
    manifest: Manifest,
    location: Location,
    caller: Callable[[], Variables],
    tell: Tell,
    is_locked: bool,
    is_dry: bool,
) -> Manifest:
    """Unless it only reads, `packages` are installed too, as every command needs them."""
    pins = Pins(manifest, location, caller, tell)
    if is_locked:
        pins.check_complete()
    found = pins.resolve(Locking.READ if is_dry else Locking.ADD)
    sources = {**manifest.sources, pins.path: digest_of(pins.path)}
    manifest = manifest._replace(pins=found, unavailable=pins.unavailable, sources=sources)
    if not manifest.settings.packages:
        return manifest
    key = key_of(manifest.settings.packages)
    if key in pins.unavailable:
        raise RevlError(pins.unavailable[key])
    folder = pins.store.folder_of(found.get(key, ()))
    if not (installed := read_set(folder)):
        check_online(key, os.environ)
        if not is_dry:
            pins.fetch(Job(pins.store.cache_root, key, this_platform(), found[key]))
            installed = read_set(folder)
    variables = installed.variables if installed else {}
    return manifest._replace(
        settings=manifest.settings._replace(package_folder=folder, package_env=variables)
    )


def packages_to_fetch(pinned: Manifest) -> str:
    """The key of its `packages`, unless they are installed."""
    settings = pinned.settings
    is_lacking = settings.packages and not read_set(settings.package_folder)
    return key_of(settings.packages) if is_lacking else ""


class Pins:
    def __init__(
        self, manifest: Manifest, location: Location, caller: Callable[[], Variables], tell: Tell
    ) -> None:
        self.store = Store(cache_root())
        self.path = lock_path(location.manifest)
        self.unavailable: dict[str, str] = {}  # why a set has no files here
        self._manifest = manifest
        self._location = location
        self._caller = caller
        self._tell = tell
        self._platform = this_platform()

    def check_complete(self) -> None:
        lock = read_lock(self.path)
        if lacking := sorted(
            key for key in self._teams_sets() if self._platform not in lock.get(key, ())
        ):
            raise RevlError(
                f"{self.path} lacks {', '.join(lacking)} for {self._platform}, and --locked "
                "forbids a change. Run `revl lock`, and commit the file"
            )

    def resolve(self, locking: Locking) -> dict[str, Files]:
        """The files of each set on this platform. Raises RevlError."""
        wanted, teams, lock = sets_of(self._manifest), self._teams_sets(), read_lock(self.path)
        lacking = any(self._platform not in lock.get(key, ()) for key in teams)
        if locking in (Locking.COMPLETE, Locking.UPDATE) or (lacking and locking is Locking.ADD):
            with open(self._location.source, "rb") as turn:  # the lock may not exist yet
                with suppress(OSError):  # NFS locks only a file that is open for writing
                    fcntl.flock(turn, fcntl.LOCK_EX)
                lock = self._amend(read_lock(self.path), teams, locking)
        found = {}
        for key in wanted:
            files = (
                lock.get(key, {}).get(self._platform) if key in teams else self._own(key, locking)
            )
            if files:
                found[key] = files
        return found

    def fetch(self, job: Job) -> Files:
        try:
            return run_job(job, self._tell)
        finally:
            self.store.sweep()

    def _teams_sets(self) -> set[str]:
        """The lock must not depend on anyone's local file."""
        if self._location.compose_files:  # which a colleague with Docker shares, and no lock
            return set()
        if not self._manifest.overrides:
            return sets_of(self._manifest)
        from revl.client.manifests import load_stack

        words = {word for override in self._manifest.overrides for word in override.key}
        is_whole_table = any(len(override.key) < 3 for override in self._manifest.overrides)
        if not is_whole_table and words.isdisjoint(("use", "with", "packages", "include")):
            return sets_of(self._manifest)
        try:
            return sets_of(load_stack(self._location, self._caller(), has_local_files=False))
        except RevlError:
            # It needs its local file, so only the lock itself says what is the team's.
            return set(read_lock(self.path))

    def _own(self, key: str, locking: Locking) -> Files | None:
        files = self.store.pinned(key)
        is_due = locking is Locking.UPDATE or (not files and locking is not Locking.READ)
        if is_due and (solved := self._solve(key, self._platform, {})):
            self.store.pin(key, files := solved)
        return files

    def _amend(self, old: Lock, keys: set[str], locking: Locking) -> Lock:
        platforms = [self._platform]
        if locking is not Locking.ADD:
            platforms += sorted({one for known in old.values() for one in known} - {self._platform})
        # A boot may yet be refused, and then the manifest goes back to what is locked.
        lock: Lock = dict(old) if locking is Locking.ADD else {}
        for key in sorted(keys):
            known = {} if locking is Locking.UPDATE else dict(old.get(key, {}))
            for platform in platforms:
                if platform not in known and (files := self._solve(key, platform, known)):
                    known[platform] = files
            if self._platform not in known and locking is not Locking.ADD:
                raise RevlError(self.unavailable[key])
            if known:
                lock[key] = known
        is_added = any(
            self._platform in known and self._platform not in old.get(key, ())
            for key, known in lock.items()
        )
        if lock != old and (is_added or locking is not Locking.ADD):
            write_lock(self.path, lock)
            self._tell(f"wrote {self.path}")
        return lock

    def _solve(self, key: str, platform: str, known: dict[str, Files]) -> Files | None:
        """At the versions that the other platforms have, where those exist."""
        versions = {
            file.name_version_build[0]: file.name_version_build[1]
            for files in known.values()
            for file in files
        }
        try:
            return self.fetch(
                Job(self.store.cache_root, key, platform, installs=False, versions=versions)
            )
        except Unavailable as error:
            if platform == self._platform:
                self.unavailable[key] = str(error)
            else:
                self._tell(f"{error}. A boot on {platform} will lock it there")
        return None


def sets_in_use(state_root: str) -> set[str]:
    """The folders of those that a live stack has."""
    from revl.state.locations.neighbours import Neighbours

    stacks = Neighbours(Location("", "", state_root)).read(cache_root())
    records = [record for stack in stacks for record in stack.records.components.values()]
    in_use = {record.context.settings.package_folder for record in records}
    return in_use | {record.instance.package_folder for record in records if record.instance}


def locked_versions(lock: Lock) -> dict[str, str]:
    """Of the packages that each set asks for, by spec, on this platform."""
    files = {key: platforms.get(this_platform(), ()) for key, platforms in lock.items()}
    return {
        spec: version_in(found, name_in(spec))
        for key, found in files.items()
        for spec in specs_in(key)
    }
