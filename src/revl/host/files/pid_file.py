"""Reads the file in which a daemon writes its pid, and tells when that file changes."""

import asyncio
import os
import re
import stat
from typing import NamedTuple

from revl.core.engine.flags import Flag
from revl.host.platform import files

# PostgreSQL writes more lines after it.
_PID = re.compile(rb"(?:\xef\xbb\xbf)?\s*([1-9]\d{0,8})[ \t\r]*(?:\n|\0|\Z)")


class PidReading(NamedTuple):
    """A problem never quotes the file, which may be a link to a secret."""

    pid: int = 0
    problem: str = ""
    version: tuple[int, int] | None = None


def read_pid_file(path: str) -> PidReading:
    try:
        seen = os.stat(path)
        if not stat.S_ISREG(seen.st_mode):
            return PidReading(problem="it is not a regular file")
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            found = _PID.match(os.read(fd, 256))
        finally:
            os.close(fd)
    except FileNotFoundError:
        return PidReading(problem="it does not exist")
    except OSError as error:
        return PidReading(problem=f"it cannot be read: {error.strerror}")
    if not found:
        return PidReading(problem="it holds no pid")
    return PidReading(int(found[1]), version=(seen.st_ino, seen.st_mtime_ns))


class FileChanges:
    """One watcher for all of a stack's pid files, as a user may have only a few."""

    def __init__(self) -> None:
        self._watcher: int | None = None
        self._next = Flag()

    def next_change(self, path: str) -> Flag | None:
        """Another file's change may set it too. None if the system cannot tell."""
        if self._watcher is None:
            self._watcher = files.open_watcher()
            if self._watcher is None:
                return None
            asyncio.get_running_loop().add_reader(self._watcher, self._on_change, self._watcher)
        return self._next if files.watch_once(self._watcher, path) else None

    def _on_change(self, watcher: int) -> None:
        os.read(watcher, 65536)
        self._next.set()
        self._next = Flag()
