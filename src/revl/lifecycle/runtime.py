"""The parts of the host and the journal that every component of a stack shares."""

import asyncio
from collections.abc import Callable

from revl.control.location import Location
from revl.control.messages import Event, Failure
from revl.host.children import Children
from revl.host.finder import Finder
from revl.host.marks import marks_for
from revl.host.ports import Ports
from revl.host.spawning import Spawner
from revl.host.stopping import Stopper
from revl.journal.writer import Journal


class Runtime:
    def __init__(self, location: Location, tell: Callable[[Event], None], urgent: bool) -> None:
        self.location = location
        self.logs = location.logs
        self.scratch = location.scratch
        self.tell = tell
        self.on_service_failed: list[Callable[[Failure], None]] = []
        self.journal = Journal(location.journal, asyncio.get_running_loop().call_soon, urgent)
        self.children = Children()
        self.spawner = Spawner(self.children)
        self.finder = Finder(self.children, marks_for(self.journal.records.facts.token))
        self.stopper = Stopper(self.children, self.finder)
        self.ports = Ports()
