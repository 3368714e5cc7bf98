"""Follows a stack's logs for a viewer, at a cost that a flood does not raise.

One background thread iterates over a `LogFeed`. The first batch comes at once, with the last `tail`
lines of the logs taken together, and later ones go on from there, at most ten a second. Any thread
may call `close`, which ends the loop.

A line's `text` is as its program wrote it: pass it through `safe` before showing it.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from revl.client.target import Target
from revl.host.files.path_changes import PathChanges
from revl.host.output.log_reader import Line, LogReader

_SECONDS_BETWEEN_BATCHES = 0.1
_LINES_A_BATCH = 500  # each component may add 20


class Batch(NamedTuple):
    lines: list[Line]  # in the order written
    skipped: list[str]  # components that wrote too much: older lines of theirs were left out


class LogFeed:
    def __init__(self, target: Target, names: Collection[str] = (), tail: int = 1000) -> None:
        """No names means every component."""
        self._reader = LogReader(target.location.logs, names)
        self._changes = PathChanges()
        self._tail = tail

    def close(self) -> None:
        self._changes.stop()

    def __iter__(self) -> Iterator[Batch]:
        reader, changes = self._reader, self._changes
        try:
            yield Batch(reader.read_last(self._tail), [])
            while not changes.stopped.wait(_SECONDS_BETWEEN_BATCHES):
                if (batch := Batch(*reader.read_latest(_LINES_A_BATCH))).lines:
                    yield batch
                else:
                    reader.wait(changes)
        finally:
            changes.close()
