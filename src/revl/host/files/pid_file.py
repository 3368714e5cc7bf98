"""Reads the file in which a daemon writes its pid."""

import os
import re
import stat
from typing import NamedTuple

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
