"""The client's end of a conversation with a supervisor. It needs no event loop."""

import json
import os
import signal
import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from revl.control.location import Location
from revl.control.messages import Message, to_line
from revl.host.lock import lock_holder
from revl.host.processes import describe, send
from revl.host.sockets import socket_address

# Returns a connection to a new supervisor, and its pid.
Start = Callable[[], tuple[socket.socket, int]]


class Connection:
    def __init__(self, channel: socket.socket, child: int | None = None) -> None:
        self.inbox: deque[Message] = deque()
        self.is_open = True
        self.child = child  # the supervisor's pid, if this process started it
        self._channel = channel
        self._unread = bytearray()

    def fileno(self) -> int:
        return self._channel.fileno()

    def send(self, message: Message) -> None:
        with suppress(OSError):  # the next read finds the connection closed
            self._channel.sendall(to_line(message))

    def receive(self) -> None:
        """Read once, into the inbox."""
        try:
            data = self._channel.recv(1 << 20)
        except ConnectionError:
            data = b""
        self.is_open = bool(data)
        self._unread += data
        if b"\n" in data:
            *lines, self._unread = self._unread.split(b"\n")
            self.inbox.extend(map(json.loads, lines))

    def close(self, is_exiting: bool = False) -> None:
        self._channel.close()
        if self.child:
            with suppress(ChildProcessError):
                os.waitpid(self.child, 0 if is_exiting else os.WNOHANG)


def signal_supervisor(location: Location, number: int) -> None:
    pid = lock_holder(location.lock)
    # The second look shows that the pid had not changed hands when it was described.
    if pid and (process := describe(pid)) and lock_holder(location.lock) == pid:
        send(process, number)


def connect(location: Location, start: Start) -> Connection | None:
    """To the stack's supervisor, or to a new one. None while one is just starting or exiting."""
    if lock_holder(location.lock) is None:
        return Connection(*start())
    signal_supervisor(location, signal.SIGCONT)  # one that was stopped would never answer
    channel = socket.socket(socket.AF_UNIX)
    try:
        with socket_address(location.socket) as address:
            channel.connect(address)
    except (FileNotFoundError, ConnectionError):
        channel.close()
        return None
    return Connection(channel)
