"""Takes a stack's lock, listens on its socket, and passes what clients say to the queue."""

import gc
import json
import os
import socket
import traceback
from contextlib import suppress
from typing import NoReturn

import anyio
from anyio import create_task_group, sleep, wait_readable

from revl.engine.flags import Flag, first
from revl.errors import RevlError, UsageError
from revl.host.keeper import fork_with_keeper
from revl.host.lock import try_lock
from revl.host.machine import Machine
from revl.host.prctl import set_process_name
from revl.host.processes import Identity, own_identity
from revl.host.signals import on_request_to_exit
from revl.host.sockets import socket_address
from revl.protocol import Message, Release, Result, Teardown, refusal, request_in, to_line
from revl.runtime.stack import Stack
from revl.state.journal import Journal
from revl.state.journal_file import JournalFile
from revl.state.location import Location
from revl.supervisor.peer import Peer
from revl.supervisor.queue import ChangeQueue
from revl.supervisor.replacement import IsChanging, replace_supervisor

_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND
_BACKLOG = 100


def serve(channel: socket.socket) -> NoReturn:
    """The first request, which comes over `channel`, says which stack this supervises."""
    anyio.run(sleep, 0)  # loads the event loop while the client is still reading the manifest
    received = bytearray()
    while b"\n" not in (data := channel.recv(1 << 20)):
        if not data:
            os._exit(0)
        received += data
    line, _, unread = (received + data).partition(b"\n")
    message = json.loads(line)
    location = Location(*message["location"])
    # Before the fork, so that the keeper has these pipes too.
    rescued = _replace(channel, location, message) if "replaces" in message else {}
    gc.freeze()
    keeper = fork_with_keeper(location.scratch, location.logs, rescued.values(), channel.close)
    set_process_name(b"revl-supervisor")
    gc.set_threshold(20_000, 20, 20)  # a large graph would be walked again and again
    gc.enable()
    try:
        anyio.run(_Server(location, keeper, rescued).run, channel, message, bytes(unread))
    except Exception:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _replace(channel: socket.socket, location: Location, message: Message) -> dict[str, int]:
    """Exits, with a word to the client, unless the older supervisor can be replaced now."""
    request = request_in(message)
    assert request is not None
    try:
        return replace_supervisor(location, message["replaces"], request)
    except IsChanging:
        channel.sendall(to_line({"is_changing": True}))
    except (RevlError, OSError) as error:
        _refuse(channel, error, own_identity())
    os._exit(0)


def _refuse(channel: socket.socket, error: Exception, last_to_exit: Identity) -> None:
    result = Result(error=str(error), is_bad_usage=isinstance(error, UsageError))
    channel.sendall(to_line({"result": vars(result)}) + to_line({"exiting": last_to_exit}))


class _Server:
    _queue: ChangeQueue
    _stack: Stack

    def __init__(self, location: Location, keeper: Identity, rescued: dict[str, int]) -> None:
        self._location = location
        self._rescued = rescued
        self._keeper = keeper

    async def run(self, channel: socket.socket, message: Message, unread: bytes) -> None:
        location, request = self._location, request_in(message)
        assert request is not None  # it comes from the process that this one was forked from
        is_teardown, is_replacing = isinstance(request, Teardown | Release), "replaces" in message
        try:
            if not try_lock(location.lock):
                return  # the client tries again, and finds the winner
            with suppress(OSError):
                os.dup2(os.open(f"{location.folder}/supervisor.log", _APPEND, 0o600), 2)
            file = JournalFile(location.journal, may_use_reserve=is_teardown)
            records = file.read(check_pages=True)
            listener = _listen(location, is_optional=is_teardown)
        except (RevlError, OSError) as error:
            _refuse(channel, error, self._keeper)
            return
        machine = Machine(location.scratch, self._keeper, self._rescued)
        async with create_task_group() as tasks:
            stack = self._stack = Stack(
                location, Journal(records, file, machine.soon), machine, tasks
            )
            if is_replacing:
                stack.why_orphaned = "this revl replaces the older supervisor, and adopts the stack"
            self._queue = ChangeQueue(stack)
            self._obey_signals()
            if listener:
                tasks.start_soon(self._accept, listener)
            peer = Peer(channel, tasks, unread)
            self._queue.peers.add(peer)
            self._take_request(peer, message)
            tasks.start_soon(self._converse, peer)
            await self._queue.run()
            self._exit()

    def _exit(self) -> NoReturn:
        self._stack.journal.close()
        if not self._stack.is_orphaned:
            self._stack.machine.remove_scratch_files()
        with suppress(OSError):
            os.unlink(self._location.socket)
        for peer in self._queue.peers:
            peer.send({"exiting": self._keeper})  # which is the last of revl's processes to end
        os._exit(0)

    def _obey_signals(self) -> None:
        asked = Flag()
        on_request_to_exit(lambda: asked.set())

        async def tear_down_when_asked() -> None:
            nonlocal asked
            while await first(asked):
                asked = Flag()
                self._queue.submit(Teardown(), None)

        self._stack.tasks.start_soon(tear_down_when_asked)

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            await wait_readable(listener)
            try:
                peer = Peer(listener.accept()[0], self._stack.tasks)
            except OSError:  # out of open files, for now
                await sleep(0.05)
            else:
                self._queue.peers.add(peer)
                self._stack.tasks.start_soon(self._greet, peer)

    async def _greet(self, peer: Peer) -> None:
        if (message := await peer.receive()) and self._take_request(peer, message):
            await self._converse(peer)
        else:
            self._queue.part_with(peer)
            peer.close()

    def _take_request(self, peer: Peer, message: Message) -> bool:
        if (request := request_in(message)) is None:
            peer.send(refusal())
            return False
        peer.pid = message["pid"]
        peer.send({"accepted": True})
        self._queue.submit(request, peer)
        return True

    async def _converse(self, peer: Peer) -> None:
        while message := await peer.receive():
            if "release" in message:
                self._queue.release(peer, takes_all=message["release"] == "all")
            elif peer.change and "cancel" in message:
                self._queue.cancel(peer.change, str(message["cancel"]))
            elif peer.change and "hurry" in message:
                peer.change.hurry()
        self._queue.part_with(peer)
        peer.close()


def _listen(location: Location, is_optional: bool) -> socket.socket | None:
    listener = socket.socket(socket.AF_UNIX)
    try:
        with suppress(FileNotFoundError):
            os.unlink(location.socket)
        with socket_address(location.socket) as address:
            listener.bind(address)
    except OSError as error:
        if is_optional:  # a teardown goes on even where the disk has no room for a socket
            return None
        raise RevlError(f"the socket {location.socket} cannot be made: {error.strerror}") from None
    listener.listen(_BACKLOG)
    listener.setblocking(False)
    return listener
