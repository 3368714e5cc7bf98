"""Unix sockets: paths of any length, and sd_notify messages to a service manager."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from revl.core.errors import naming
from revl.host.platform import network

_LONGEST_PATH = 100


@contextmanager
def socket_address(path: str) -> Iterator[str]:
    """An address for one bind or connect. The kernel takes only about 100 bytes of path."""
    if len(os.fsencode(path)) <= _LONGEST_PATH:
        yield path
        return
    here = os.open(".", network.OPEN_FOLDER)
    try:
        os.chdir(os.path.dirname(path))
        yield os.path.basename(path)
    finally:
        os.fchdir(here)
        os.close(here)


def connect_unix(path: str, is_blocking: bool = False) -> socket.socket:
    """Raises OSError."""
    with naming(path), socket.socket(socket.AF_UNIX) as channel, socket_address(path) as address:
        channel.setblocking(is_blocking)
        channel.connect(address)
        return channel.dup()


def notify_manager(message: str) -> None:
    """Tell the service manager that started this process, if there is one."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.settimeout(1)  # one that has stopped reading must not stop revl
            sender.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)
