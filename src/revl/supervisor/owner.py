"""The one task that changes a stack. Requests queue for it."""

import asyncio
import time
import traceback
from collections import deque
from contextlib import suppress

from revl.control.location import Location
from revl.control.messages import Event, Failure, Report, Request
from revl.errors import RevlError, UsageError
from revl.host.waiting import Flag, first
from revl.journal.records import State
from revl.lifecycle.change import Change
from revl.lifecycle.changes import perform
from revl.lifecycle.runtime import Runtime
from revl.lifecycle.stack import Stack
from revl.supervisor.peer import Peer

_OWN_STEP = (
    "a command of this stack asked to change it, and would wait for itself; "
    "give the inner stack its own --name, or run this outside the stack"
)


class Owner:
    def __init__(self, location: Location, urgent: bool) -> None:
        self.peers: set[Peer] = set()
        self._location = location
        self._stack = Stack(Runtime(location, self._tell, urgent))
        self._stack.runtime.on_service_failed.append(self._on_service_failed)
        self._queue: deque[tuple[Change, Peer | None]] = deque()  # the first is under way
        self._is_teardown_put_off = False  # by a run that ended while another held a lease
        self._news = Flag()
        self._deliveries: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        """Until nothing lives and nobody waits."""
        stack = self._stack
        while True:
            self._news = Flag()
            if not (self._queue or stack.has_processes) and all(p.is_served for p in self.peers):
                stack.settle(is_leased=False)
                stack.journal.close()
                return
            for peer in self.peers:
                if peer.is_served:
                    peer.close()
            if self._queue:
                await self._carry_out(*self._queue[0])
            else:
                await first(self._news, stack.runtime.children.next_exit)

    def submit(self, request: Request, peer: Peer | None) -> None:
        change = Change(request)
        if peer:
            peer.change = change
            if self._is_own_command(request.pid):
                self._reply(peer, Report(error=_OWN_STEP))
                return
            peer.has_lease = request.lease is not None
        if request.kind == "teardown":
            for ahead, _ in list(self._queue):
                self.cancel(ahead, "a teardown")
        if request.timeout is not None:
            why = f"its time limit of {request.timeout:g}s"
            asyncio.get_running_loop().call_later(request.timeout, self.cancel, change, why)
        self._enqueue(change, peer)

    def cancel(self, change: Change, why: str) -> None:
        for place, (queued, peer) in enumerate(self._queue):
            if queued is change:
                change.cancel(why)
                if place and change.cancelled:  # it need not wait for a turn in which to do nothing
                    del self._queue[place]
                    self._reply(peer, change.report)
                return

    def release(self, peer: Peer) -> None:
        """End a lease. A foreground stack then goes down, as does the last `revl run`'s."""
        if not peer.has_lease or peer.request is None:
            return
        peer.has_lease = False
        request = Request("teardown", self._location, lease=peer.request.lease)
        if request.lease == "foreground":
            for ahead, _ in list(self._queue):
                self.cancel(ahead, "a teardown")
        peer.change = Change(request)
        peer.change.report.failures = peer.crashes
        self._enqueue(peer.change, peer)

    def part_with(self, peer: Peer) -> None:
        peer.is_gone = True
        self.peers.discard(peer)
        if peer.change:
            self.cancel(peer.change, "the death of its client")
        self.release(peer)
        self._news.set()

    def _enqueue(self, change: Change, peer: Peer | None) -> None:
        if self._queue and peer:
            ahead = self._queue[0][0].request.kind
            peer.tell(Event("", "notice", f"waiting for the {ahead} that is under way"))
        self._queue.append((change, peer))
        self._news.set()

    async def _carry_out(self, change: Change, peer: Peer | None) -> None:
        request, report, stack = change.request, change.report, self._stack
        change.began = time.monotonic()
        is_shared = False
        if request.kind == "teardown" and request.lease == "run":
            is_shared = self._is_teardown_put_off = bool(self._leases())
        try:
            if not (change.cancelled or is_shared):
                await perform(stack, change)
        except RevlError as error:
            report.error, report.is_bad_usage = str(error), isinstance(error, UsageError)
        except Exception as error:
            with suppress(OSError):
                traceback.print_exc()
            where = f"{self._location.folder}/supervisor.log"
            report.error = f"the supervisor met an error: {error!r}; there is more in {where}"
        report.seconds = change.elapsed()
        stack.settle(is_leased=bool(self._leases()))
        self._queue.popleft()
        self._reply(peer, report)
        if request.kind == "teardown" and not request.names and request.lease != "run":
            for other in self._leases():
                if other.change is None:
                    other.send({"ended": True})

    def _end_lease_of_failed_boot(self, peer: Peer) -> None:
        """It is rolled back, but a run that ended meanwhile left its teardown to this one."""
        peer.has_lease = False
        if self._is_teardown_put_off:
            self._enqueue(Change(Request("teardown", self._location, lease="run")), None)

    def _reply(self, peer: Peer | None, report: Report) -> None:
        if peer is None or peer.is_gone:
            return
        peer.change = None
        if not report.is_success and peer.has_lease:
            self._end_lease_of_failed_boot(peer)
        peer.send_report(report)
        if not peer.has_lease:
            delivery = asyncio.create_task(self._deliver(peer))
            self._deliveries.add(delivery)
            delivery.add_done_callback(self._deliveries.discard)

    async def _deliver(self, peer: Peer) -> None:
        await peer.drain()
        peer.is_served = True
        if self._queue:  # otherwise its connection may be one that closes with this process
            peer.close()
        self._news.set()

    def _leases(self) -> list[Peer]:
        return [peer for peer in self.peers if peer.has_lease]

    def _is_own_command(self, pid: int) -> bool:
        """Whether the stack is waiting for the process that asks."""
        busy = (State.STARTING, State.STOPPING, State.RESTARTING)
        mark = self._stack.runtime.finder.owner_of(pid)
        return mark is not None and any(
            mark in unit.marks and (unit.entry.state in busy or mark == unit.helper_mark)
            for unit in self._stack.units.values()
        )

    def _tell(self, event: Event) -> None:
        current = self._queue[0][1] if self._queue else None
        for peer in self.peers:
            is_watching = peer.has_lease and peer.request and peer.request.lease == "foreground"
            if peer is current or is_watching:
                peer.tell(event)

    def _on_service_failed(self, failure: Failure) -> None:
        for peer in self._leases():
            peer.crashes.append(failure)
            if peer.change is None:
                peer.send({"ended": True})
