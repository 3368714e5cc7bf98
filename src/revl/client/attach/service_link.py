"""A viewer's connection to one process of a service: its input pipe, or its terminal's relay."""

import errno
import os
import re
from contextlib import suppress

from revl.host.net.sockets import connect_unix
from revl.host.processes import Identity, is_alive
from revl.host.terminal import relay
from revl.host.terminal.service_input import ServiceInput

# A terminal answers these as if the user had typed. Old ones must not be asked again.
_QUESTION = (
    rb"\x1b\[(?:[?>=]?[0-9;]*(?:[cnt]|\$p)|\?u|>0?q)"
    rb"|\x1b\][0-9a-z;]*\?(?:\x07|\x1b\\)|\x1bP[$+]q.*?\x1b\\"
)
_CHUNK = 65536


class Link:
    """Nothing here blocks. Closing it gives the service no end of input."""

    has_terminal = False

    def __init__(self, fd: int | None, files: ServiceInput, process: Identity) -> None:
        self.fd = fd  # None if the service has closed its standard input
        self.unsent = bytearray()
        self.process = process
        self._presence = files.join_viewers()

    @property
    def is_over(self) -> bool:
        return not is_alive(self.process)

    def type(self, keys: bytes) -> None:
        self.unsent += keys

    def resize(self, rows: int, columns: int) -> None:
        """Only a terminal has a size."""

    def read(self) -> bytes:
        """Only a terminal has output that is not taken from the log."""
        return b""

    def flush(self) -> bool:
        """False if the service takes no input, which is then dropped."""
        try:
            if self.unsent:
                if self.fd is None:
                    raise BrokenPipeError
                del self.unsent[: os.write(self.fd, self.unsent)]
        except BlockingIOError:
            pass
        except ConnectionError:
            self.unsent.clear()
            return False
        return True

    def close(self) -> None:
        for fd in (self.fd, self._presence):
            if fd is not None:
                os.close(fd)


class TerminalLink(Link):
    has_terminal = True

    def __init__(self, fd: int, files: ServiceInput, process: Identity) -> None:
        super().__init__(fd, files, process)
        self._recent: bytes | None = b""  # until the relay has sent all of it
        self._is_closed = False

    @property
    def is_over(self) -> bool:
        return self._is_closed

    def type(self, keys: bytes) -> None:
        self.unsent += relay.frame(relay.KEYS, keys)

    def resize(self, rows: int, columns: int) -> None:
        if rows and columns:
            self.unsent += relay.frame(relay.SIZE, relay.ROWS_AND_COLUMNS.pack(rows, columns))

    def read(self) -> bytes:
        assert self.fd is not None
        try:
            data = os.read(self.fd, _CHUNK)
        except BlockingIOError:
            return b""
        except ConnectionError:
            data = b""
        self._is_closed = not data
        if self._recent is None:
            return data
        self._recent += data
        if not (found := relay.split_frame(self._recent)):
            return b""
        self._recent = None
        return re.sub(_QUESTION, b"", found[1]) + found[2]


def open_link(files: ServiceInput, process: Identity) -> Link | None:
    """Go by the files that the process has, as an edit may have changed its `tty` since.

    None if it has neither file, as while its relay is starting.
    """
    with suppress(FileNotFoundError):
        try:
            return Link(os.open(files.pipe, os.O_WRONLY | os.O_NONBLOCK), files, process)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            return Link(None, files, process)
    with suppress(FileNotFoundError, ConnectionError, BlockingIOError):
        return TerminalLink(connect_unix(files.socket).detach(), files, process)
    return None
