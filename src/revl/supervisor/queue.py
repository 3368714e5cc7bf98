"""The one task that changes a stack. Requests queue for it, and leases end in it."""

import traceback
from collections import deque
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from revl.core.engine.flags import Flag, first
from revl.core.engine.tasks import current_time
from revl.core.errors import RevlError, UsageError
from revl.protocol import Boot, Event, Failure, Refresh, Release, Request, Result, Teardown, kind_of
from revl.state.journal.records import Actual, Owner, State
from revl.supervisor.operations.checks import check_before_queueing
from revl.supervisor.operations.consent import perform_with_consent
from revl.supervisor.operations.refresh import Refreshing
from revl.supervisor.peer import Peer
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.stack import LiveStack
from revl.supervisor.subscribers import Subscribers

if TYPE_CHECKING:
    from revl.supervisor.watching import Watching


_PATIENCE_WITH_A_REFRESH = 5.0
_OWN_STEP = (
    "a command of this stack asked to change it, and would wait for itself; "
    "give the inner stack its own --name, or run this outside the stack"
)


class ChangeQueue:
    def __init__(self, stack: LiveStack) -> None:
        self.peers: set[Peer] = set()
        self.subscribers = Subscribers(stack)
        self._stack = stack
        self._queue: deque[tuple[Change, Peer | None]] = deque()  # the first is under way
        self._is_release_put_off = False  # by a lease that ended while another was live
        self._news = Flag()
        self._watching: Watching | None = None  # until a component has a watch
        stack.tell = self._tell
        stack.on_service_failed.append(self._fail_leases)
        stack.on_service_idle = lambda: self._news.set()
        stack.list_watched_files = lambda name: self._load_watching().list_files(name)

    async def run(self) -> None:
        """Until nothing lives, nothing is watched and nobody waits."""
        stack = self._stack
        while True:
            self._news = Flag()
            if not self._queue and self._watching and (refresh := self._watching.act()):
                self._queue.append((Refreshing(refresh), None))
            is_needed = self._queue or stack.is_watching or stack.has_processes
            if not is_needed and all(peer.is_served for peer in self.peers):
                stack.settle()
                return
            for peer in self.peers:
                if peer.is_served:
                    peer.close()
            if self._queue:
                await self._carry_out(*self._queue[0])
            else:
                await first(self._news, stack.machine.next_exit)

    def submit(self, request: Request, peer: Peer | None) -> None:
        change = Change(request)
        if peer:
            try:
                self._check(request, peer)
            except RevlError as error:
                self._reply(peer, _refused(change.result, error))
                return
            owner = request.owner if isinstance(request, Boot) else Owner.BOOT
            peer.change = change
            self._set_lease(peer, None if owner is Owner.BOOT else owner)
        if isinstance(request, Boot) and request.timeout is not None:
            self._stack.tasks.start_soon(self._cancel_later, change, request.timeout)
        self._enqueue(change, peer)

    def cancel(self, change: Change, why: str) -> None:
        for place, (queued, peer) in enumerate(self._queue):
            if queued is change and not change.is_over:
                change.cancel(why)
                if place and change.cancelled:  # it need not wait for a turn in which to do nothing
                    del self._queue[place]
                    self._reply(peer, change.result)
                return

    def release(self, peer: Peer, takes_all: bool = False) -> None:
        """End a lease. What it brought up then goes down, unless another lease is using it."""
        if peer.lease is None:
            return
        if self._is_refreshing and peer.lease is Owner.FOREGROUND:
            self.cancel(self._queue[0][0], "the end of a foreground boot")
        self._set_lease(peer, None)
        peer.change = Change(Teardown() if takes_all else Release())
        peer.change.result.failures = peer.failures
        self._enqueue(peer.change, peer)

    def part_with(self, peer: Peer) -> None:
        peer.is_gone = True
        self.peers.discard(peer)
        if peer.change:
            self.cancel(peer.change, "the exit of the command that started it")
        self.release(peer)
        self._news.set()

    @property
    def _is_refreshing(self) -> bool:
        return bool(self._queue) and isinstance(self._queue[0][0].request, Refresh)

    def _check(self, request: Request, peer: Peer) -> None:
        if self._is_own_command(peer.pid):
            raise RevlError(_OWN_STEP)
        check_before_queueing(request, self._stack.records, [one.request for one, _ in self._queue])

    def _enqueue(self, change: Change, peer: Peer | None) -> None:
        if isinstance(change.request, Teardown):
            for ahead, _ in list(self._queue):
                self.cancel(ahead, "a teardown")
        if self._queue and peer:
            kind = _kind_of(self._queue[0][0])
            peer.tell(Event("", "notice", f"waiting for the {kind} that is under way"))
        is_a_run = isinstance(change.request, Boot) and change.request.owner is Owner.RUN
        if self._is_refreshing and not is_a_run:  # which mends nothing, and needs that step too
            self._stack.tasks.start_soon(self._make_way, self._queue[0][0], change)
        self._queue.append((change, peer))
        self._news.set()

    async def _make_way(self, refresh: Change, waiting: Change) -> None:
        """A watched step may be stuck on what the user has come to mend. It runs again later."""
        if not await first(refresh.is_over, waiting.cancelled, timeout=_PATIENCE_WITH_A_REFRESH):
            self.cancel(refresh, f"a {_kind_of(waiting)} that was waiting for it")

    async def _cancel_later(self, change: Change, seconds: float) -> None:
        if not await first(change.is_over, timeout=seconds):
            self.cancel(change, f"its time limit of {seconds:g}s")

    async def _carry_out(self, change: Change, peer: Peer | None) -> None:
        request, result, stack = change.request, change.result, self._stack
        change.began = current_time()
        self.subscribers.begin(_kind_of(change))
        if isinstance(request, Release):
            self._is_release_put_off = bool(stack.leases)
        try:
            if not change.cancelled:
                await perform_with_consent(stack, change)
        except RevlError as error:
            _refused(result, error)
        except Exception as error:
            with suppress(OSError):
                traceback.print_exc()
            where = f"{stack.location.folder}/supervisor.log"
            result.error = f"the supervisor met an error: {error!r}; there is more in {where}"
        result.seconds = change.elapsed()
        change.is_over.set()
        failed_meanwhile = await self._start_watching(change)
        self._queue.popleft()
        if peer and peer.lease and not result.is_success:
            self._end_lease_of_failed_boot(peer)
        stack.settle()
        if stack.records.facts.is_supervised and Owner.RUN not in stack.leases:
            with suppress(ImportError):  # then a request that needs one of them reports it
                _load_the_rest()
        self.subscribers.end(result)
        for name in result.lost:
            self._fail_leases(Failure(name, "it was taken down by a change that then failed", []))
        self._reply(peer, result)
        if peer and peer.lease and failed_meanwhile:
            peer.failures = failed_meanwhile
            peer.send({"ended": True})
        if isinstance(request, Teardown) and not request.names:
            for other in self.peers:
                if other.lease and other.change is None:
                    other.send({"ended": True})

    async def _start_watching(self, change: Change) -> list[Failure]:
        """Returns the services that failed while the folders were walked."""
        failures: list[Failure] = []
        if not self._watching:
            declared = (record.declaration for record in self._stack.records.components.values())
            if not any(one.watch or one.watches_inputs for one in declared):
                return failures
        self._stack.on_service_failed.append(failures.append)
        await self._load_watching().follow_records(change)
        self._stack.on_service_failed.remove(failures.append)
        return failures

    def _load_watching(self) -> "Watching":
        from revl.supervisor.watching import Watching

        self._watching = self._watching or Watching(self._stack, lambda: self._news.set())
        return self._watching

    def _end_lease_of_failed_boot(self, peer: Peer) -> None:
        """It is rolled back, but a lease that ended meanwhile left its teardown to this one."""
        self._set_lease(peer, None)
        if self._is_release_put_off:
            self._enqueue(Change(Release()), None)

    def _set_lease(self, peer: Peer, lease: Owner | None) -> None:
        peer.lease = lease
        self._stack.leases = [other.lease for other in self.peers if other.lease]

    def _reply(self, peer: Peer | None, result: Result) -> None:
        if peer is None or peer.is_gone:
            return
        if peer.lease and not result.is_success:
            self._end_lease_of_failed_boot(peer)
        peer.change, peer.failures = None, []
        peer.send({"result": vars(result)})
        if not peer.lease:
            self._stack.tasks.start_soon(self._deliver, peer)

    async def _deliver(self, peer: Peer) -> None:
        await first(peer.sent)
        peer.is_served = True
        if self._queue:  # otherwise its connection may be one that closes with this process
            peer.close()
        self._news.set()

    def _is_own_command(self, pid: int) -> bool:
        """Whether the stack is waiting for the process that asks."""
        stack = self._stack
        mark = stack.machine.descendants.owner_of(pid)
        if not mark:
            return False
        for name, record in stack.records.components.items():
            if mark in (component := stack.component(name)).marks:
                is_busy = record.state in (State.STARTING, State.STOPPING)
                is_busy |= any(step.attempt for step in record.steps.values())
                is_busy |= record.service.actual in (Actual.STARTING, Actual.STOPPING)
                return is_busy or mark == component.helper_mark
        return False

    def _tell(self, event: Event) -> None:
        self.subscribers.tell(event)
        current = self._queue[0][1] if self._queue else None
        for peer in self.peers:
            if peer is current or peer.lease is Owner.FOREGROUND:
                peer.tell(event)

    def _fail_leases(self, failure: Failure) -> None:
        # A bad save must not end a foreground boot, as the next one may mend it.
        disturbed = self._watching.disturbed if self._watching else ()
        is_from_a_save = self._is_refreshing or failure.name in disturbed
        for peer in self.peers:
            if peer.lease and not (is_from_a_save and peer.lease is Owner.FOREGROUND):
                peer.failures.append(failure)
                if peer.change is None:
                    peer.send({"ended": True})


@cache
def _load_the_rest() -> None:
    """A first boot loads only what it needs. One that stays must outlive an upgrade of revl."""
    import_module("revl.supervisor.watching")
    for module in ("adopt", "rehearsal", "emit", "data", "server_checks"):
        import_module(f"revl.supervisor.operations.{module}")
    for module in ("service", "server_start", "step_result", "edited_inputs"):
        import_module(f"revl.supervisor.runtime.{module}")
    import_module("revl.host.output.log_reader")


def _kind_of(change: Change) -> str:
    return "teardown" if change.is_teardown else kind_of(change.request)


def _refused(result: Result, error: RevlError) -> Result:
    result.error, result.is_bad_usage = str(error), isinstance(error, UsageError)
    return result
