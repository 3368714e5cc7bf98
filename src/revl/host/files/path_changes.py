"""Lets a thread sleep until some files may have changed, and tells which did."""

import os
import select
import threading
from collections.abc import Iterable
from contextlib import suppress

from revl.host.platform import files

Signature = tuple[int, int, int] | None

_SECONDS_BETWEEN_LOOKS = 0.1  # where the system gives no notifications


def signature_of(path: str) -> Signature:
    """It differs after a write or a replacement. None for a file that is not there."""
    try:
        seen = os.stat(path)
    except OSError:
        return None
    return seen.st_ino, seen.st_size, seen.st_mtime_ns


class PathChanges:
    """Call `watch`, then look at the files, then `wait`: no change can fall between these.

    `wake` and `stop` may be called from any thread.
    """

    def __init__(self) -> None:
        self.stopped = threading.Event()
        self._watcher = files.open_watcher()
        self._is_notified = False
        self._woken, self._waker = os.pipe()
        self._lock = threading.Lock()  # a closed descriptor's number may be given to another file
        self._is_closed = False
        for end in (self._woken, self._waker):
            os.set_blocking(end, False)

    def watch(self, paths: Iterable[str]) -> None:
        """For the next `wait`. A path need not exist, and a folder stands for the files in it."""
        if (watcher := self._watcher) is not None:
            _drain(watcher)
            self._is_notified = all([_watch(watcher, path) for path in paths])  # noqa: C419

    def wait(self, timeout: float | None = None, also: Iterable[tuple[int, int]] = ()) -> set[int]:
        """`also` has descriptors, each with its events for `poll`. Returns those that are ready."""
        poller = select.poll()
        for fd, events in (*also, (self._woken, select.POLLIN)):
            poller.register(fd, events)
        if self._watcher is not None:
            poller.register(self._watcher, select.POLLIN)
        if not self._is_notified and (timeout is None or timeout > _SECONDS_BETWEEN_LOOKS):
            timeout = _SECONDS_BETWEEN_LOOKS
        if self.stopped.is_set():
            return set()
        ready = {fd for fd, _ in poller.poll(None if timeout is None else timeout * 1000)}
        _drain(self._woken)
        return ready - {self._woken, self._watcher}

    def wake(self) -> None:
        with self._lock, suppress(BlockingIOError):
            if not self._is_closed:
                os.write(self._waker, b".")

    def stop(self) -> None:
        self.stopped.set()
        self.wake()

    def close(self) -> None:
        """For the thread that waits."""
        with self._lock:
            for fd in () if self._is_closed else (self._woken, self._waker, self._watcher):
                if fd is not None:
                    os.close(fd)
            self._is_closed = True


def _watch(watcher: int, path: str) -> bool:
    """If folders above it are missing, the first of them is awaited."""
    while True:
        missing = path
        while not os.path.exists(folder := os.path.dirname(missing)) and folder != missing:
            missing = folder
        is_watched = files.watch_once(watcher, missing)
        if missing == path or not os.path.exists(missing):
            return is_watched


def _drain(fd: int) -> None:
    with suppress(BlockingIOError):
        while os.read(fd, 65536):
            pass
