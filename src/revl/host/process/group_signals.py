"""Tells a signal to this whole process group from one to this process alone."""

import signal
import subprocess
from collections.abc import Collection
from contextlib import suppress


class GroupSignals:
    """The system does not say which it was, so a shell in the group reports those that it gets.

    A fork of revl would not do: whoever signals revl by its name would reach that too.
    """

    def __init__(self, numbers: Collection[int]) -> None:
        def in_child() -> None:
            for number in numbers:
                signal.signal(number, signal.SIG_DFL)  # a shell cannot trap an ignored signal
            signal.pthread_sigmask(signal.SIG_SETMASK, ())

        traps = "".join(f"trap 'echo {number:d}; hit=1' {number:d}; " for number in numbers)
        self._got: set[int] = set()
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", traps + 'while hit=; read -r _ && echo || [ "$hit" ]; do :; done'],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
            preexec_fn=in_child,
        )
        self._ask()  # its traps are set once it answers

    def take(self, number: int) -> bool:
        """Whether the group has had this signal since the last call."""
        self._ask()
        has_come = number in self._got
        self._got.discard(number)
        return has_come

    def close(self) -> None:
        with self._shell:
            self._shell.kill()

    def _ask(self) -> None:
        assert self._shell.stdin and self._shell.stdout
        self._shell.send_signal(signal.SIGCONT)  # its group was stopped, and only revl continued
        with suppress(OSError):
            self._shell.stdin.write(b"\n")
            while line := self._shell.stdout.readline().strip():
                self._got.add(int(line))
