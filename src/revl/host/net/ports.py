"""Finds free ports, and names the process that holds a taken address."""

import errno
import os
import socket
from collections.abc import Callable, Collection, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from revl.core.errors import RevlError
from revl.host.platform import network

# Below the range that the kernel gives to outgoing connections, which could take a port
# between its allocation here and the service's bind.
_CANDIDATES = range(20000, 32768)
_MOST_CLAIMS = 128


class Ports:
    def __init__(self) -> None:
        self._claims: dict[int, socket.socket | None] = {}

    def allocate(
        self,
        names: Sequence[str],
        earlier: Mapping[str, int],
        in_use: bool,
        preferred: Mapping[str, int] = MappingProxyType({}),
        usual: Mapping[str, int] = MappingProxyType({}),
        spoken_for: Callable[[], Collection[int]] = tuple,
    ) -> dict[str, int]:
        """The first that is free of the `preferred`, the `usual`, the earlier and any other port.

        One that is in use gives way only to a preferred one. Those `spoken_for` come last.
        """
        ports: dict[str, int] = {}
        given = set(earlier.values()) if in_use else set()
        movable = (name for name in names if name in usual and not (in_use and name in earlier))
        for name, port in (*preferred.items(), *((name, usual[name]) for name in movable)):
            if name not in ports and port not in given and self._claim(port):
                ports[name] = port
                given.add(port)
        ports |= {
            name: earlier[name]
            for name in names
            if name in earlier and name not in ports
            if in_use or (earlier[name] not in given and self._claim(earlier[name]))
        }
        if missing := [name for name in names if name not in ports]:
            import random

            taken, avoided = given.union(earlier.values()), {*spoken_for(), *usual.values()}
            count = min(len(_CANDIDATES), 2 * len(names) + len(avoided) + 500)
            shuffled = sorted(random.sample(_CANDIDATES, count), key=avoided.__contains__)
            # A server that does not set SO_REUSEADDR cannot bind where a connection lingers.
            unused = (port for port in shuffled if _is_free(port, may_linger=False))
            free = (port for port in unused if port not in taken and self._claim(port))
            for name in missing:
                if not (port := next(free, 0)):
                    raise RevlError(f"no port from 20000 to 32767 is free for {name}")
                ports[name] = port
        return {name: ports[name] for name in names}

    def _claim(self, port: int) -> bool:
        if not _is_free(port):
            return False
        if port not in self._claims and len(self._claims) < _MOST_CLAIMS:
            try:  # other users' stacks cannot read this one's reservation
                self._claims[port] = network.claim_port(port)
            except OSError:
                return False
        return True


def chosen_by_revl(ports: Mapping[str, int], preferred: Collection[int]) -> dict[str, int]:
    """Without those that a manifest prefers, or must once have preferred."""
    return {k: port for k, port in ports.items() if port in _CANDIDATES and port not in preferred}


def _is_free(port: int, may_linger: bool = True) -> bool:
    for family, host in network.addresses_to_try():
        try:
            with socket.socket(family) as trial:
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, may_linger)
                trial.bind((host, port))
        except OSError as error:
            if error.errno in (errno.EADDRINUSE, errno.EACCES):
                return False
    return True


class Holder(NamedTuple):
    pid: int | None
    program: str

    def __str__(self) -> str:
        return f"{self.program} (pid {self.pid})" if self.pid else "another user's process"


def holders_of(address: tuple[str, int] | str) -> list[Holder]:
    """What a connection to a local IP address and port, or to a socket's path, may reach."""
    if isinstance(address, str):
        return [Holder(pid, program) for _, pid, program in network.listeners(address)]
    host, port = address
    found = network.listeners(port)
    for reached in (host, f"::ffff:{host}", "::" if ":" in host else "0.0.0.0", "::"):
        if holders := [Holder(pid, program) for bound, pid, program in found if bound == reached]:
            return holders
    return []


def clients_of(pid: int, path: str) -> int:
    """How many connections a process has accepted on a Unix socket."""
    names = (path, os.path.basename(path))  # a long path is bound from within its folder
    return max(sum(name in names for name in network.unix_sockets_of(pid)) - 1, 0)
