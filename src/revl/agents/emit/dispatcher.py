"""Starts the calls of one `emit`, each as soon as it is admitted."""

import math
import threading
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import AsyncExitStack
from contextvars import copy_context
from functools import partial

import anyio
import anyio.from_thread
import anyio.lowlevel
import anyio.to_thread
from anyio.abc import TaskGroup

from revl.agents.approval import NotApproved, check_answer
from revl.agents.declaration import Approve, Call
from revl.agents.emit.running_call import RunningCall, Setting
from revl.agents.invoking import in_context, invoke
from revl.agents.shielding import cancellation_test
from revl.core.planner.admission import Admission, Ticket

# For a cancelled call whose undo would be in doubt if it were cut off.
SECONDS_TO_FINISH = 10.0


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
        self.running_calls: list[RunningCall] = []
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
        self._tickets: dict[int, Ticket[int] | None] = {}  # of the running calls
        self._unindexed: int | None = None  # the only running call, until another is admitted
        self._admitted = 0
        self._cutoff = math.inf  # no call from this position on starts
        self._workers = 0
        self._is_hiring = False

    async def run(self, stream: AsyncIterable[Call] | None) -> None:
        """Make `running_calls`, and the calls that the stream adds to them."""
        try:
            async with anyio.create_task_group() as tasks:
                if stream is None:
                    self._workers = 1
                    await self._work(tasks)
                else:
                    with anyio.CancelScope() as self._reading:
                        await self._read(stream, tasks, self._reading)
        finally:
            for hold in list(self._setting.party):  # of a call that a thread was handing back
                hold.leave()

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
                    self.running_calls.append(RunningCall(call, self._setting))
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
        position = None
        try:
            while position is not None or (position := self._take_or_leave()) is not None:
                self._hire(tasks)
                running_call = self.running_calls[position]
                if running_call.needs_only_a_thread and running_call.take_hold().is_running:
                    position = await in_context(self._setting.context.copy(), self._visit(position))
                else:
                    await self._act(running_call, position)
                    self._finish(position)
                    position = None
                if self._reading and self._cutoff < math.inf:
                    self._reading.cancel()
        except BaseException as error:
            if position is not None:
                self.running_calls[position].leave()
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
        return self._admission.can_take or self._admitted < min(
            len(self.running_calls), self._cutoff
        )

    def _hire(self, tasks: TaskGroup) -> None:
        """Starts one worker, which starts the next, so that a wide list starts in order."""
        if self._wants_a_worker():
            self._is_hiring = True
            self._workers += 1
            tasks.start_soon(self._work, tasks)

    def _take_or_leave(self) -> int | None:
        is_cancelled = self._is_cancelled()
        with self._lock:
            position = None if is_cancelled else self._take()
            if position is None:
                self._workers -= 1  # under the lock, or a thread might count on this worker
            return position

    def _take(self) -> int | None:
        """Calls are admitted only as needed, which keeps the index small and the paths fresh."""
        admission = self._admission
        while True:
            if self._unindexed is None and (ticket := admission.take()):
                if ticket.owner < self._cutoff:
                    self.running_calls[ticket.owner].item = ticket.item
                    self._tickets[ticket.owner] = ticket
                    return ticket.owner
                admission.finish(ticket)
                continue
            position = self._admitted
            if position >= len(self.running_calls) or position >= self._cutoff:
                return None
            self._admitted += 1
            running_call = self.running_calls[position]
            if (running := self._unindexed) is not None:
                admission.add(running, self.running_calls[running].claim)
                self._tickets[running], self._unindexed = admission.take(), None
            elif not admission and _can_be_indexed_late(running_call):
                self._unindexed = position
                return position
            admission.add(position, running_call.claim)

    def _finish(self, position: int) -> None:
        self.running_calls[position].leave()
        if not self._keep_going and self.running_calls[position].error is not None:
            self._stop_from(position)
        with self._lock:
            if ticket := self._tickets.pop(position, None):
                self._admission.finish(ticket)
            else:
                self._unindexed = None

    async def _visit(self, position: int) -> int | None:
        """Work in a thread. Returns a call that it took, and could not finish there."""
        try:
            return await anyio.to_thread.run_sync(
                self._work_in_thread, position, limiter=self._setting.threads
            )
        except Exception as error:
            if self.running_calls[position].has_started:
                raise
            self.running_calls[position].error = error  # there was no thread to be had
            self._finish(position)
            return None

    def _work_in_thread(self, position: int) -> int | None:
        while True:
            running_call = self.running_calls[position]
            try:
                copy_context().run(running_call.fire_on_this_thread)
            except BaseException:
                running_call.leave()
                self._stop_from(0)
                raise
            if running_call.awaitable is not None:
                return position
            self._finish(position)
            if self._cutoff < math.inf or self._is_cancelled(in_thread=True):
                return None
            with self._lock:
                following = self._take()
                if following is None or self._wants_a_worker():
                    return following
            running_call = self.running_calls[following]
            if not (running_call.needs_only_a_thread and running_call.take_hold().is_running):
                return following
            position = following

    async def _act(self, running_call: RunningCall, position: int) -> None:
        if running_call.awaitable is None and self._cutoff == 0:
            return  # emit was stopped while a thread was handing this call back
        if running_call.declaration.approval:
            try:
                await self._ask(running_call.call)
            except Exception as error:
                running_call.error = error
            if running_call.error is not None or self._cutoff == 0 or self._is_cancelled():
                return
        if not (hold := running_call.take_hold()).is_running:
            await hold.wait()
            if position >= self._cutoff or self._is_cancelled():
                return
        work = in_context(self._setting.context.copy(), running_call.fire())
        if not (self._may_undo and running_call.could_end_in_doubt):
            await work
            return
        with anyio.CancelScope(shield=True, deadline=self._shields_end) as shield:
            self._shields.add(shield)
            try:
                await work
            finally:
                self._shields.remove(shield)

    async def _ask(self, call: Call) -> None:
        if self._approve is None:
            raise NotApproved(f"{call!r} needs approval, and emit has no `approve` callback")
        check_answer(call, await invoke(partial(self._approve, call), self._setting.threads))


def _can_be_indexed_late(running_call: RunningCall) -> bool:
    """A running call may move its files, and later calls must know what it commutes on."""
    if running_call.claim.has_files:
        return False
    return "commutes" not in [use.mode for use in running_call.resolve().uses or ()]
