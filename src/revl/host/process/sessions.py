"""The sessions that commands started. No process can join one from outside."""

import math
import os

from revl.host.platform import system
from revl.host.processes import Process, describe

_FEWEST_TO_PRUNE = 512


class Sessions:
    """A session's number can go to a stranger once it is empty, and nothing tells when that is.

    So each is kept with the last time at which it was the command's. A member that had started by
    then proves that it has not been empty since.
    """

    def __init__(self) -> None:
        self._known: dict[int, tuple[int, float]] = {}
        self._prune_at = _FEWEST_TO_PRUNE

    def __len__(self) -> int:
        return len(self._known)

    def open(self, session: int, mark: int) -> None:
        """For a child, whose pid is safe until it is reaped."""
        self._keep(session, mark, math.inf)

    def close(self, session: int) -> None:
        if session in self._known:
            self.vouch(session, self._known[session][0])

    def vouch(self, session: int, mark: int, when: int | None = None) -> None:
        """It was the command's at that time, or is now. No pid comes round within a second."""
        when = system.start_time_now() if when is None else when
        self._keep(session, mark, when + system.START_TIMES_A_SECOND)

    def mark_of_descendant(self, process: Process) -> int | None:
        """For a process that is known to be the stack's."""
        return self._known[process.session][0] if process.session in self._known else None

    def proven_by(self, process: Process) -> int | None:
        """The mark of its session, if this member proves whose that is."""
        mark, until = self._known.get(process.session, (None, 0))
        # A leader may have started long before it made its session.
        return mark if process.pid != process.session and 0 < process.started <= until else None

    def _keep(self, session: int, mark: int, until: float) -> None:
        if len(self._known) >= self._prune_at:
            pids = {*system.all_pids(), *system.children_of(os.getpid())}
            in_use = {process.session for process in map(describe, pids) if process}
            self._known = {key: kept for key, kept in self._known.items() if key in in_use}
            self._prune_at = _FEWEST_TO_PRUNE + 2 * len(self._known)
        self._known[session] = mark, until
