"""Tells a signal to this whole process group from one to this process alone."""

import os
import signal
import socket
from collections.abc import Collection
from contextlib import suppress


class GroupSignals:
    """The system does not say which it was, so a shell in the group reports those that it gets.

    A fork of revl would not do: whoever signals revl by its name would reach that too.
    """

    def __init__(self, numbers: Collection[int]) -> None:
        traps = "".join(f"trap 'echo {number:d}; hit=1' {number:d}; " for number in numbers)
        loop = 'while hit=; read -r _ && echo || [ "$hit" ]; do :; done'
        self._got: set[int] = set()
        self._channel, theirs = socket.socketpair()
        self._answers = self._channel.makefile("rb")
        with theirs:
            self._pid = os.posix_spawn(
                "/bin/sh",
                ["/bin/sh", "-c", f"exec 2> /dev/null; cd /; {traps}{loop}"],
                {},
                file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), fd) for fd in (0, 1)],
                setsigdef=numbers,  # a shell cannot trap an ignored signal
                setsigmask=(),
            )
        self._ask()  # its traps are set once it answers

    def take(self, number: int) -> bool:
        """Whether the group has had this signal since the last call."""
        self._ask()
        has_come = number in self._got
        self._got.discard(number)
        return has_come

    def close(self) -> None:
        self._answers.close()
        self._channel.close()
        if self._signal(signal.SIGKILL):
            os.waitpid(self._pid, 0)

    def _signal(self, number: int) -> bool:
        """False once it has been reaped, as its pid may then be another's."""
        with suppress(ChildProcessError):
            if not os.waitpid(self._pid, os.WNOHANG)[0]:
                os.kill(self._pid, number)
                return True
        return False

    def _ask(self) -> None:
        self._signal(signal.SIGCONT)  # its group was stopped, and only revl continued
        with suppress(OSError):
            self._channel.sendall(b"\n")
            while line := self._answers.readline().strip():
                self._got.add(int(line))
