"""Has the services that a `down` needs running, if need be by starting them from the journal."""

from asyncio import sleep

from revl.decisions.service_states import ServiceEvent
from revl.decisions.teardown_order import in_completion_order
from revl.state.journal.records import Actual
from revl.supervisor.runtime.change import Change, Failed
from revl.supervisor.runtime.stack import LiveStack


class NeededServices:
    def __init__(self, stack: LiveStack, change: Change) -> None:
        self._stack = stack
        self._change = change
        self._revived: list[str] = []
        self._failures: dict[str, Failed] = {}  # each is tried once in a teardown
        self._services: list[str] = []  # each after those that it needs
        # A bit for each service that a component needs, directly or not.
        self._needed: dict[str, int] = {}
        provided: dict[str, int] = {}
        records = stack.records.components.values()
        if not any(record.declaration.run for record in records):
            return
        for record in in_completion_order(records):
            name, bits = record.name, 0
            for need in record.declaration.needs:
                bits |= provided.get(need, 0)
            self._needed[name] = provided[name] = bits
            if record.declaration.run:
                provided[name] |= 1 << len(self._services)
                self._services.append(name)

    async def start_for(self, dependant: str) -> None:
        """Raises Failed."""
        bits = self._needed.get(dependant, 0)
        for place, name in enumerate(self._services[: bits.bit_length()]):
            is_needed = bits >> place & 1 and name in self._stack.records.components
            if is_needed and not self._stack.service(name).is_running:
                await self._revive(name)

    async def release(self) -> None:
        """Stop again those that nothing else wants running."""
        for name in reversed(self._revived):
            if name in self._stack.records.components:
                await self._stack.service(name).ask(ServiceEvent.RELEASE, self._change.hurried)

    async def _revive(self, name: str) -> None:
        service, hurried = self._stack.service(name), self._change.hurried
        if name in self._failures:
            raise self._failures[name]
        if name not in self._revived:
            self._revived.append(name)
            if service.record.actual is not Actual.STARTING:
                why = "started again, because a `down` needs it"
                self._stack.component(name).tell("restarting", why)
        reply = await service.ask(ServiceEvent.REVIVE, hurried, hurried)
        if service.is_running and service.unproven_for:
            await sleep(service.unproven_for)
        if not service.is_running:
            failure = reply.failure or service.failure
            raise self._failures.setdefault(name, Failed(*failure or (name, "interrupted")))
