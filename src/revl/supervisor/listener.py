"""Takes a stack's lock, listens on its socket, and passes what clients say to the queue."""

import asyncio
import gc
import json
import os
import signal
import socket
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NoReturn

from revl import protocol
from revl.core.engine.flags import Flag, await_descriptor, first
from revl.core.engine.tasks import TaskGroup
from revl.core.errors import RevlError, UsageError
from revl.host.files.lock import try_lock
from revl.host.machine import Machine
from revl.host.output.framing import LineBuffer, to_line
from revl.host.platform import system
from revl.host.processes import Identity, describe
from revl.host.recovery.supervisor_locator import REPAIR_SIGNAL
from revl.protocol import Message, Release, Request, Result, Teardown, request_in
from revl.state.journal.file import JournalFile
from revl.state.journal.journal import Journal
from revl.state.locations.location import Location
from revl.state.locations.ownership import note_machine
from revl.supervisor.peer import Peer
from revl.supervisor.queue import ChangeQueue
from revl.supervisor.replacement import IsChanging, replace_supervisor
from revl.supervisor.runtime.stack import LiveStack
from revl.supervisor.state_files import StateFiles

_TIME_FOR_A_CONTAINER_TO_DIE = 1.0


def serve(channel: socket.socket, keeper: Identity) -> NoReturn:
    """The first request, which comes over `channel`, says which stack this supervises."""
    buffer = LineBuffer()
    while not (lines := buffer.feed(data := channel.recv(1 << 20))):
        if not data:
            os._exit(0)
    message, unread = json.loads(lines[0]), b"".join([*lines[1:], buffer.rest])
    location = Location(*message["location"])
    if "replaces" in message:
        _replace(channel, location, message, keeper)
    gc.freeze()
    os.setsid()  # until now, a client that needs no supervisor after all could kill the group
    system.set_process_name(b"revl-supervisor")
    gc.set_threshold(20_000, 20, 20)  # a large graph would be walked again and again
    gc.enable()
    try:
        listener = _Listener(location, keeper)
        asyncio.new_event_loop().run_until_complete(listener.run(channel, message, unread))
    except Exception:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _replace(
    channel: socket.socket, location: Location, message: Message, keeper: Identity
) -> None:
    """Exits, with a word to the client, unless the older supervisor can be replaced now."""
    request = request_in(message)
    assert request is not None
    try:
        replace_supervisor(location, message["replaces"], request)
        return
    except IsChanging:
        channel.sendall(to_line({"is_changing": True}))
    except (RevlError, OSError) as error:
        _refuse(channel, error, keeper)
    os._exit(0)


def _refuse(channel: socket.socket, error: Exception, last_to_exit: Identity) -> None:
    result = Result(error=str(error), is_bad_usage=isinstance(error, UsageError))
    channel.sendall(to_line({"result": vars(result)}) + to_line({"exiting": last_to_exit}))


class _Listener:
    _queue: ChangeQueue
    _stack: LiveStack
    _files: StateFiles

    def __init__(self, location: Location, keeper: Identity) -> None:
        self._location = location
        self._keeper = keeper

    async def run(self, channel: socket.socket, message: Message, unread: bytes) -> None:
        location, request = self._location, request_in(message)
        assert request is not None  # it comes from the process that this one was forked from
        is_teardown, is_replacing = isinstance(request, Teardown | Release), "replaces" in message
        try:
            if not try_lock(location.lock):
                return  # the client tries again, and finds the winner
            file = JournalFile(location.journal, may_use_reserve=is_teardown)
            records = file.read(check_pages=True)
            self._files = StateFiles(location, needs_socket=not is_teardown)
        except (RevlError, OSError) as error:
            cause = location.unusable(error) if isinstance(error, OSError) else error
            _refuse(channel, cause, self._keeper)
            return
        machine = Machine(location.scratch, self._keeper)
        for record in records.components.values():
            machine.hide(record.generated_password)
        async with TaskGroup() as tasks:
            journal = Journal(records, file, machine.soon)
            stack = self._stack = LiveStack(location, journal, machine, tasks)
            if is_replacing:
                stack.why_orphaned = "this revl replaces the older supervisor, and adopts the stack"
            self._queue = ChangeQueue(stack)
            self._obey_signals()
            self._listen()
            peer = Peer(channel, unread)
            self._queue.peers.add(peer)
            self._take_request(peer, request, message["pid"])
            tasks.start_soon(self._converse, peer)
            await self._queue.run()
            self._exit()

    def _exit(self) -> NoReturn:
        self._stack.journal.close()
        self._queue.subscribers.save()
        note_machine(self._location, is_up=bool(self._stack.records.components))
        if not self._stack.is_orphaned:
            self._stack.machine.remove_scratch_files()
        with suppress(OSError):
            os.unlink(self._location.socket)
        for peer in self._queue.peers:
            peer.send({"exiting": self._keeper})  # which is the last of revl's processes to end
        os._exit(0)

    def _obey_signals(self) -> None:
        async def obey(numbers: Iterable[int], act: Callable[[], None]) -> None:
            # The loop's own handlers miss a signal while exits have filled its wake-up socket.
            came, soon = Flag(), asyncio.get_running_loop().call_soon_threadsafe
            for number in numbers:
                signal.signal(number, lambda *_: soon(lambda: came.set()))
            while await first(came):
                came = Flag()
                act()

        def tear_down() -> None:
            self._repair()
            self._queue.submit(Teardown(), None)

        tasks = self._stack.tasks
        tasks.start_soon(obey, (signal.SIGTERM, signal.SIGINT, signal.SIGHUP), tear_down)
        tasks.start_soon(obey, (REPAIR_SIGNAL,), self._repair)

    def _repair(self) -> None:
        """Make again whatever was deleted from the state folder."""
        with suppress(RevlError, OSError):
            self._location.record()
            self._stack.journal.restore_file()
            self._stack.machine.ledger.restore()
            if self._files.restore():
                self._listen()

    def _listen(self) -> None:
        if self._files.listener:
            self._stack.tasks.start_soon(self._accept, self._files.listener)

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            await await_descriptor(listener.fileno())
            try:
                peer = Peer(listener.accept()[0])
            except OSError:  # out of open files, for now
                await asyncio.sleep(0.05)
            else:
                self._queue.peers.add(peer)
                self._stack.tasks.start_soon(self._greet, peer)

    async def _greet(self, peer: Peer) -> None:
        message = await peer.receive()
        if message and protocol.is_subscription(message):
            self._queue.part_with(peer)
            with suppress(OSError):  # out of open files; the viewer asks again
                await self._queue.subscribers.serve(peer)
            peer.close()
        elif message and (request := request_in(message)) is not None:
            self._take_request(peer, request, message["pid"])
            await self._converse(peer)
        else:
            if message:
                peer.send(protocol.refusal())
            self._queue.part_with(peer)
            peer.close()

    def _take_request(self, peer: Peer, request: Request, pid: int) -> None:
        peer.pid = pid
        self._repair()
        peer.send({"accepted": True})
        self._queue.submit(request, peer)

    async def _converse(self, peer: Peer) -> None:
        client = describe(peer.pid)
        is_main_process = bool(client and 1 in (client.pid, client.parent))
        while message := await peer.receive():
            if "release" in message:
                self._repair()
                self._queue.release(peer, takes_all=message["release"] == "all")
            elif peer.change and "cancel" in message:
                self._queue.cancel(peer.change, str(message["cancel"]))
            elif peer.change and "hurry" in message:
                peer.change.hurry()
        if is_main_process and (peer.change or peer.lease):
            # Its container may be dying with it, which would cut off any `down` that began now.
            await asyncio.sleep(_TIME_FOR_A_CONTAINER_TO_DIE)
        self._queue.part_with(peer)
        peer.close()
