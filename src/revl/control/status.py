"""A stack's state, from its journal and its lock alone: a busy supervisor cannot delay it."""

from typing import Literal, NamedTuple

from revl.control.location import Location
from revl.host.lock import lock_holder
from revl.host.processes import host_identity, is_alive
from revl.journal.format import read_journal
from revl.journal.records import Entry, Records, State

StackState = Literal["up", "down", "changing", "degraded", "orphaned"]


class Status(NamedTuple):
    state: StackState
    supervisor: int | None
    records: Records
    has_host_restarted: bool

    def pid_of(self, entry: Entry) -> int | None:
        if self.supervisor is not None or entry.pid is None:
            return entry.pid
        identity = (entry.pid, entry.pid_started or 0)
        return entry.pid if not self.has_host_restarted and is_alive(identity) else None


def read_status(location: Location) -> Status:
    location.check_owner()
    supervisor = lock_holder(location.lock)
    while True:
        records = read_journal(location.journal) or Records()
        # One that exits cleanly during the read must not be taken for one that died.
        before, supervisor = supervisor, lock_holder(location.lock)
        if before == supervisor:
            break
    host = host_identity()
    state: StackState
    if supervisor is None and records.is_orphaned(host):
        state = "orphaned"
    elif supervisor is not None and records.facts.is_changing:
        state = "changing"
    elif not records.entries:
        state = "down"
    elif not records.facts.lost and all(e.state is State.UP for e in records.entries.values()):
        state = "up"
    else:
        state = "degraded"
    return Status(state, supervisor, records, records.facts.host != host)
