"""Ports and sockets."""

import os
import socket
from contextlib import suppress
from functools import cache

import psutil

OPEN_FOLDER = os.O_RDONLY

_LONGEST_PATH = 103  # macOS's sun_path, less its NUL


@cache
def addresses_to_try() -> list[tuple[int, str]]:
    """A port is free if it can be bound on each.

    With SO_REUSEADDR, a BSD kernel refuses only the very address that a listener has.
    """

    families = (socket.AF_INET, socket.AF_INET6)
    own = (one for interface in psutil.net_if_addrs().values() for one in interface)
    addresses = [(int(one.family), one.address) for one in own if one.family in families]
    return [*((family, "") for family in families), *addresses]


def claim_port(port: int) -> socket.socket | None:
    """There are no abstract sockets, and so no claim that other users see."""
    return None


def listeners(address: int | str) -> list[tuple[str, int | None, str]]:
    """The IP address, pid and program of each on a port or path. Another user's is not seen."""

    found: list[tuple[str, int | None, str]] = []
    # On macOS, psutil.net_connections() gives up at the first process of another user.
    for pid in sorted(psutil.pids(), reverse=True):
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if isinstance(address, str):
                hosts = [""] if address in unix_sockets_of(pid) else []
            else:
                held = process.net_connections("tcp")
                bound = (one.laddr for one in held if one.status == psutil.CONN_LISTEN)
                hosts = [one.ip for one in bound if one and one.port == address]
            found += [(host, pid, process.name()) for host in hosts]
    return found


def unix_sockets_of(pid: int) -> list[str]:
    """The path of each that a process has bound or accepted."""

    with suppress(psutil.Error, OSError):
        return [str(one.laddr) for one in psutil.Process(pid).net_connections("unix") if one.laddr]
    return []


def bind_notify_socket(receiver: socket.socket, folder: str, user: int) -> str:
    """Returns the value for NOTIFY_SOCKET. Senders are not identified, so it is private."""
    name = f"revl-notify-{os.urandom(8).hex()}"
    path = f"{folder}/{name}/socket"
    if user != os.geteuid() or len(os.fsencode(path)) > _LONGEST_PATH:
        path = f"/tmp/{name}/socket"  # TMPDIR may be long or private too
    os.mkdir(os.path.dirname(path), 0o700)
    try:
        receiver.bind(path)
        for made in (path, os.path.dirname(path)):
            os.chown(made, user, -1)
    except OSError:
        remove_notify_socket(path)
        raise
    return path


def remove_notify_socket(address: str) -> None:
    with suppress(OSError):
        os.unlink(address)
    with suppress(OSError):
        os.rmdir(os.path.dirname(address))


def receive_notification(receiver: socket.socket) -> tuple[bytes, tuple[int, int] | None]:
    """A message, with its sender's pid and uid unless only those who may send can."""
    return receiver.recv(4096), None


def user_of(pid: int) -> int | None:
    """The uid that its messages would carry."""

    with suppress(psutil.Error):
        return int(psutil.Process(pid).uids().real)
    return None
