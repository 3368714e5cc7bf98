"""The named pipes that commands print to, and the pipes that wake a sleeping process.

A command holds both ends of its pipe, so the death of its reader does not end it with SIGPIPE, and
the next reader can open the pipe by name.
"""

import os
from contextlib import suppress

CHUNK = 65536
READS_TO_DRAIN = 17  # a pipe holds at most 1 MiB


def wake_pipe() -> tuple[int, int]:
    """The reading and the writing end. Neither blocks."""
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    os.set_blocking(writer, False)
    return reader, writer


def read_waiting(fd: int) -> bytes:
    """What a non-blocking descriptor holds now, up to the size of a pipe."""
    with suppress(BlockingIOError):
        return os.read(fd, CHUNK)
    return b""


def make_pipe(path: str) -> int:
    """A command's end of a new pipe."""
    with suppress(FileNotFoundError):
        os.unlink(path)
    os.mkfifo(path, 0o600)
    return os.open(path, os.O_RDWR)


def open_to_read(path: str) -> int | None:
    try:
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None


class PipePool:
    """Pipes for steps. Opening one again costs a third of making one, and nothing to sync."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._prefix = f"pipe.{os.getpid()}."
        self._made = 0
        self._free: list[str] = []

    def take(self) -> tuple[str, int]:
        """Its name in the folder, and a command's end of it."""
        while self._free:
            name = self._free.pop()
            with suppress(FileNotFoundError):
                return name, os.open(f"{self._folder}/{name}", os.O_RDWR)
        self._made += 1
        name = f"{self._prefix}{self._made}"
        return name, make_pipe(f"{self._folder}/{name}")

    def give_back(self, name: str) -> None:
        """Once no process has it open."""
        self._free.append(name)
