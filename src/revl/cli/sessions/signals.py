"""Signals as something to read, so that none interrupts a line or a message halfway."""

import os
import signal
from types import TracebackType
from typing import Any, Self


class Signals:
    def __enter__(self) -> Self:
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._reader, False)
        os.set_blocking(self._writer, False)
        numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGCHLD]
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
            numbers.append(signal.SIGHUP)
        self._old_wakeup = signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)
        self._old: dict[int, Any] = {n: signal.signal(n, lambda *_: None) for n in numbers}
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        for number, handler in self._old.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(self._old_wakeup)
        os.close(self._reader)
        os.close(self._writer)

    def fileno(self) -> int:
        return self._reader

    def take(self, reap: bool = True) -> list[int]:
        """Those that ask revl to stop. As PID 1 of a container, this also reaps its orphans."""
        try:
            numbers = list(os.read(self._reader, 4096))
        except BlockingIOError:
            return []
        if reap and signal.SIGCHLD in numbers and os.getpid() == 1:
            reap_all()
        return [number for number in numbers if number != signal.SIGCHLD]


def reap_all() -> dict[int, int]:
    """The exit code of each child that has ended."""
    ended: dict[int, int] = {}
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            pid = 0
        if not pid:
            return ended
        ended[pid] = os.waitstatus_to_exitcode(status)
