"""Lets a thread or an event loop sleep until some files may have changed."""

import os
import select
import threading
from collections.abc import Iterable
from contextlib import suppress

from revl.host.files.pipes import read_waiting, wake_pipe
from revl.host.platform import files

_SECONDS_BETWEEN_LOOKS = 0.1  # where the system gives no notifications


class PathChanges:
    """Call `watch`, then look at the files, then `wait`: no change can fall between these.

    `wake` and `stop` may be called from any thread.
    """

    def __init__(self) -> None:
        self.stopped = threading.Event()
        self.watcher = files.open_watcher()  # readable after a change, if the system can tell
        self._is_notified = False
        self._woken, self._waker = wake_pipe()
        self._lock = threading.Lock()  # a closed descriptor's number may be given to another file
        self._is_closed = False

    def watch(self, paths: Iterable[str]) -> None:
        """Forget earlier changes, and watch these paths for the next `wait`."""
        self.clear()
        self._is_notified = all([self.add(path) for path in paths])  # noqa: C419

    def add(self, path: str) -> bool:
        """False if the system cannot watch it. A folder stands for the files in it."""
        while self.watcher is not None:
            missing = path  # or the first of the folders above it that is missing
            while not os.path.exists(folder := os.path.dirname(missing)) and folder != missing:
                missing = folder
            is_watched = files.watch_once(self.watcher, missing)
            if missing == path or not os.path.exists(missing):
                return is_watched
        return False

    def clear(self) -> None:
        while self.watcher is not None and read_waiting(self.watcher):
            pass

    def wait(self, timeout: float | None = None, also: Iterable[tuple[int, int]] = ()) -> set[int]:
        """`also` has descriptors, each with its events for `poll`. Returns those that are ready."""
        poller = select.poll()
        for fd, events in (*also, (self._woken, select.POLLIN)):
            poller.register(fd, events)
        if self.watcher is not None:
            poller.register(self.watcher, select.POLLIN)
        if not self._is_notified and (timeout is None or timeout > _SECONDS_BETWEEN_LOOKS):
            timeout = _SECONDS_BETWEEN_LOOKS
        if self.stopped.is_set():
            return set()
        ready = {fd for fd, _ in poller.poll(None if timeout is None else timeout * 1000)}
        read_waiting(self._woken)
        return ready - {self._woken, self.watcher}

    def wake(self) -> None:
        with self._lock, suppress(BlockingIOError):
            if not self._is_closed:
                os.write(self._waker, b".")

    def stop(self) -> None:
        self.stopped.set()
        self.wake()

    def close(self) -> None:
        """Only the thread that waits may call this."""
        with self._lock:
            if not self._is_closed:
                self._is_closed = True
                for fd in (self._woken, self._waker, self.watcher):
                    if fd is not None:
                        os.close(fd)
