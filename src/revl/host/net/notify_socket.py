"""The `notify` probe: the socket on which a service says that it is ready, by sd_notify."""

import asyncio
import re
import socket
from collections.abc import Callable

from revl.host.platform import network

_EXTENSION = re.compile(rb"EXTEND_TIMEOUT_USEC=(\d{1,20})")


class NotifySocket:
    """Stays open while the service runs: it may send more, and must not block or fail."""

    def __init__(
        self,
        folder: str,
        user: int,
        is_member: Callable[[int, int], bool],
        on_ready: Callable[[], None],
        on_extension: Callable[[float], None],
    ) -> None:
        """It hears `user`, and a sender whose pid and uid `is_member` accepts."""
        self._user = user
        self._is_member = is_member
        self._on_ready = on_ready
        self._on_extension = on_extension
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        try:
            self.address = network.bind_notify_socket(self._socket, folder, user)
        except OSError:
            self._socket.close()
            raise
        asyncio.get_running_loop().add_reader(self._socket, self._receive)

    def _receive(self) -> None:
        try:
            message, sender = network.receive_notification(self._socket)
        except BlockingIOError:
            return
        if sender and sender[1] != self._user and not self._is_member(*sender):
            return
        for line in message.split(b"\n"):
            if line == b"READY=1":
                self._on_ready()
            elif extension := _EXTENSION.fullmatch(line):
                self._on_extension(int(extension[1]) / 1e6)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._socket)
        self._socket.close()
        network.remove_notify_socket(self.address)
