"""A thread that tells the event loop which watched files have changed.

Each folder is watched by itself, so an ignored one costs nothing. An event only says where to
look: a change is a difference from what was seen before, so none is lost while watches are renewed.
"""

import asyncio
import os
import re
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from revl.core.engine.flags import Flag
from revl.host.files.folders import may_change_unheard
from revl.host.files.watched_files import FileChange, Watch, WatchedFiles

if TYPE_CHECKING:
    from watchfiles._rust_notify import RustNotify

# A burst is over after this pause. watchfiles also wakes this often, to look at what it has heard.
_QUIET_MS = 50
_LONGEST_BURST_MS = 1000
_FIRST_RETRY, _LAST_RETRY = 0.1, 30.0
_POLL_SECONDS = 0.3
_POLL_SHARE = 0.1  # of a core; a large tree is walked less often


class FileWatcher:
    def __init__(
        self,
        watches: Sequence[Watch],
        on_begin: Callable[[list[FileChange]], None],
        on_changes: Callable[[list[FileChange]], None],
        on_problem: Callable[[str], None],
        replaced: "FileWatcher | None",
        earlier: Sequence[WatchedFiles],
    ) -> None:
        """`on_begin` gets the newest file of each watch, and those of `earlier` that are gone.

        An empty problem is a recovery.
        """
        self.has_begun = Flag()
        self._watches = watches
        self._on_begin = on_begin
        self._on_changes = on_changes
        self._on_problem = on_problem
        self._loop = asyncio.get_running_loop()
        self._closed = threading.Event()
        self._files: WatchedFiles | None = None
        self._untold: list[FileChange] = []
        self._problem: str | None = None
        self._replaced = replaced
        self._earlier = earlier
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()

    def _soon(self, callback: Callable[..., None], *arguments: object) -> None:
        self._loop.call_soon_threadsafe(callback, *arguments)

    def _run(self) -> None:
        if self._replaced:
            self._replaced._thread.join()  # the system may not have watches enough for both
            self._replaced = None
        pause = _FIRST_RETRY
        while not self._closed.is_set():
            try:
                self._watch_these_folders()
                pause = _FIRST_RETRY
            except Exception as error:
                self._report(_explained(error, len(self._files.folders) if self._files else 0))
                self._closed.wait(pause)
                pause = min(2 * pause, _LAST_RETRY)
        self._soon(self.has_begun.set)

    def _watch_these_folders(self) -> None:
        """Until there may be others. A watch cannot be added to those that watchfiles has."""
        from watchfiles._rust_notify import RustNotify, WatchfilesRustInternalError

        folders = self._folders()
        if _needs_polling(folders):
            self._poll()
            return
        try:
            events = RustNotify(list(folders), False, False, 0, False, False)
        except (FileNotFoundError, PermissionError):
            if self._folders() == folders:
                raise
            return  # one has just gone
        except OSError:
            self._take(WatchedFiles(self._watches))
            raise
        # It raises for a name that is not UTF-8, and the walk that follows finds that file.
        with events, suppress(WatchfilesRustInternalError):
            files = WatchedFiles(self._watches)  # after the watches, so that no save falls between
            if files.folders.keys() == folders:
                self._take(files)
                self._report("")
                self._follow(events, files)

    def _poll(self) -> None:
        """The poller of watchfiles would miss a second save within the same second."""
        while not self._closed.is_set():
            began = time.thread_time()
            self._take(WatchedFiles(self._watches))
            self._report("")
            self._closed.wait(max(_POLL_SECONDS, (time.thread_time() - began) / _POLL_SHARE))

    def _folders(self) -> set[str]:
        return set(WatchedFiles(self._watches, only_folders=True).folders)

    def _take(self, files: WatchedFiles) -> None:
        if self._files:
            self._tell(files.changes_since(self._files))
        else:
            deleted = [change for one in self._earlier for change in files.deleted_since(one)]
            self._soon(self._on_begin, files.newest() + deleted)
            self._earlier = ()
        self._files = files

    def _follow(self, events: "RustNotify", files: WatchedFiles) -> None:
        is_reshaped = False
        while not is_reshaped:
            heard = events.watch(_LONGEST_BURST_MS, _QUIET_MS, 0, self._closed)
            if isinstance(heard, str):
                return
            paths, changes = {path for _, path in heard}, list[FileChange]()
            # watchfiles takes further writes to one file for silence.
            for _ in range(_LONGEST_BURST_MS // _QUIET_MS):
                found, has_new_shape = files.look_at(paths)
                is_reshaped |= has_new_shape
                changes += found
                age = time.time() - max((change.when for change in found), default=0.0)
                if age >= _QUIET_MS / 1000:
                    break
                time.sleep(_QUIET_MS / 1000)
            if is_reshaped:  # so that the whole burst is told at once
                self._untold += changes
            else:
                self._tell(changes)

    def _tell(self, changes: list[FileChange]) -> None:
        changes, self._untold = self._untold + changes, []
        if changes:
            self._soon(self._on_changes, changes)

    def _report(self, problem: str) -> None:
        if problem != self._problem and not self._closed.is_set():
            self._problem = problem
            self._soon(self._on_problem, problem)
        self._soon(self.has_begun.set)


def _needs_polling(folders: set[str]) -> bool:
    """As watchfiles chooses, by WATCHFILES_FORCE_POLLING or for WSL, and on network mounts."""
    if choice := os.environ.get("WATCHFILES_FORCE_POLLING"):
        return choice.lower() not in ("false", "disable", "disabled")
    if re.search("[\udc80-\udcff]", "".join(folders)):  # watchfiles takes only UTF-8 names
        return True
    is_wsl = "microsoft-standard" in os.uname().release.lower()
    return is_wsl or any(map(may_change_unheard, folders))


def _explained(error: Exception, folders: int) -> str:
    if isinstance(error, ImportError):
        return f"a library cannot be loaded ({error}); install revl again, then tear down and boot"
    if "watch limit" in str(error):
        return (
            f"the system's limit on inotify watches is reached, and this stack needs {folders}. "
            "Raise the sysctl fs.inotify.max_user_watches, or watch fewer folders"
        )
    if "Too many open files" in str(error):
        return (
            "the system's limit on inotify instances or open files is reached. "
            "Raise the sysctl fs.inotify.max_user_instances"
        )
    if not isinstance(error, OSError):
        traceback.print_exc()
    return str(error)
