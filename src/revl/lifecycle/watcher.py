"""Watches a service that is up: checks its health, and restarts it after a crash."""

import asyncio

from revl.control.messages import Failure
from revl.engine import GaveUp
from revl.errors import RevlError
from revl.host.processes import Process
from revl.host.waiting import Flag, first, now, until
from revl.journal.records import State
from revl.lifecycle.backoff import Backoff
from revl.lifecycle.change import Failed
from revl.lifecycle.readiness import Check
from revl.lifecycle.service import Service
from revl.lifecycle.unit import Unit

_SHORTEST_HEALTH_ATTEMPT = 1.0


class Watcher:
    """The only way to a service, so that a change and a restart never drive it at once."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.service = Service(unit)
        self.failure: Failure | None = None  # its latest crash
        self.revival = asyncio.Lock()
        self._task: asyncio.Task[None] | None = None
        self._dismissed = Flag()

    @property
    def is_watching(self) -> bool:
        return bool(self._task and not self._task.done())

    def watch(self) -> None:
        self._dismissed = Flag()
        self._task = asyncio.create_task(self._watch())
        # With the last service dead for good, the supervisor may have nothing left to own.
        self._task.add_done_callback(lambda _: self.unit.runtime.children.wake())

    async def dismiss(self) -> None:
        """From here on an exit is no crash, and nothing is restarted."""
        self._dismissed.set()
        if task := self._task:
            self._task = None
            await task

    async def stop(self, hurry: Flag) -> list[Process]:
        await self.dismiss()
        return await self.service.stop(hurry)

    async def _watch(self) -> None:
        unit, service, dismissed = self.unit, self.service, self._dismissed
        backoff = Backoff(unit.component.restart)
        while not dismissed:
            cause, healthy_for = await self._next_crash()
            failure = Failure(unit.name, cause, service.last_lines())
            while not dismissed:
                is_clean_exit = bool(service.child and service.child.status == 0)
                delay = backoff.delay_after(is_clean_exit, healthy_for)
                await self._clear_up(failure, delay, backoff.crashes)
                if delay is None or await first(dismissed, timeout=delay):
                    return
                try:
                    unit.entry.restarts += 1
                    await service.start(dismissed)
                except GaveUp:
                    return
                except Failed as error:
                    failure, healthy_for = error.failure, 0.0
                else:
                    unit.set_state(State.UP)
                    unit.tell("up", "restarted", now() - service.spawned)
                    break

    async def _clear_up(self, failure: Failure, delay: float | None, crashes: int) -> None:
        unit = self.unit
        if delay is None and crashes > 1:
            failure = failure._replace(cause=f"{failure.cause}; gave up after {crashes} crashes")
        self.failure = failure
        detail = failure.cause + ("" if delay is None else f"; restarting in {delay:g}s")
        unit.log.note(detail)
        unit.set_state(State.CRASHED if delay is None else State.RESTARTING, failure.cause)
        unit.tell("failed" if delay is None else "restarting", detail)
        if delay is None:
            for listener in list(unit.runtime.on_service_failed):
                listener(failure)
        await self.service.stop(Flag())

    async def _next_crash(self) -> tuple[str, float]:
        """Its cause, and for how long the service was healthy."""
        child, health, began = self.service.child, self.unit.component.health, now()
        assert child
        ends = (child.exited, self._dismissed)
        misses, passed = 0, began
        while not await first(*ends, timeout=health.every if health else None):
            assert health
            fault = await self._check_health(max(health.every, _SHORTEST_HEALTH_ATTEMPT), ends)
            misses, passed = (misses + 1, passed) if fault else (0, now())
            if misses >= health.failures and not any(ends):
                return f"failed {misses} health checks in a row: {fault}", passed - began
        return self.service.ending if child.exited else "", now() - began

    async def _check_health(self, limit: float, ends: tuple[Flag, ...]) -> str | None:
        assert self.unit.component.health
        try:
            check = Check(self.unit, self.unit.component.health)
        except RevlError as error:
            return str(error)
        has_passed = await until(check.attempt(limit), *ends)
        await check.end_commands()
        return None if has_passed else f"{check} ({check.last_fault})"
