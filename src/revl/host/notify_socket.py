"""The `notify` probe: the socket on which a service says that it is ready, by sd_notify."""

import asyncio
import os
import re
import socket
from contextlib import suppress

from revl.engine.flags import Flag
from revl.host.processes import IS_LINUX


class NotifySocket:
    """Stays open while the service runs: it may send more, and must not block or fail."""

    def __init__(self, folder: str, seen: Flag) -> None:
        self._seen = seen
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        # An abstract address, unlike the private state folder, is open to another `user`.
        name = os.urandom(8).hex()
        self.address = f"@revl-{name}" if IS_LINUX else f"{folder}/{name}"
        self._socket.bind(re.sub("^@", "\0", self.address))
        asyncio.get_running_loop().add_reader(self._socket, self._receive)

    def _receive(self) -> None:
        with suppress(BlockingIOError):
            if b"READY=1" in self._socket.recv(4096).split(b"\n"):
                self._seen.set()

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._socket)
        self._socket.close()
