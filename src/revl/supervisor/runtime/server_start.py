"""The one sequence of every built-in server: initialise, start, set up, and keep a copy."""

from collections.abc import Awaitable, Callable

from revl.core.engine import GaveUp
from revl.decisions.component_diff import is_done
from revl.decisions.service_states import ServiceEvent
from revl.manifest.model import Variables
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.reuse import FRESH, NO_SUCH_DATA, Source, has_cached_data
from revl.supervisor.runtime.stack import LiveStack


class ServerStart:
    def __init__(self, stack: LiveStack, name: str, change: Change, reason: str) -> None:
        component = stack.component(name)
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
        await self._obtain("admit", "setup")
        if key and not self._component.record.is_stopped:
            await self._store(key)
            await start_service()

    def _is_cacheable(self) -> bool:
        """Only data that this very change makes from nothing, and that nothing else has used."""
        declaration, is_new = self._component.declaration, list(self._component.record.steps) == [0]
        return is_new and has_cached_data(declaration)

    async def _obtain(self, *roles: str) -> None:
        for step in filter(None, map(self._steps.get, roles)):
            async with self._change.slots:
                done = self._component.record.steps.get(step.position)
                if self._change.halted and not is_done(step.step.declaration, done):
                    raise GaveUp
                await step.obtain(self._component.log.write, self._reason)
            self._component.log.end_line()

    async def _restore_or_name(self) -> str | None:
        """Restore its data, or else return the key under which to store it."""
        setup, stack = self._steps["setup"], self._component.stack
        reuse = setup.reuse()
        basis = await setup.read(reuse.read_basis)
        key = await setup.read(
            lambda: reuse.key_of_server_data(basis, stack.records, stack.resolver)
        )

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
        setup.note(Source.RUN, FRESH if self._change.is_fresh else NO_SUCH_DATA)
        self._basis = basis
        return key

    async def _store(self, key: str) -> None:
        component, setup = self._component, self._steps["setup"]
        reuse = setup.reuse()
        if setup.step.record.basis == self._basis and await setup.has_same_inputs(
            reuse, self._basis
        ):
            reply = await self._service.ask(ServiceEvent.TAKE_DOWN, self._change.hurried)
            if not (reply.was_killed or reply.survivors or self._change.hurried):
                await setup.store(reuse, key, [component.server_value("DATA")])
