"""Ports and sockets."""

import os
import socket
import struct
from contextlib import suppress

from revl.host.platform.linux.system import all_pids, read_proc

OPEN_FOLDER = getattr(os, "O_PATH", os.O_RDONLY)  # needs no permission to read it

_LISTEN = "0A"  # as /proc/net/tcp writes it
_CREDENTIALS = struct.Struct("iII")  # struct ucred


def addresses_to_try() -> list[tuple[int, str]]:
    """A port is free if it can be bound on each. A wildcard conflicts with every listener."""
    return [(socket.AF_INET, ""), (socket.AF_INET6, "")]


def claim_port(port: int) -> socket.socket | None:
    """A claim that every user's revl sees while it is open. Raises OSError if another has it."""
    claim = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    try:
        claim.bind(f"\0revl-port-{port}")
    except OSError:
        claim.close()
        raise
    return claim


def listeners(address: int | str) -> list[tuple[str, int | None, str]]:
    """The IP address, pid and program of each on a port or path. Another user's has no pid."""
    if isinstance(address, str):
        return _listener_at(address)
    rows = (line.split() for name in ("tcp", "tcp6") for line in _table(name))
    port = f":{address:04X}"
    hosts = {r[9]: _host(r[1][:-5]) for r in rows if r[3] == _LISTEN and r[1].endswith(port)}
    found: list[tuple[str, int | None, str]] = []
    pids = sorted(all_pids()) if hosts else []
    while hosts and pids:
        pid = pids.pop()  # the newest is the likeliest
        for inode in hosts.keys() & _sockets_of(pid):
            found.append((hosts.pop(inode), pid, _read(f"{pid}/comm").strip()))
    return found + [(host, None, "") for host in hosts.values()]


def _listener_at(path: str) -> list[tuple[str, int | None, str]]:
    """It is asked, as it may have bound the socket under another spelling of the path."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as client:
        client.setblocking(False)
        handle = os.open(path, OPEN_FOLDER)  # an address has room only for a short path
        try:
            client.connect(f"/proc/self/fd/{handle}")
        finally:
            os.close(handle)
        peer = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        pid = _CREDENTIALS.unpack(peer)[0]
        return [("", pid or None, _read(f"{pid}/comm").strip())]
    return []


def unix_sockets_of(pid: int) -> list[str]:
    """The path of each that a process has bound or accepted."""
    held = _sockets_of(pid)
    rows = (line.split(None, 7) for line in _table("unix"))  # which end with an inode and a path
    return [row[7] for row in rows if len(row) == 8 and row[6] in held]


def bind_notify_socket(receiver: socket.socket, folder: str, user: int) -> str:
    """Returns the value for NOTIFY_SOCKET. Anyone can send to it, so senders are identified."""
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    name = f"revl-{os.urandom(8).hex()}"
    receiver.bind(f"\0{name}")
    return f"@{name}"


def remove_notify_socket(address: str) -> None:
    """An abstract address goes with its socket."""


def receive_notification(receiver: socket.socket) -> tuple[bytes, tuple[int, int] | None]:
    """A message, with its sender's pid and uid unless only those who may send can."""
    # With no room for descriptors the kernel closes them, which a sender of BARRIER=1 waits for.
    message, extras, _, _ = receiver.recvmsg(4096, socket.CMSG_SPACE(_CREDENTIALS.size))
    for _, kind, data in extras:
        if kind == socket.SCM_CREDENTIALS:
            pid, uid, _ = _CREDENTIALS.unpack(data)
            return message, (pid, uid)
    return message, (0, -1)


def user_of(pid: int) -> int | None:
    """The uid that its messages would carry."""
    fields = _read(f"{pid}/status").partition("\nUid:")[2].split()
    return int(fields[0]) if fields else None


def _read(path: str) -> str:
    return os.fsdecode(read_proc(path))


def _table(name: str) -> list[str]:
    return _read(f"net/{name}").split("\n")[1:-1]


def _host(digits: str) -> str:
    """The kernel prints an address as 32-bit words in its own byte order."""
    words = [int(digits[start : start + 8], 16) for start in range(0, len(digits), 8)]
    family = socket.AF_INET if len(words) == 1 else socket.AF_INET6
    return socket.inet_ntop(family, struct.pack(f"={len(words)}I", *words))


def _sockets_of(pid: int) -> set[str]:
    inodes = set()
    with suppress(OSError):
        for fd in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                inodes.add(os.readlink(f"/proc/{pid}/fd/{fd}").removeprefix("socket:[")[:-1])
    return inodes
