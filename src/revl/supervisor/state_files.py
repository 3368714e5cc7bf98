"""The files in a stack's folder that belong to its live supervisor: lock, socket and log."""

import os
import socket
from contextlib import suppress

from revl.core.errors import RevlError
from revl.host.files.lock import try_lock
from revl.host.net.sockets import socket_address
from revl.host.recovery.supervisor_locator import announce_supervisor
from revl.state.locations.location import Location
from revl.state.locations.ownership import note_machine

_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND
_BACKLOG = 100


class StateFiles:
    def __init__(self, location: Location, needs_socket: bool) -> None:
        """Once the lock is held. A teardown goes on even if the disk has no room for a socket."""
        self.listener: socket.socket | None = None
        self._location = location
        self._lock = os.stat(location.lock).st_ino  # not used again while it is open
        self._open_log()
        note_machine(location, is_up=True)
        try:
            self._listen()
        except OSError as error:
            if needs_socket:
                cause = f"the socket {location.socket} cannot be made: {error.strerror}"
                raise RevlError(cause) from None
        if self.listener:
            announce_supervisor(location.state_root, location.id)

    def restore(self) -> bool:
        """Make again those that were deleted. Tells whether there is a new listener."""
        location = self._location
        has_lock = os.path.exists(location.lock) and os.stat(location.lock).st_ino == self._lock
        if not has_lock and try_lock(location.lock):
            self._lock = os.stat(location.lock).st_ino
            self._open_log()
            note_machine(location, is_up=True)
        if os.path.exists(location.socket):
            return False
        self._listen()
        return True

    def _open_log(self) -> None:
        with suppress(OSError):
            log = os.open(f"{self._location.folder}/supervisor.log", _APPEND, 0o600)
            os.dup2(log, 2)
            os.close(log)

    def _listen(self) -> None:
        listener = socket.socket(socket.AF_UNIX)
        with suppress(FileNotFoundError):
            os.unlink(self._location.socket)
        with socket_address(self._location.socket) as address:
            listener.bind(address)
        listener.listen(_BACKLOG)
        listener.setblocking(False)
        self.listener = listener
