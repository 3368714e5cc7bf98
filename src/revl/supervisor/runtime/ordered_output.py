"""Keeps the output of overlapping steps apart, and releases it in list order."""

from contextlib import suppress
from typing import IO

from revl.host.output.capture import Sink
from revl.host.output.logs import Log

_IN_MEMORY = 256 * 1024  # for all the steps of a list together; the rest waits in a file


class OrderedOutput:
    """The first unfinished step's output passes straight through, and later ones' waits."""

    def __init__(self, log: Log, scratch: str, echo: Sink | None) -> None:
        self._log = log
        self._echo = echo
        self._scratch = scratch
        self._turn = 0
        self._finished: set[int] = set()
        self._spool: IO[bytes] | None = None
        self._held: dict[int, list[tuple[int, int]]] = {}  # each step's pieces of the spool

    def sink_for(self, position: int) -> Sink:
        return lambda data: self._take(position, data)

    def finish(self, position: int) -> None:
        """The step is over, and a sequential run would go on to the next."""
        self._finished.add(position)
        while self._turn in self._finished:
            self._turn += 1
            self._release(self._turn)

    def close(self, count: int) -> None:
        """Output of a step that started early and is rolled back is logged, not printed."""
        self._echo = None
        self._turn = count
        for position in sorted(self._held):
            self._release(position)
        self._log.end_line()
        if self._spool:
            with suppress(OSError):
                self._spool.close()

    def _take(self, position: int, data: bytes) -> None:
        if position <= self._turn:
            self._pass_on(data)
            return
        with suppress(OSError):  # as with the log, a full disk drops output
            if self._spool is None:
                import tempfile

                self._spool = tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=self._scratch)  # noqa: SIM115
            start = self._spool.seek(0, 2)
            self._spool.write(data)
            self._held.setdefault(position, []).append((start, len(data)))

    def _release(self, position: int) -> None:
        self._log.end_line()
        with suppress(OSError):
            for start, size in self._held.pop(position, ()):
                assert self._spool
                self._spool.seek(start)
                self._pass_on(self._spool.read(size))

    def _pass_on(self, data: bytes) -> None:
        self._log.write(data)
        if self._echo:
            self._echo(data)
