"""Follows a stack's logs for a viewer, at a cost that a flood does not raise.

    logs = LogFeed(target, ["api"], tail=1000)  # no names means every component
    for batch in logs:  # in one background thread; the first comes at once, and may be empty
        show(batch.lines)

The first batch has the last `tail` lines of these logs taken together, and the later ones go on
from there, at most ten a second. Any thread may call `logs.close()`, which ends the loop. To show
other components, close it and make another.

A line's `text` is as its program wrote it: pass it through `safe` before showing it.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from revl.client.target import Target
from revl.host.files.path_changes import PathChanges
from revl.host.output.log_reader import Line, LogReader

_SECONDS_BETWEEN_BATCHES = 0.1


class Batch(NamedTuple):
    lines: list[Line]  # in the order written
    skipped: list[str]  # components that wrote too much: older lines of theirs were left out


class LogFeed:
    def __init__(
        self, target: Target, names: Collection[str] = (), tail: int = 1000, most: int = 500
    ) -> None:
        """A later batch has about `most` lines at most, but each component may add 20."""
        self._reader = LogReader(target.location.logs, names)
        self._changes = PathChanges()
        self._batches = self._follow(tail, most)

    def __iter__(self) -> Iterator[Batch]:
        return self

    def __next__(self) -> Batch:
        return next(self._batches)

    def close(self) -> None:
        self._changes.stop()

    def _follow(self, tail: int, most: int) -> Iterator[Batch]:
        reader, changes = self._reader, self._changes
        try:
            yield Batch(reader.read_last(tail), [])
            while not changes.stopped.wait(_SECONDS_BETWEEN_BATCHES):
                if (batch := Batch(*reader.read_latest(most))).lines:
                    yield batch
                else:
                    reader.wait(changes)
        finally:
            changes.close()
