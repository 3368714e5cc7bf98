"""All that one command, with its children, did to files and sockets."""

import math
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

from revl.verify.tracing.accesses import Access, accesses_of
from revl.verify.tracing.stable_names import lineage
from revl.verify.tracing.syscalls import Reader, Syscall

USES = (Access.READ, Access.LOOK, Access.ENTER, Access.CONNECT)
WRITES = (Access.WRITE, Access.APPEND)
MAKES = (*WRITES, Access.MKDIR, Access.BIND)


class Footprint:
    """For each kind of access, its resources, and when each was first reached."""

    def __init__(self) -> None:
        self._times: dict[Access, dict[str, float]] = {access: {} for access in Access}

    def __getitem__(self, access: Access) -> dict[str, float]:
        return self._times[access]

    @property
    def folder(self) -> str:
        """Where the command started. Empty if it was not traced."""
        entered = next(iter(self._times[Access.ENTER]), "")
        return entered and os.path.realpath(entered)

    def of(self, *accesses: Access) -> set[str]:
        return set().union(*(self._times[access] for access in accesses))

    def has(self, resource: str, *accesses: Access) -> bool:
        return any(resource in self._times[access] for access in accesses)

    def add(self, access: Access, resource: str, time: float) -> None:
        # A command that reads back its own file depends on no other command.
        if access is not Access.READ or not self.has(resource, *WRITES):
            self._times[access].setdefault(resource, time)

    def absorb(
        self, other: "Footprint", name_of: Callable[[str], str | None], uses_until: float = math.inf
    ) -> None:
        """Add the footprint of one run, under lasting names."""
        for access, times in other._times.items():
            for resource, time in times.items():
                if (time <= uses_until or access not in USES) and (name := name_of(resource)):
                    self._times[access].setdefault(name, time)

    def use_of(self, maker: "Footprint") -> str | None:
        """Anything of the maker's that this touched, or that holds something which it touched."""
        made = maker.of(*MAKES)
        touched = sorted(self.of(*USES, *MAKES))
        return next((path for name in touched for path in lineage(name) if path in made), None)


class TraceFile:
    """A trace that may still be growing."""

    def __init__(self, path: str) -> None:
        self.footprint = Footprint()
        self._path = path
        self._offset = 0
        self._reader = Reader()
        self._real_folder = cache(os.path.realpath)

    def catch_up(self) -> None:
        with suppress(FileNotFoundError), open(self._path, "rb") as stream:
            stream.seek(self._offset)
            for line in stream:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                self._add(self._reader.feed(line.decode("latin-1")))

    def finish(self) -> None:
        self.catch_up()
        self._add(self._reader.finish())

    def _add(self, calls: Iterable[Syscall]) -> None:
        for call in calls:
            for access, resource in accesses_of(call):
                real = self._through_links(resource)
                self.footprint.add(access, real, call.time)
                # The link may be another's work too.
                if real != resource and access in (*USES, Access.MISS):
                    self.footprint.add(access, resource, call.time)

    def _through_links(self, resource: str) -> str:
        # /proc/self and /dev/fd would be resolved for this process, and not for the traced one.
        if not resource.startswith("/") or resource.startswith(("/proc/", "/dev/")):
            return resource
        folder, name = os.path.split(resource)
        return os.path.join(self._real_folder(folder), name)
