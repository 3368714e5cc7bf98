"""What both sides of the seam share: how a process is described, and a machine named."""

import os
from contextlib import suppress
from typing import NamedTuple

Identity = tuple[int, int]  # a pid and its start time: a recycled pid has a later one
HIDDEN = -1  # for a start time or a parent that the system does not tell


class Process(NamedTuple):
    pid: int
    started: int
    parent: int
    group: int
    session: int
    is_zombie: bool

    @property
    def identity(self) -> Identity:
        return self.pid, self.started


def read_machine_id(*paths: str) -> str:
    """From the first of these files that has one, or else the host name."""
    for path in paths:
        with suppress(OSError), open(path, errors="replace") as stream:
            # An image leaves the file empty, or with this word, for its first boot to fill.
            if (name := stream.readline().strip()) not in ("", "uninitialized"):
                return name
    return os.uname().nodename
