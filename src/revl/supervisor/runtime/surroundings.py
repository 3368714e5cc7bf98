"""What the components of a live stack share. It knows none of them."""

from collections.abc import Awaitable, Callable

from revl.core.engine.tasks import TaskGroup
from revl.host.machine import Machine
from revl.host.process.accounts import account_variables
from revl.manifest.variables.environment import Resolver
from revl.protocol import Event, Failure
from revl.state.journal.journal import Journal
from revl.state.locations.location import Location
from revl.state.locations.neighbours import Neighbours


class Surroundings:
    def __init__(
        self, location: Location, journal: Journal, machine: Machine, tasks: TaskGroup
    ) -> None:
        self.location = location
        self.real_location = location  # a rehearsal reads there, and writes nowhere
        self.journal = journal
        self.records = journal.records
        self.machine = machine
        self.tasks = tasks
        self.neighbours = Neighbours(location)
        self.tell: Callable[[Event], None] = lambda _: None
        self.on_service_failed: list[Callable[[Failure], None]] = []
        self.on_service_idle: Callable[[], None] = lambda: None
        self.list_watched_files: Callable[[str], Awaitable[None]] | None = None
        self.resolver = Resolver(location.id, self.records.facts.ports, account_variables)

    def notice(self, text: str) -> None:
        self.tell(Event("", "notice", text))
