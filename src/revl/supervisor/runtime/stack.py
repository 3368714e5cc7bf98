"""A stack as its supervisor holds it: the journal, the machine, and its live components."""

import os
from asyncio import Semaphore
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from revl.core.engine.tasks import TaskGroup
from revl.core.errors import RevlError
from revl.core.planner import Plan
from revl.decisions.actions import Transcript
from revl.decisions.renames import record_renames
from revl.host.machine import Machine
from revl.host.net.port_reservation import PortReservation
from revl.host.net.ports import chosen_by_revl, holders_of
from revl.host.process.accounts import account_variables
from revl.host.process.marks import new_token
from revl.manifest.model import NO_VARIABLES, Settings
from revl.manifest.variables.environment import Resolver
from revl.protocol import Boot, Request, Reset, Restore
from revl.state.journal.journal import Journal
from revl.state.journal.records import Owner, State
from revl.state.locations.location import Location
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.component import LiveComponent
from revl.supervisor.runtime.step import LiveStep
from revl.supervisor.runtime.surroundings import Surroundings

if TYPE_CHECKING:
    from revl.servers.supply import Supply
    from revl.supervisor.runtime.service import Service
    from revl.supervisor.runtime.step_result import StepResult


# Sockets, the journal, claims on ports, and a spawn in progress.
_OTHER_OPEN_FILES = 192


class LiveStack(Surroundings):
    transcript: Transcript | None = None  # only a rehearsal keeps one
    component_class = LiveComponent

    def __init__(
        self, location: Location, journal: Journal, machine: Machine, tasks: TaskGroup
    ) -> None:
        super().__init__(location, journal, machine, tasks)
        self.tell_plan: Callable[[Sequence[str], Plan], None] = lambda names, plan: None
        self.leases: list[Owner] = []  # one for each `run` or foreground boot that is live
        self.request: Request | None = None  # that is under way
        self._supply: Supply | None = None
        self.is_watching = False  # files, for which the supervisor stays even with no process
        self.why_orphaned = "the supervisor died; a new one adopts the stack"
        self.is_orphaned = self.records.is_orphaned(machine.identity)
        self.has_host_restarted = self.records.facts.host != machine.identity
        self._components: dict[str, LiveComponent] = {}
        self._services: dict[str, Service] = {}
        machine.use_token(self.records.facts.token)

    def take_up(self, request: Request) -> None:
        self.request, self._supply = request, None

    @property
    def supply(self) -> "Supply":
        """What the request under way knows of packages."""
        from revl.packages.lock_file import PackageFile
        from revl.servers.supply import Supply

        request = self.request
        if not self._supply and isinstance(request, Boot | Restore | Reset):
            locked = request.manifest.pins.items()
            pins = {key: [PackageFile(*fields) for fields in files] for key, files in locked}
            is_locked = isinstance(request, Boot) and request.is_locked
            self._supply = Supply(pins, dict(request.manifest.unavailable), is_locked, True)
        self._supply = self._supply or Supply({}, {})
        return self._supply

    def component(self, name: str) -> LiveComponent:
        if name not in self._components:
            self._components[name] = self.component_class(self, name)
        return self._components[name]

    def service(self, name: str) -> "Service":
        if name not in self._services:
            self._services[name] = self._new_service(name)
        return self._services[name]

    def step(self, name: str, position: int, change: Change) -> LiveStep:
        return LiveStep(self.component(name), position, change)

    def result(self, name: str, position: int, serial: int, change: Change) -> "StepResult":
        from revl.supervisor.runtime.step_result import StepResult

        return StepResult(self.step(name, position, change), serial)

    def _new_service(self, name: str) -> "Service":
        from revl.supervisor.runtime.service import Service
        from revl.supervisor.runtime.service_process import ServiceProcess

        return Service(self.component(name), ServiceProcess(self.component(name)))

    def rename(self, renames: dict[str, str]) -> None:
        """Their services keep running."""
        for old, new in renames.items():
            if old in self._services:
                self._services[new] = self._services.pop(old)
            if old in self._components:
                self._components[new] = self._components.pop(old)
                self._components[new].rename(new)
        record_renames(self.journal, renames)

    def remove(self, name: str) -> None:
        """Once nothing of it runs or is owed."""
        self._components.pop(name, None)
        self._services.pop(name, None)
        self.journal.remove(name)

    def allocate_ports(
        self, settings: Settings, required: Mapping[str, str] = NO_VARIABLES
    ) -> None:
        """`required` has the server of each port that must be the preferred one."""
        earlier = self.records.facts.ports
        in_use = self._uses_its_ports
        reservation = PortReservation(self.location.folder)
        allocate, names = self.machine.ports.allocate, settings.ports
        spoken_for = cache(lambda: reservation.usual_of_all().union(settings.spared_ports))
        usual, kept = chosen_by_revl(reservation.usual(), settings.spared_ports), earlier
        if settings.is_in_worktree and not in_use:  # it gives back a preferred port that it had
            kept = chosen_by_revl(earlier, settings.spared_ports)
        elif (live := self.records.facts.context) and live.settings.is_in_worktree:
            dropped = live.settings.preferred_ports.keys() - settings.preferred_ports.keys()
            kept = {name: port for name, port in earlier.items() if name not in dropped}
        others = {name: port for name, port in earlier.items() if name not in names}
        preferred = {name: settings.preferred_ports[name] for name in required}
        preferred |= self._newly_preferred(settings)
        ports = reservation.secure(
            allocate(names, kept, in_use, preferred, usual, spoken_for),
            set(earlier.values()) if in_use else (),
            lambda safe: allocate(names, {**others, **safe}, True, spoken_for=spoken_for),
        )
        for name, server in required.items():
            if ports[name] != preferred[name]:
                self._set_ports(dict(earlier))
                raise RevlError(_taken(server, name, preferred[name]))
        placed = (name for name in names if not (in_use and name in earlier))
        wished = {name: usual[name] for name in placed if name in usual} | preferred
        for name, port in wished.items():
            if ports[name] != port and name not in settings.required_ports:
                holder = "".join(f" ({one} has it)" for one in holders_of(("127.0.0.1", port))[:1])
                self.notice(f"port {port} is not free, so {name} is {ports[name]}{holder}")
        # One that stands in for a usual port today does not replace it.
        chosen = chosen_by_revl(ports, {*settings.preferred_ports.values(), *settings.spared_ports})
        if chosen.keys() - usual.keys() and not settings.is_private:
            reservation.remember(chosen | usual)
        self.has_host_restarted = False
        self._record_ports({**earlier, **ports} if self.records.components else ports)

    @property
    def _uses_its_ports(self) -> bool:
        states = {record.state for record in self.records.components.values()}
        return bool(states - {State.LEFT, State.PENDING}) and not self.has_host_restarted

    def _newly_preferred(self, settings: Settings) -> dict[str, int]:
        """A live stack moves to another port only if the manifest has come to prefer that."""
        context = self.records.facts.context
        before = context.settings.preferred_ports if context and self._uses_its_ports else {}
        return {k: port for k, port in settings.preferred_ports.items() if before.get(k) != port}

    def begin(self, change: Change) -> None:
        """From here on, a supervisor that dies leaves the stack orphaned."""
        self.journal.set_facts(is_changing=True, is_supervised=True, is_leased=bool(self.leases))
        request = change.request
        coming = request.manifest.components.values() if isinstance(request, Boot) else ()
        held = 2 * (len(self._services) + sum(1 for component in coming if component.run))
        room = max(self.machine.open_files - _OTHER_OPEN_FILES - held, 8)
        change.slots = Semaphore(min(change.jobs or room, room))

    def prepare_to_start(self) -> None:
        """Raises JournalError if there is no room to record a teardown."""
        self.journal.prepare_to_start()
        if not self.records.components:
            self._start_afresh()
        # What an earlier change left unfinished must be undone after all that starts now.
        for name, record in list(self.records.components.items()):
            if record.completed is None and record.state is not State.PENDING:
                self.journal.update(name, completed=self.journal.next_completion())

    @property
    def has_processes(self) -> bool:
        """True while a process is alive or a restart is pending."""
        is_active = any(service.is_active for service in self._services.values())
        return is_active or self.machine.has_processes()

    def settle(self) -> None:
        """Record that a change is over, and whether the stack still depends on this process."""
        is_leased = bool(self.leases and self.records.components)
        is_supervised = self.is_orphaned or is_leased or self.is_watching or self.has_processes
        self.journal.set_facts(is_changing=False, is_supervised=is_supervised, is_leased=is_leased)
        if context := self.records.facts.context:
            named = set(context.settings.ports)
            named.update(*(one.declaration.ports for one in self.records.components.values()))
            self._set_ports({k: port for k, port in self.records.facts.ports.items() if k in named})
        self.journal.settle()

    def _set_ports(self, ports: dict[str, int]) -> None:
        """A stack that is down remembers its ports, but leaves them to any that prefers them."""
        held = ports.values() if self.records.components else ()
        PortReservation(self.location.folder).hold(held)
        self._record_ports(ports)

    def _record_ports(self, ports: dict[str, int]) -> None:
        self.journal.set_facts(ports=ports)
        self.resolver = Resolver(self.location.id, ports, account_variables)

    def _start_afresh(self) -> None:
        token = self.records.facts.token if self.machine.has_processes() else new_token()
        salt, host = os.urandom(16).hex(), self.machine.identity
        self.journal.set_facts(token=token, salt=salt, host=host, emits=0)
        self.machine.use_token(token)
        os.makedirs(self.location.logs, exist_ok=True)
        for name in os.listdir(self.location.logs):
            with suppress(OSError):
                os.unlink(f"{self.location.logs}/{name}")


def _taken(server: str, variable: str, port: int) -> str:
    from revl.manifest.syntax.errors import format_key

    holder = next(iter(holders_of(("127.0.0.1", port))), "another service or stack")
    return (
        f"{server} is published on port {port}, which {holder} has, so nothing was started. Stop "
        f"that, use `revl run --private`, or give {server} a free port in revl.local.toml:\n"
        f"  [{format_key(('component', server))}]\n"
        f"  ports = {{ {variable.removeprefix('REVL_')} = 0 }}"
    )
