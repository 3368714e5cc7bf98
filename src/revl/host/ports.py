"""Finds free ports, and names the process that holds a taken address."""

import errno
import os
import random
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress

from revl.errors import RevlError
from revl.host.processes import IS_LINUX, all_pids, read_proc

# Below the range that the kernel gives to outgoing connections, which could take a port
# between its allocation here and the service's bind.
_CANDIDATES = range(20000, 32768)
_MOST_CLAIMS = 128
_LISTEN = "0A"  # as /proc/net/tcp writes it


class Ports:
    def __init__(self) -> None:
        self._claims: dict[int, socket.socket] = {}

    def allocate(
        self, names: Sequence[str], earlier: Mapping[str, int], in_use: bool
    ) -> dict[str, int]:
        """A port for each name: the earlier one if the stack is using them, or it is still free."""
        ports = {
            name: earlier[name]
            for name in names
            if name in earlier and (in_use or self._claim(earlier[name]))
        }
        if missing := [name for name in names if name not in ports]:
            taken = set(earlier.values())
            shuffled = random.sample(_CANDIDATES, min(len(_CANDIDATES), 2 * len(names) + 500))
            free = (port for port in shuffled if port not in taken and self._claim(port))
            for name in missing:
                if not (port := next(free, 0)):
                    raise RevlError(f"no port from 20000 to 32767 is free for {name}")
                ports[name] = port
        return {name: ports[name] for name in names}

    def _claim(self, port: int) -> bool:
        if not _is_free(port):
            return False
        if IS_LINUX and port not in self._claims and len(self._claims) < _MOST_CLAIMS:
            # Keeps another stack from picking the same port before either has bound it.
            claim = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            try:
                claim.bind(f"\0revl-port-{port}")
            except OSError:
                claim.close()
                return False
            self._claims[port] = claim
        return True


def _is_free(port: int) -> bool:
    for family in (socket.AF_INET, socket.AF_INET6):
        try:
            with socket.socket(family) as trial:
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                trial.bind(("", port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return False
    return True


def holder_of(address: int | str) -> tuple[int | None, str] | None:
    """The pid and a description of what listens on a local port or socket path."""
    if not IS_LINUX:
        return _holder_by_psutil(address)
    if not (sockets := set(_listening_on(address))):
        return None
    for pid in all_pids():
        if sockets & _sockets_of(pid):
            return pid, f"{os.fsdecode(read_proc(f'{pid}/comm')).strip()} (pid {pid})"
    return None, "another user's process"


def clients_of(pid: int, path: str) -> int:
    """How many connections a process has accepted on a Unix socket, where the system tells."""
    names = (path, os.path.basename(path))  # a long path is bound from within its folder
    bound = {inode for inode, name in _unix_sockets() if name in names}
    return max(len(bound & _sockets_of(pid)) - 1, 0)


def _sockets_of(pid: int) -> set[str]:
    inodes = set()
    with suppress(OSError):
        for fd in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                inodes.add(os.readlink(f"/proc/{pid}/fd/{fd}").removeprefix("socket:[")[:-1])
    return inodes


def _unix_sockets() -> list[tuple[str, str]]:
    """The inode and path of each that is bound, or was accepted by one that is."""
    rows = (line.split(None, 7) for line in os.fsdecode(read_proc("net/unix")).split("\n")[1:])
    return [(row[6], row[7]) for row in rows if len(row) == 8]


def _listening_on(address: int | str) -> list[str]:
    if isinstance(address, str):
        return [inode for inode, path in _unix_sockets() if path == address]
    tables = (read_proc(f"net/{name}").decode().splitlines()[1:] for name in ("tcp", "tcp6"))
    rows = (line.split() for table in tables for line in table)
    return [row[9] for row in rows if row[3] == _LISTEN and row[1].endswith(f":{address:04X}")]


def _holder_by_psutil(address: int | str) -> tuple[int | None, str] | None:
    import psutil

    with suppress(psutil.Error):
        for held in psutil.net_connections("unix" if isinstance(address, str) else "tcp"):
            local: object = held.laddr
            is_listening = held.status == psutil.CONN_LISTEN and held.laddr[1:] == (address,)
            if is_listening or local == address:
                if held.pid is None:
                    return None, "another user's process"
                return held.pid, f"{psutil.Process(held.pid).name()} (pid {held.pid})"
    return None
