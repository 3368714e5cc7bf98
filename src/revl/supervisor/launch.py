"""Forks a supervisor. That is much cheaper than a new interpreter."""

import fcntl
import gc
import os
import signal
import socket
import sys
from contextlib import suppress
from importlib import import_module

from revl.host.platform import system
from revl.host.processes import Identity
from revl.state.locations.location import Location

# Loading these before the fork delays neither process, and saves one of them the work.
_NEEDED_BY_BOTH = (
    "revl.protocol",
    "revl.state.locations.ownership",
    "revl.manifest.syntax.values",
    "ctypes",
)
_standby: list[tuple[socket.socket, int]] = []


def fork_standby(location: Location) -> None:
    """Fork now, so that the supervisor loads its modules while the client reads the manifest.

    It touches nothing until it gets a request, and exits if the client does so first.
    """
    for module in _NEEDED_BY_BOTH:
        import_module(module)
    _standby.append(_fork(location))


def start_supervisor(location: Location) -> tuple[socket.socket, int]:
    return _standby.pop() if _standby else _fork(location)


def dismiss_standby() -> None:
    for channel, pid in _standby:
        channel.close()
        system.adopt_orphans()  # the keeper's child, so that no zombie is left
        os.kill(pid, signal.SIGKILL)  # a child that is not yet reaped keeps its pid
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
        with suppress(ChildProcessError):
            os.waitpid(pid, 0)
            os.waitpid(-pid, 0)
    _standby.clear()


def _fork(location: Location) -> tuple[socket.socket, int]:
    ours, theirs = socket.socketpair()
    if pid := os.fork():
        theirs.close()
        return ours, pid
    try:
        channel = _detach(theirs)
        from revl.host.recovery.keeper import fork_with_keeper

        # Before the supervisor loads: after a fork, each page that it writes to must be copied.
        keeper = fork_with_keeper(location.scratch, location.logs, channel.close)
        _leave_unsafe_fork(channel, keeper)
        from revl.supervisor.listener import serve

        serve(channel, keeper)
    finally:
        os._exit(1)


def _leave_unsafe_fork(channel: socket.socket, keeper: Identity) -> None:
    if "sqlite3" in sys.modules and not system.CAN_FORK_AFTER_SQLITE:
        channel.set_inheritable(True)
        module = ["-m", "revl.supervisor", *map(str, (channel.fileno(), *keeper))]
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *module])


def _detach(channel: socket.socket) -> socket.socket:
    """Let go of the caller's terminal, descriptors, folder and signal settings."""
    os.setsid()
    gc.freeze()  # a collected file of the client's would close a descriptor that is reused here
    signal.set_wakeup_fd(-1)
    # An ignored signal would stay ignored in every command.
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        with suppress(OSError, ValueError):
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    kept = fcntl.fcntl(channel, fcntl.F_DUPFD_CLOEXEC, 3)
    null = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(null, stream)
    os.closerange(3, kept)
    system.close_descriptors_from(kept + 1)
    os.chdir("/")
    os.umask(0o077)
    return socket.socket(fileno=kept)
