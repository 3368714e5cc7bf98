"""The client's end of a conversation with a supervisor. It needs no event loop."""

import json
import os
import signal
import socket
from collections import deque
from contextlib import suppress

from revl.host.files.lock import signal_holder
from revl.host.net.sockets import connect_unix
from revl.host.output.framing import LineBuffer, to_line
from revl.host.processes import is_alive, wait_until
from revl.protocol import Message
from revl.state.locations.location import Location
from revl.state.locations.ownership import supervisor_of
from revl.supervisor.launch import start_supervisor


class Connection:
    def __init__(self, channel: socket.socket, child: int | None = None) -> None:
        self.inbox: deque[Message] = deque()
        self.is_open = True
        self.child = child  # the keeper's pid, if this process started it
        self._channel = channel
        self._buffer = LineBuffer()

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
        self.inbox.extend(map(json.loads, self._buffer.feed(data)))

    def close(self, wait: bool = False, keeper: list[int] | None = None) -> None:
        """With `wait` the supervisor is exiting, and this returns once its keeper is gone too."""
        self._channel.close()
        if self.child:
            with suppress(ChildProcessError):
                os.waitpid(self.child, 0 if wait else os.WNOHANG)
        if keeper:
            wait_until(lambda: not is_alive((keeper[0], keeper[1])))


def connect(location: Location) -> Connection | None:
    """To the stack's supervisor, or to a new one. None while one is just starting or exiting."""
    if supervisor_of(location) is None:
        return Connection(*start_supervisor(location))
    signal_holder(location.lock, signal.SIGCONT)  # one that was stopped would never answer
    try:
        with suppress(FileNotFoundError, ConnectionError):
            return Connection(connect_unix(location.socket, is_blocking=True))
    except PermissionError as error:
        raise location.unusable(error) from None
    return None
