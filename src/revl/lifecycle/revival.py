"""Starts dead services again, from the journal, for a `down` that needs them."""

from revl.engine import GaveUp
from revl.journal.records import ACTIVATED, State
from revl.lifecycle.change import Change, Failed
from revl.lifecycle.ordering import in_completion_order
from revl.lifecycle.stack import Stack
from revl.lifecycle.unit import Unit
from revl.lifecycle.watcher import Watcher


class Revival:
    def __init__(self, stack: Stack, change: Change) -> None:
        self._stack = stack
        self._change = change
        self._revived: list[Watcher] = []
        self._failures: dict[str, Failed] = {}  # each is tried once in a teardown
        self._services: list[Watcher] = []  # each after those that it needs
        # A bit for each service that a component needs, directly or not.
        self._needed: dict[str, int] = {}
        provided: dict[str, int] = {}
        for entry in in_completion_order(stack.records.entries.values()) if stack.watchers else ():
            name, bits = entry.component.name, 0
            for need in entry.component.needs:
                bits |= provided.get(need, 0)
            self._needed[name] = provided[name] = bits
            if name in stack.watchers:
                provided[name] |= 1 << len(self._services)
                self._services.append(stack.watchers[name])

    async def start_what_is_needed_by(self, unit: Unit) -> None:
        """Raises Failed."""
        bits = self._needed.get(unit.name, 0)
        for place, watcher in enumerate(self._services[: bits.bit_length()]):
            if bits >> place & 1:
                async with watcher.revival:
                    if not watcher.service.is_running:
                        await self._revive(watcher)

    async def _revive(self, watcher: Watcher) -> None:
        unit, change = watcher.unit, self._change
        if unit.name in self._failures:
            raise self._failures[unit.name]
        self._revived.append(watcher)
        unit.tell("restarting", "started again, because a `down` needs it")
        await watcher.stop(change.hurried)
        was_activated = unit.entry.state in ACTIVATED
        if was_activated:
            unit.set_state(State.RESTARTING)  # a recovery must not take it for ready yet
        try:
            await watcher.service.start(change.hurried)
            await watcher.service.prove_alive()
        except (Failed, GaveUp) as error:
            failure = error if isinstance(error, Failed) else Failed(unit.name, "interrupted")
            await watcher.stop(change.hurried)
            if was_activated:
                unit.set_state(State.CRASHED, failure.failure.cause)
            raise self._failures.setdefault(unit.name, failure) from None
        if was_activated:
            unit.set_state(State.UP)
            watcher.watch()

    async def stop_spares(self) -> None:
        """Those that an earlier teardown left, and that this one does not take."""
        for watcher in reversed(self._revived):
            if watcher.unit.name in self._stack.units and watcher.unit.entry.state is State.LEFT:
                await watcher.stop(self._change.hurried)
