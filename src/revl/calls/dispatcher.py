"""Starts the calls of one `emit`, each as soon as it is admitted."""

import math
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from contextlib import AsyncExitStack
from contextvars import copy_context
from functools import partial

import anyio
import anyio.from_thread
import anyio.lowlevel
import anyio.to_thread
from anyio.abc import TaskGroup

from revl.calls.declaration import Call
from revl.calls.firing import Firing, Setting
from revl.calls.invoking import in_context, invoke
from revl.calls.shielding import cancellation_test
from revl.planner.admission import Admission, Ticket

Approve = Callable[[Call], bool | Awaitable[bool]]

# For a cancelled call whose undo would be in doubt if it were cut off.
SECONDS_TO_FINISH = 10.0


class NotApproved(PermissionError):
    """The error of a call that needed approval, and did not get it."""


class Dispatcher:
    """Up to `limit` workers take calls in order. A chain stays on one, and costs no new task.

    A worker that has gone to a thread stays there while the next call is a plain function, as
    the trip costs several times more than all the rest.
    """

    def __init__(
        self,
        setting: Setting,
        limit: int | None,
        keep_going: bool,
        approve: Approve | None,
        may_undo: bool,
    ) -> None:
        self.firings: list[Firing] = []
        self.fatal: BaseException | None = None  # such as SystemExit, raised by a call
        self.stream_error: Exception | None = None
        self._setting = setting
        self._limit = limit or math.inf
        self._keep_going = keep_going
        self._approve = approve
        self._may_undo = may_undo
        self._is_cancelled = cancellation_test()
        self._shields: set[anyio.CancelScope] = set()
        self._shields_end = math.inf
        self._reading: anyio.CancelScope | None = None
        self._lock = threading.Lock()  # for all that follows
        self._admission: Admission[int] = Admission(None, keep_going)
        self._admitted = 0
        self._cutoff = math.inf  # no call from this position on starts
        self._workers = 0
        self._is_hiring = False

    async def run(self, stream: AsyncIterable[Call] | None) -> None:
        """Make `firings`, and the calls that the stream adds to them."""
        async with anyio.create_task_group() as tasks:
            if stream is None:
                self._workers = 1
                await self._work(tasks)
            else:
                with anyio.CancelScope() as self._reading:
                    await self._read(stream, tasks, self._reading)

    def on_cancel(self) -> None:
        self._stop_from(0)
        self._shields_end = anyio.current_time() + SECONDS_TO_FINISH
        for shield in self._shields:
            shield.deadline = self._shields_end

    async def _read(
        self, stream: AsyncIterable[Call], tasks: TaskGroup, reading: anyio.CancelScope
    ) -> None:
        try:
            async with AsyncExitStack() as stack:
                calls = aiter(stream)
                if isinstance(calls, AsyncGenerator):  # its clean-up must run in this task
                    stack.push_async_callback(calls.aclose)
                async for call in calls:
                    self.firings.append(Firing(call, self._setting))
                    self._hire(tasks)
                    await anyio.lowlevel.checkpoint()  # the stream itself may never wait
        except Exception as error:
            self.stream_error = error
        except BaseException as error:
            if reading.cancel_called and isinstance(error, anyio.get_cancelled_exc_class()):
                raise
            self._end_with(error)

    async def _work(self, tasks: TaskGroup) -> None:
        self._is_hiring = False
        ticket = None
        try:
            while ticket := ticket or self._take_or_leave():
                self._hire(tasks)
                firing = self.firings[ticket.owner]
                if firing.needs_only_a_thread:
                    ticket = await in_context(self._setting.context.copy(), self._visit(ticket))
                else:
                    await self._act(firing)
                    self._finish(ticket)
                    ticket = None
                if self._reading and self._cutoff < math.inf:
                    self._reading.cancel()
        except BaseException as error:
            self._end_with(error)

    def _end_with(self, error: BaseException) -> None:
        """Our own cancellation goes on. Anything else is raised once running calls have ended."""
        if self._is_cancelled() and isinstance(error, anyio.get_cancelled_exc_class()):
            raise error
        self.fatal = self.fatal or error
        self._stop_from(0)
        if self._reading:
            self._reading.cancel()

    def _stop_from(self, position: int) -> None:
        with self._lock:
            self._cutoff = min(self._cutoff, position)

    def _wants_a_worker(self) -> bool:
        if self._is_hiring or self._workers >= self._limit:
            return False
        return self._admission.can_take or self._admitted < min(len(self.firings), self._cutoff)

    def _hire(self, tasks: TaskGroup) -> None:
        """One at a time, who hires the next, so that a wide list starts in order."""
        if self._wants_a_worker():
            self._is_hiring = True
            self._workers += 1
            tasks.start_soon(self._work, tasks)

    def _take_or_leave(self) -> Ticket[int] | None:
        is_cancelled = self._is_cancelled()
        with self._lock:
            ticket = None if is_cancelled else self._take()
            if ticket is None:
                self._workers -= 1  # under the lock, or a thread might count on this worker
            return ticket

    def _take(self) -> Ticket[int] | None:
        """Calls are admitted only as needed, which keeps the index small and the paths fresh."""
        admission = self._admission
        while True:
            if ticket := admission.take():
                if ticket.owner < self._cutoff:
                    self.firings[ticket.owner].item = ticket.item
                    return ticket
                admission.finish(ticket)
            elif (position := self._admitted) < len(self.firings) and position < self._cutoff:
                admission.add(position, self.firings[position].claim)
                self._admitted += 1
            else:
                return None

    def _finish(self, ticket: Ticket[int]) -> None:
        if not self._keep_going and self.firings[ticket.owner].error is not None:
            self._stop_from(ticket.owner)
        with self._lock:
            self._admission.finish(ticket)

    async def _visit(self, ticket: Ticket[int]) -> Ticket[int] | None:
        """Work in a thread. Returns a ticket that it took, and could not finish there."""
        try:
            return await anyio.to_thread.run_sync(
                self._work_in_thread, ticket, limiter=self._setting.threads
            )
        except Exception as error:
            if self.firings[ticket.owner].has_started:
                raise
            self.firings[ticket.owner].error = error  # there was no thread to be had
            self._finish(ticket)
            return None

    def _work_in_thread(self, ticket: Ticket[int]) -> Ticket[int] | None:
        while True:
            firing = self.firings[ticket.owner]
            try:
                copy_context().run(firing.fire_on_this_thread)
            except BaseException:
                self._stop_from(0)
                raise
            if firing.awaitable is not None:
                return ticket
            self._finish(ticket)
            if self._cutoff < math.inf or self._is_cancelled(in_thread=True):
                return None
            with self._lock:
                following = self._take()
                if following is None or self._wants_a_worker():
                    return following
            if not self.firings[following.owner].needs_only_a_thread:
                return following
            ticket = following

    async def _act(self, firing: Firing) -> None:
        if firing.awaitable is None and self._cutoff == 0:
            return  # a thread took it, and all was stopped while that came back
        if firing.declaration.approval:
            try:
                await self._ask(firing.call)
            except Exception as error:
                firing.error = error
            if firing.error is not None or self._cutoff == 0 or self._is_cancelled():
                return
        firing_it = in_context(self._setting.context.copy(), firing.fire())
        if not (self._may_undo and firing.could_end_in_doubt):
            await firing_it
            return
        with anyio.CancelScope(shield=True, deadline=self._shields_end) as shield:
            self._shields.add(shield)
            try:
                await firing_it
            finally:
                self._shields.remove(shield)

    async def _ask(self, call: Call) -> None:
        if self._approve is None:
            raise NotApproved(f"{call!r} needs approval, and emit has no `approve` callback")
        answer = await invoke(partial(self._approve, call), self._setting.threads)
        if answer and answer is not True:  # such as the "n" from input()
            raise NotApproved(f"{call!r} is approved only by True, and `approve` gave {answer!r}")
        if not answer:
            raise NotApproved(f"{call!r} was not approved")
