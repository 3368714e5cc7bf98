"""The one task that owns a service. Others post events, and the table says what follows."""

import time
import traceback
from collections import deque

from revl.core.engine.flags import Flag, delay, first
from revl.core.engine.tasks import current_time
from revl.decisions.backoff import Backoff
from revl.decisions.service_states import ServiceAction, ServiceEvent, transition
from revl.host.processes import Process
from revl.protocol import Failure
from revl.state.journal.records import Actual, ServiceRecord, Wanted
from revl.supervisor.runtime.change import Failed
from revl.supervisor.runtime.component import LiveComponent
from revl.supervisor.runtime.service_process import TIME_TO_DIE, ServiceProcess


class Reply:
    """Comes once the service is running, or has no process left."""

    def __init__(self) -> None:
        self.has_come = Flag()
        self.failure: Failure | None = None  # why it is not running, if it should be
        self.survivors: list[Process] = []
        self.was_killed = False  # it did not stop within its `stop_timeout`
        self.has_stopped_cleanly = False  # it exited with 0, or by the signal that it was sent


class Service:
    def __init__(self, component: LiveComponent, process: ServiceProcess) -> None:
        self.is_active = False  # its task is running: it has a process, or a restart is pending
        self.failure: Failure | None = None  # its latest crash, until it is running again
        self._component = component
        self._process = process
        self._backoff = Backoff()
        self._inbox: deque[tuple[ServiceEvent, Reply]] = deque()
        self._has_mail = Flag()
        self._unanswered: list[Reply] = []
        self._hurry = Flag()
        self._survivors: list[Process] = []
        self._delay: float | None = None
        self._next_start = 0.0

    @property
    def record(self) -> ServiceRecord:
        return self._component.record.service

    @property
    def is_running(self) -> bool:
        return self.record.actual is Actual.RUNNING and not self._process.has_ended

    @property
    def unproven_for(self) -> float:
        """How much longer a service without a probe must live, to count as started."""
        has_probe = self._component.declaration.ready
        return 0.0 if has_probe else max(self._process.found + TIME_TO_DIE - current_time(), 0.0)

    def adopt(self) -> Reply:
        self._process.adopt()
        return self.post(ServiceEvent.RESUME)

    def post(self, event: ServiceEvent) -> Reply:
        reply = Reply()
        self._inbox.append((event, reply))
        self._has_mail.set()
        if not self.is_active:
            self.is_active = True
            self._component.stack.tasks.start_soon(self._own)
        return reply

    async def ask(self, event: ServiceEvent, hurry: Flag, *give_up: Flag) -> Reply:
        """Post an event and wait for the reply, which has not come if a flag was set first."""
        reply = self.post(event)
        await first(reply.has_come, hurry, *give_up)
        if hurry and not reply.has_come:
            self._hurry.set()
            await first(reply.has_come, *give_up)
        return reply

    async def _own(self) -> None:
        try:
            while self._inbox:
                event: ServiceEvent | None = self._next_request()
                while event:
                    event = await self._carry_out(self._apply(event))
        except Exception as error:  # an error of revl's own must not leave anyone waiting
            traceback.print_exc()
            cause = f"the supervisor met an error: {error!r}"
            self.failure = Failure(self._component.name, cause, [])
            self._unanswered += [reply for _, reply in self._inbox]
            self._inbox.clear()
            self._answer()
        self.is_active = False
        self._component.stack.on_service_idle()

    def _next_request(self) -> ServiceEvent:
        event, reply = self._inbox.popleft()
        self._unanswered.append(reply)
        self._has_mail = Flag(is_set=bool(self._inbox))
        if event in (ServiceEvent.START, ServiceEvent.RESTART):
            self._backoff = Backoff()
        if event in (ServiceEvent.STOP, ServiceEvent.TAKE_DOWN):
            self.failure = None
        if event is ServiceEvent.RESUME:
            self._component.update_log_file()
        return event

    def _apply(self, event: ServiceEvent) -> ServiceAction:
        component, before = self._component, self.record
        wanted, actual, action = transition(before.wanted, before.actual, event)
        if (wanted, actual) == before[:2] and action is not ServiceAction.SPAWN:
            return action
        is_restart = action is ServiceAction.SPAWN and before.wanted is wanted is Wanted.UP
        component.journal.update_service(
            component.name,
            wanted=wanted,
            actual=actual,
            since=time.time(),
            note=self.failure.cause if self.failure and wanted is Wanted.UP else "",
            restarts=before.restarts + is_restart,
        )
        has_crashed = event in (ServiceEvent.CRASHED, ServiceEvent.GAVE_UP)
        if has_crashed and wanted in (Wanted.FIRST_START, Wanted.UP):
            self._announce_crash()
        elif event is ServiceEvent.READY and before.wanted is Wanted.UP and not self._unanswered:
            component.tell("up", "restarted", current_time() - self._process.spawned)
        return action

    async def _carry_out(self, action: ServiceAction) -> ServiceEvent | None:
        """Returns how it ended. None means that it is over, or gives way to a request."""
        try:
            return await self._act(action)
        except Failed as error:
            self.failure = error.failure
        process, declaration = self._process, self._component.declaration
        is_clean_exit = bool(process.child and process.child.status == 0)
        self._delay = self._backoff.delay_after(
            declaration.restart, is_clean_exit, process.healthy_for, declaration.max_restarts
        )
        if self.record.wanted is Wanted.FIRST_START and (
            not process.child or self._backoff.is_first_start_over(current_time())
        ):
            self._delay = None
        if self._delay is None and self._backoff.crashes > 1:
            cause = f"{self.failure.cause}; gave up after {self._backoff.crashes} crashes"
            self.failure = self.failure._replace(cause=cause)
        self._next_start = current_time() + (self._delay or 0)
        return ServiceEvent.GAVE_UP if self._delay is None else ServiceEvent.CRASHED

    async def _act(self, action: ServiceAction) -> ServiceEvent | None:
        process = self._process
        if action is ServiceAction.SPAWN:
            if process.child or self._survivors:
                await self._end()
            if self._survivors:
                raise process.failure("its old process cannot be ended")
            await process.spawn()
        if action in (ServiceAction.SPAWN, ServiceAction.AWAIT_READY):
            if not await process.await_ready(self._has_mail):
                return None
            self.failure = None
            return ServiceEvent.READY
        if action in (ServiceAction.END, ServiceAction.BACK_OFF, ServiceAction.CLEAR):
            await self._end()
        if action is ServiceAction.END:
            return ServiceEvent.ENDED
        if action is not ServiceAction.BACK_OFF or self.record.wanted is not Wanted.FIRST_START:
            self._answer()
        if action is ServiceAction.WATCH:
            await process.watch(self._has_mail)
        if action is ServiceAction.BACK_OFF:
            is_interrupted = await delay(self._next_start - current_time(), self._has_mail)
            return None if is_interrupted else ServiceEvent.DELAY_OVER
        return None

    async def _end(self) -> None:
        child, number = self._process.child, self._process.stop_signal
        clean: list[int | None] = [0, -number, 128 + number]
        self._survivors = await self._process.end(self._hurry)
        if not (self._process.was_killed or self._hurry):
            clean.append(None)  # nobody sees the status of one that this supervisor adopted
        is_clean = bool(child and child.status in clean and not self._survivors)
        for reply in self._unanswered:
            reply.has_stopped_cleanly = is_clean
            reply.was_killed |= self._process.was_killed

    def _answer(self) -> None:
        for reply in self._unanswered:
            reply.failure, reply.survivors = self.failure, self._survivors
            reply.has_come.set()
        self._unanswered.clear()
        if self._hurry and not self._inbox:
            self._hurry = Flag()

    def _announce_crash(self) -> None:
        component, failure, wait = self._component, self.failure, self._delay
        assert failure
        detail = failure.cause + ("" if wait is None else f"; restarting in {wait:g}s")
        component.log.note(detail)
        # Otherwise whoever asked tells of it.
        if not self._unanswered or self.record.wanted is Wanted.FIRST_START:
            component.tell("failed" if wait is None else "restarting", detail)
        if wait is None:
            for listener in list(component.stack.on_service_failed):
                listener(failure)
