"""The one sequence of every built-in server: initialise, start, set up, and keep a copy."""

from collections.abc import Awaitable, Callable

from revl.core.engine import GaveUp
from revl.decisions.component_diff import is_done
from revl.decisions.service_states import ServiceEvent
from revl.manifest.kinds.server_kinds import saves_as_it_stops
from revl.manifest.model import Variables
from revl.supervisor.runtime.change import Change, Failed
from revl.supervisor.runtime.reuse import FRESH, Source
from revl.supervisor.runtime.stack import LiveStack
from revl.supervisor.runtime.step_list import obtain_step

_NO_SUCH_DATA = "the cache has no data for these inputs"


class ServerStart:
    def __init__(self, stack: LiveStack, name: str, change: Change, reason: str) -> None:
        component = stack.component(name)
        self._stack = stack
        self._service = stack.service(name)
        self._component = component
        self._change = change
        self._reason = reason
        self._basis: Variables = {}  # of its `setup`, when the key was made
        steps = component.declaration.steps
        self._serials = component.journal.new_serials(len(steps))
        self._steps = {
            step.role: stack.result(name, position, self._serials[position], change)
            for position, step in enumerate(steps)
        }

    async def run(self, start_service: Callable[[], Awaitable[None]]) -> None:
        """Raises Failed or GaveUp."""
        await self._obtain("prepare")
        key = await self._restore_or_name() if self._is_cacheable() else None
        await self._obtain("initialise", "place")
        await start_service()
        process = self._component.record.service.attempt
        await self._obtain("admit", "setup")
        if key and not self._component.record.is_stopped:
            await self._store(key, process)
            await start_service()

    def _is_cacheable(self) -> bool:
        """Only data that this very change makes from nothing, and that nothing else has used."""
        component, live = self._component.declaration, self._component.stack.records.components
        assert component.server
        if list(self._component.record.steps) != [0] or component.server.data:
            return False
        # Its `setup` may write to a service that it needs, and a restore would leave that out.
        needed, seen = list(component.needs), set()
        for name in needed:
            if name in live and name not in seen:
                seen.add(name)
                needed += live[name].declaration.needs
        is_alone = not any(live[name].declaration.run for name in seen)
        return is_alone and bool(component.steps[-1].inputs) and saves_as_it_stops(component)

    async def _obtain(self, *roles: str) -> None:
        for step in filter(None, map(self._steps.get, roles)):
            async with self._change.slots:
                done = self._component.record.steps.get(step.position)
                if self._change.halted and not is_done(step.step.declaration, done):
                    raise GaveUp
                name, serial = self._component.name, self._serials[step.position]
                sink = self._component.log.write
                await obtain_step(
                    self._stack, name, step.position, serial, self._change, sink, self._reason
                )
            self._component.log.end_line()

    async def _restore_or_name(self) -> str | None:
        """Restore its data, or else return the key under which to store it."""
        setup, stack = self._steps["setup"], self._component.stack
        reuse = setup.reuse()
        basis = await setup.read(reuse.read_basis)
        if reuse.lacks_input_files:
            setup.tell_of_unmatched_inputs()
            return None
        key = await setup.read(lambda: reuse.key_of_server_data(basis, stack.resolver))

        initialise, name = self._steps["initialise"], self._component.name

        def record() -> None:
            initialise.step.count_as_done(self._serials[1], {})
            stack.journal.update_step(name, initialise.position, is_due=True)  # until it is there
            setup.step.count_as_done(self._serials[-1], basis)

        paths, owner = [self._component.server_value("DATA")], self._component.server_value("OWNER")
        if not self._change.is_fresh and await setup.restore(reuse, key, paths, owner, record):
            stack.journal.update_step(name, initialise.position, is_due=False)
            setup.note(Source.RESTORED, "")
            return None
        setup.note(Source.RUN, FRESH if self._change.is_fresh else _NO_SUCH_DATA)
        self._basis = basis
        return key

    async def _store(self, key: str, process: str) -> None:
        """`process` is the start of the server that `setup` began with. Raises Failed."""
        component, setup = self._component, self._steps["setup"]
        reuse = setup.reuse()
        is_current = setup.step.record.basis == self._basis and not reuse.precedent.flaw
        if not (is_current and await setup.has_same_inputs(reuse, self._basis)):
            return
        has_lasted = self._service.is_running and component.record.service.attempt == process
        reply = await self._service.ask(ServiceEvent.TAKE_DOWN, self._change.hurried)
        if self._change.hurried:
            return
        if not (has_lasted and reply.has_stopped_cleanly):
            cause = "it did not stop cleanly after `setup`, so its data may be incomplete"
            raise Failed(component.name, cause)
        await setup.store(reuse, key, [component.server_value("DATA")], checkout="")
