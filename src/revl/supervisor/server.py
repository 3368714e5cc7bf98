"""Takes a stack's lock, listens on its socket, and passes what clients say to the owner."""

import asyncio
import gc
import os
import signal
import socket
import traceback
from contextlib import suppress

import anyio

from revl.control.location import Location
from revl.control.messages import Message, Report, Request
from revl.errors import RevlError
from revl.host.lock import try_lock
from revl.host.prctl import set_process_name
from revl.host.sockets import socket_address
from revl.supervisor.owner import Owner
from revl.supervisor.peer import LONGEST_MESSAGE, Peer

_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND


def serve(channel: socket.socket) -> None:
    """The first request, which comes over `channel`, says which stack this supervises."""
    set_process_name(b"revl-supervisor")
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)  # a large graph would be walked again and again
    gc.enable()
    try:
        anyio.run(_serve, channel)
    except Exception:
        traceback.print_exc()


async def _serve(channel: socket.socket) -> None:
    first = Peer(*await asyncio.open_connection(sock=channel, limit=LONGEST_MESSAGE))
    message = await first.receive()
    if message is None:
        return
    location, is_teardown = Location(*message["location"]), message["kind"] == "teardown"
    try:
        if not try_lock(location.lock):
            return  # the client tries again, and finds the winner
        with suppress(OSError):
            os.dup2(os.open(f"{location.folder}/supervisor.log", _APPEND, 0o600), 2)
        owner = Owner(location, urgent=is_teardown)
        listener = _listen(location, is_optional=is_teardown)
    except (RevlError, OSError) as error:
        first.send_report(Report(error=str(error)))
        await first.drain()
        return

    async def on_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = Peer(reader, writer)
        owner.peers.add(peer)
        _accept(owner, peer, await peer.receive())
        await _converse(owner, peer)

    # Not the loop's own handlers: they miss a signal while exits have filled its wake-up socket.
    soon, teardown = asyncio.get_running_loop().call_soon_threadsafe, Request("teardown", location)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: soon(owner.submit, teardown, None))
    if listener:
        await asyncio.start_unix_server(on_connection, sock=listener, limit=LONGEST_MESSAGE)
    owner.peers.add(first)
    _accept(owner, first, message)
    conversation = asyncio.create_task(_converse(owner, first))
    await owner.run()
    conversation.cancel()
    with suppress(OSError):
        os.unlink(location.socket)
    for peer in owner.peers:
        peer.send({"exiting": True})
    # Clients wait for their connection to close, and so return only when this process is gone.
    os._exit(0)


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
    return listener


def _accept(owner: Owner, peer: Peer, message: Message | None) -> None:
    if message is None:
        return
    try:
        peer.request = Request.decode(message)
    except (TypeError, LookupError, ValueError):
        error = "this stack's supervisor is from another version of revl; `kill` it to tear down"
        peer.send_report(Report(error=error))
        peer.close()
        return
    peer.send({"accepted": True})
    owner.submit(peer.request, peer)


async def _converse(owner: Owner, peer: Peer) -> None:
    while message := await peer.receive():
        if "release" in message:
            owner.release(peer)
        elif peer.change and "cancel" in message:
            owner.cancel(peer.change, str(message["cancel"]))
        elif peer.change and "hurry" in message:
            peer.change.hurry()
    owner.part_with(peer)
    peer.close()
