"""One attempt of each kind of network probe."""

import asyncio
import base64
import os
import re
import socket
import ssl
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from revl.core.engine.flags import await_descriptor
from revl.host.net.sockets import connect_unix
from revl.manifest.syntax.values import http_address, tcp_address

if TYPE_CHECKING:
    from urllib.parse import SplitResult

_LOOPBACK = [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")]
_URL_CHARACTERS = "/?&=%:@!$'()*+,;~"


class Answer(NamedTuple):
    """A problem never quotes the target, which may hold a secret."""

    problem: str | None = None
    reached: tuple[str, int] | str | None = None  # the address, if it is on this machine


async def attempt(kind: str, target: str, statuses: tuple[int, ...] = ()) -> Answer:
    """`statuses` are those that pass an `http` probe, in place of 2xx and 3xx."""
    try:
        if kind == "unix":
            connect_unix(target).close()
            return Answer(None, target)
        if kind == "http":
            return await _get(target, statuses)
        with await _connect(*tcp_address(target)) as client:
            return Answer(None, _local_peer(client))
    except (socket.gaierror, ssl.SSLError) as error:
        return Answer(error.strerror or "the TLS handshake failed")
    except OSError as error:
        cause = os.strerror(error.errno).lower() if error.errno else str(error)
        return Answer(cause or "the connection was closed")
    except ValueError:
        return Answer("its address is not valid")


def _local_peer(client: socket.socket) -> tuple[str, int] | None:
    host, port = client.getpeername()[:2]
    return (host, port) if host.startswith("127.") or host == client.getsockname()[0] else None


@lru_cache(maxsize=1024)
def _without_lookup(host: str, port: int) -> list[tuple[int, Any]]:
    """Addresses that need no resolver, and so no thread."""
    if f".{host}".removesuffix(".").endswith(".localhost"):  # RFC 6761
        return [(family, (address, port)) for family, address in _LOOPBACK]
    with suppress(socket.gaierror):
        found = socket.getaddrinfo(host, port, 0, socket.SOCK_STREAM, 0, socket.AI_NUMERICHOST)
        return [(item[0], item[4]) for item in found]
    return []


async def _connect(host: str, port: int) -> socket.socket:
    loop = asyncio.get_running_loop()
    addresses = _without_lookup(host, port) or [
        (item[0], item[4]) for item in await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    ]
    errors = []
    for family, address in addresses:
        try:
            return await _connect_to(family, address)
        except OSError as error:
            errors.append(error)
    raise errors[0]


async def _connect_to(family: int, address: Any) -> socket.socket:
    client = socket.socket(family)
    try:
        client.setblocking(False)
        # On loopback a refusal comes at once, and is cheaper to ask for than to wait for.
        with suppress(BlockingIOError):
            client.connect(address)
        _raise_pending_error(client)
        await await_descriptor(client.fileno(), to_write=True)
        _raise_pending_error(client)
        # With nothing listening, TCP connects a socket to itself if it draws the same port.
        if client.getsockname() == client.getpeername():
            raise ConnectionRefusedError("connection refused")
    except BaseException:
        client.close()
        raise
    return client


def _raise_pending_error(client: socket.socket) -> None:
    if number := client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        raise OSError(number, os.strerror(number))


@cache
def _any_certificate() -> ssl.SSLContext:
    """The probe asks whether a server is up, and local servers sign for themselves."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def _request(url: "SplitResult", host: str) -> bytes:
    from urllib.parse import quote, unquote_to_bytes

    path = os.fsencode((url.path or "/") + (f"?{url.query}" if url.query else ""))
    authority = f"[{host.partition('%')[0]}]" if ":" in host else host
    lines = [
        f"GET {quote(path, _URL_CHARACTERS)} HTTP/1.1",
        f"Host: {authority}" + (f":{url.port}" if url.port else ""),
        "User-Agent: revl",
        "Accept: */*",
        "Connection: close",
    ]
    if url.username or url.password:
        login = unquote_to_bytes(os.fsencode(f"{url.username}:{url.password or ''}"))
        lines.append(f"Authorization: Basic {base64.b64encode(login).decode()}")
    return "\r\n".join([*lines, "", ""]).encode()


async def _read_status(reader: asyncio.StreamReader) -> int | None:
    with suppress(ValueError):  # a line of more than 64 KiB
        while status := re.match(rb"HTTP/\S+ +(\d{3})\s", await reader.readline()):
            if int(status[1]) >= 200:
                return int(status[1])
            while (await reader.readline()).strip():  # the headers of an interim answer
                pass
    return None


async def _get(target: str, statuses: tuple[int, ...]) -> Answer:
    from urllib.parse import unquote

    url, (host, port) = http_address(target)
    host = unquote(host).encode("idna").decode()
    tls = _any_certificate() if url.scheme == "https" else None
    reader, writer = await asyncio.open_connection(
        sock=(client := await _connect(host, port)), ssl=tls, server_hostname=host if tls else None
    )
    try:
        reached = _local_peer(client)
        writer.write(_request(url, host))
        status = await _read_status(reader)
        # Hanging up before the body has come would fill the server's log with broken pipes.
        with suppress(OSError):  # which a timeout is too
            async with asyncio.timeout(0.01):
                while await reader.read(65536):
                    pass
    finally:
        writer.transport.abort()
    if not status:
        return Answer("no HTTP answer")
    has_passed = status in statuses if statuses else status < 400
    return Answer(None if has_passed else f"status {status}", reached)
