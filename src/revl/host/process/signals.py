"""Signals as something to read, so that none interrupts a line or a message halfway."""

import os
import signal
from typing import Self

from revl.host.files.pipes import read_waiting, wake_pipe
from revl.host.processes import reap_children


class SignalPipe:
    """Readable once a signal has come. As a context, it puts the old handlers back at the end."""

    def __init__(self, *numbers: int) -> None:
        self._reader, self._writer = wake_pipe()
        # Hundreds of exits at once can fill the pipe, and one byte is enough to wake the reader.
        self._old_wakeup = signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)
        self._old_handlers = {number: signal.signal(number, lambda *_: None) for number in numbers}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._old_handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(self._old_wakeup)
        os.close(self._reader)
        os.close(self._writer)

    def fileno(self) -> int:
        return self._reader

    def read(self) -> list[int]:
        return list(read_waiting(self._reader))


class Signals(SignalPipe):
    """The signals that a command of revl acts on."""

    def __init__(self) -> None:
        numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGCHLD]
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup ignores it
            numbers.append(signal.SIGHUP)
        super().__init__(*numbers)

    def take(self, reap: bool = True) -> list[int]:
        """Those that ask revl to stop. As PID 1 of a container, this also reaps its orphans."""
        numbers = self.read()
        if reap and signal.SIGCHLD in numbers and os.getpid() == 1:
            reap_all()
        return [number for number in numbers if number != signal.SIGCHLD]


def reap_all() -> dict[int, int]:
    """The exit code of each child that has ended."""
    codes: dict[int, int] = {}
    reap_children(codes.__setitem__)
    return codes
