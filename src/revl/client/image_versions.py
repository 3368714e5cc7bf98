"""Which version runs for an image's tag, as the channel and this machine do not have them all."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress

from revl.core.errors import RevlError
from revl.manifest.model import Server, Variables
from revl.packages.jobs import Job, run_job
from revl.packages.lock_file import CHANNEL, key_of, lock_path, read_lock, this_platform, version_in
from revl.packages.store import Store
from revl.servers.programs import choose_program, is_version, major_of, numbers_in
from revl.state.locations.location import Location
from revl.state.locations.user_folders import cache_root

_SECONDS_BETWEEN_ASKING = 7 * 24 * 3600


class ImageVersions:
    def __init__(self, location: Location, caller: Variables, may_ask: bool) -> None:
        self._location = location
        self._caller = caller
        self._may_ask = may_ask
        self._store = Store(cache_root())

    def choose(self, name: str, server: Server, may_differ: bool) -> str:
        """Empty for any version. Raises RevlError if none will do."""
        kind, wanted = server.kind, server.version
        if not kind.packages:
            if may_differ and self._why_not_installed(name, server):
                server = server._replace(version="")
            if cause := self._why_not_installed(name, server):
                raise RevlError(cause)
            return server.version
        if not wanted or self._store.pinned(key_of(server.specs(wanted))):
            return wanted
        locked = self._locked(kind.packages[0])
        if _has(locked, wanted):
            return wanted
        known = self._in_channel(kind.packages[0], wanted)
        if _has(known or (), wanted) or not self._why_not_installed(name, server):
            return wanted
        if may_differ and (others := sorted(known or locked, key=numbers_in)):
            newer = [one for one in others if numbers_in(one) > numbers_in(wanted)]
            return ".".join(map(str, numbers_in((newer or others[::-1])[0])[:2]))
        if known is None:  # the boot says why the channel is out of reach
            return wanted
        majors = (".".join(map(str, major_of(kind, one))) for one in sorted(known, key=numbers_in))
        listed = ", ".join(dict.fromkeys(majors)) or "none for this platform"
        raise RevlError(f"there is no build of {kind.name} {wanted}; {CHANNEL} has {listed}")

    def _why_not_installed(self, name: str, server: Server) -> str:
        folder = os.path.dirname(self._location.manifest)
        try:
            choose_program(name, server, "", self._caller, folder, self._store.cache_root)
        except RevlError as error:
            return str(error)
        return ""

    def _locked(self, package: str) -> list[str]:
        sets = read_lock(lock_path(self._location.manifest)).values()
        versions = (version_in(one.get(this_platform(), ()), package) for one in sets)
        return list(filter(None, versions))

    def _in_channel(self, package: str, wanted: str) -> list[str] | None:
        """None if that is not known."""
        known, asked_at = self._store.versions_of(package)
        is_due = time.time() - asked_at > _SECONDS_BETWEEN_ASKING and not _has(known or (), wanted)
        if self._may_ask and is_due:
            with suppress(RevlError):
                job = Job(self._store.cache_root, package, this_platform(), only_lists=True)
                run_job(job, lambda _: None)
            known = self._store.versions_of(package)[0]
        return known


def _has(versions: Iterable[str], wanted: str) -> bool:
    return any(is_version(one, wanted) for one in versions)
