"""The user's other stacks, which may be working in the same folder as this one."""

import fcntl
import os
import time
from contextlib import suppress
from typing import NamedTuple

from revl.core.errors import RevlError
from revl.host.files.lock import lock_holder
from revl.host.files.small_files import hashed_name, signature_of
from revl.state.journal.file import JournalFile
from revl.state.journal.records import Records
from revl.state.locations.location import Location
from revl.state.locations.stack_search import recorded_stacks

_TICK_NS = 50_000_000  # a file that was written this recently may change and keep its times


class Neighbour(NamedTuple):
    location: Location
    records: Records

    @property
    def is_private(self) -> bool:
        return any(one.context.settings.is_private for one in self.records.components.values())

    @property
    def is_supervised(self) -> bool:
        return lock_holder(self.location.lock) is not None

    @property
    def title(self) -> str:
        named = f" '{self.location.name}'" if self.location.name else ""
        return f"the stack{named} of {self.location.manifest}"


class Neighbours:
    """Stacks with different state folders find each other by a link in the cache folder."""

    def __init__(self, own: Location) -> None:
        self._own = own
        self._journals: dict[Location, tuple[object, Records]] = {}
        self._turns: dict[str, int] = {}  # by cache folder

    def read(self, cache_root: str) -> list[Neighbour]:
        """Those that have anything on record."""
        roots = {os.path.realpath(self._own.state_root)}
        with suppress(OSError):
            for link in os.scandir(f"{cache_root}/state-folders"):
                if link.is_dir():
                    roots.add(os.path.realpath(link))
                else:
                    with suppress(OSError):
                        os.unlink(link)
        own = os.path.realpath(self._own.folder)
        stacks = [one for root in sorted(roots) for one in recorded_stacks(root)]
        found = (Neighbour(one, self._records_of(one)) for one in stacks if one.folder != own)
        return [neighbour for neighbour in found if neighbour.records.components]

    def introduce(self, cache_root: str) -> None:
        """Before this stack starts anything that another would have to know of."""
        if cache_root in self._turns:
            return
        root, folder = self._own.state_root, f"{cache_root}/state-folders"
        with suppress(OSError):  # a cache that cannot be written is shared with nobody
            for each in (cache_root, folder):
                os.makedirs(each, 0o700, exist_ok=True)
            self._turns[cache_root] = os.open(f"{cache_root}/turns", os.O_RDWR | os.O_CREAT, 0o600)
            os.symlink(root, f"{folder}/{hashed_name(root, 24)}")

    def try_turn(self, cache_root: str, key: str) -> bool:
        """False while another stack has the turn for this hexadecimal key."""
        self.introduce(cache_root)
        try:
            self._lock(cache_root, key, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def end_turn(self, cache_root: str, key: str) -> None:
        self._lock(cache_root, key, fcntl.LOCK_UN)

    def _lock(self, cache_root: str, key: str, operation: int) -> None:
        """One byte of one file stands for each key, so that no key leaves a file behind."""
        if cache_root in self._turns:
            fcntl.lockf(self._turns[cache_root], operation, 1, int(key[:12], 16))

    def _records_of(self, location: Location) -> Records:
        versions = [signature_of(location.journal), signature_of(f"{location.journal}-wal")]
        known, records = self._journals.get(location, (None, Records()))
        if known != versions:
            is_settled = all(one[2] < time.time_ns() - _TICK_NS for one in versions if one)
            with suppress(RevlError):  # it is being removed, or is another release's
                records = JournalFile(location.journal).read()
            self._journals[location] = versions if is_settled else None, records
        return records
