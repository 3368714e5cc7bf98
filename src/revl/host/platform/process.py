"""A process, as either side of the seam describes it."""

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
