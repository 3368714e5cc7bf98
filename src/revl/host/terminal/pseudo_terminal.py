"""The pseudo-terminal of a service with `tty`."""

import os
import sys
import termios

from revl.core.errors import RevlError
from revl.host.process.spawner import Launch
from revl.host.terminal import relay

_IUTF8 = 0x4000  # on both Linux and macOS; termios names it from Python 3.13


def open_terminal() -> tuple[int, int]:
    """The relay's end and the service's."""
    try:
        master, slave = os.openpty()
    except OSError as error:
        raise RevlError(f"no terminal can be made for it: {error.strerror}") from None
    modes = termios.tcgetattr(slave)
    # With IXON, a viewer that typed Ctrl-S and left would block the service's output for good.
    modes[0] = modes[0] & ~termios.IXON | _IUTF8
    termios.tcsetattr(slave, termios.TCSANOW, modes)
    relay.set_size(master, relay.DEFAULT_SIZE)
    return master, slave


def relay_command(socket: str, pid: int, open_files: int) -> tuple[tuple[str, ...], Launch]:
    """For the service with this pid. It runs as the stack's owner, whatever `user` says."""
    folder, name = os.path.split(socket)
    words = (sys.executable, "-I", "-S", relay.__file__, name, str(pid))
    return words, Launch(dict(os.environ), folder, None, 0o077, open_files)
