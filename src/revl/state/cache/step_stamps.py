"""The record of a step's last success. It belongs to the created paths, and to no one stack."""

import fcntl
import marshal
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from revl.core.errors import RevlError
from revl.host.files.folders import is_inside
from revl.host.files.small_files import hashed_name, read_checked, write_checked
from revl.host.files.tree_copy import sync_path
from revl.manifest.model import NO_VARIABLES, Variables
from revl.state.cache.result_files import FileList, Scan, as_file_list, checksums_of, damage_to
from revl.state.journal.records import Flaw

NO_SUCCESS = "it has no recorded success"


def real_paths(folder: str, created: Sequence[str]) -> list[str]:
    """A created path may itself be a link, so only the way to it is resolved."""
    joined = (os.path.split(os.path.join(folder, path)) for path in created)
    return [os.path.join(os.path.realpath(parent), name) for parent, name in joined]


class LastRun(NamedTuple):
    fingerprint: Variables = NO_VARIABLES
    own_flaw: int = Flaw.NONE
    inherited_flaw: int = Flaw.NONE  # of the results that it was built on
    problem: str = ""  # why the result is not whole, or not known
    edits: Sequence[str] = ()  # the paths of the files that were changed since
    files: FileList = []  # noqa: RUF012

    @property
    def edited(self) -> str:
        return next(iter(self.edits), "")

    @property
    def flaw(self) -> int:
        return Flaw.EDITED if self.edited else max(self.own_flaw, self.inherited_flaw)


class StepStamp:
    def __init__(self, cache_root: str, paths: Sequence[str]) -> None:
        self._folder = f"{cache_root}/stamps"
        self._records = {path: f"{self._folder}/{hashed_name(path, 32)}" for path in sorted(paths)}
        self._locks: list[int] = []

    def try_lock(self) -> bool:
        """False while another step, of any stack, is working on one of the paths."""
        try:
            for record in self._records.values():
                os.makedirs(self._folder, 0o700, exist_ok=True)
                self._locks.append(os.open(f"{record}.lock", os.O_RDWR | os.O_CREAT, 0o600))
                fcntl.flock(self._locks[-1], fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.unlock()
            return False
        except OSError:  # nothing can be recorded there either, so nothing will be skipped
            pass
        return True

    def unlock(self) -> None:
        while self._locks:
            os.close(self._locks.pop())

    def last(self) -> LastRun:
        """Looks at each file of the result."""
        runs = [_last_run(path, record) for path, record in self._records.items()]
        problem = next((run.problem for run in runs if run.problem), "")
        known = [run for run in runs if run.fingerprint]
        if not known:
            return LastRun(problem=problem)
        if any(run.fingerprint != known[0].fingerprint for run in known):
            return LastRun(problem="another step has written its results")
        return known[0]._replace(
            problem=problem,
            edits=[path for run in runs for path in run.edits],
            files=[folder for run in runs for folder in run.files],
        )

    def erase(self) -> None:
        """Raises RevlError if a record stays, since that could cause a wrong skip later."""
        for record in self._records.values():
            try:
                if os.path.lexists(record):
                    os.unlink(record)
                    sync_path(self._folder)
            except OSError as error:
                raise RevlError(f"{record} cannot be erased: {error.strerror}") from None

    def write(self, run: LastRun, found: Scan) -> None:
        with suppress(OSError):
            for top, record in self._records.items():
                own = {path: seen for path, seen in found.items() if is_inside(path, top)}
                facts = (dict(run.fingerprint), int(run.own_flaw), int(run.inherited_flaw))
                write_checked(record, marshal.dumps((facts, as_file_list(own), checksums_of(own))))


def _last_run(path: str, record: str) -> LastRun:
    name = os.path.basename(path)
    if not os.path.lexists(path):
        return LastRun(problem=f"{name} is missing")
    try:
        facts, files, checksums = marshal.loads(read_checked(record))
        written = os.stat(record).st_mtime_ns
    except (OSError, ValueError, TypeError, EOFError):
        return LastRun(problem=NO_SUCCESS)
    removed, edited, cut_short = damage_to(files, checksums, written)
    problem = ""
    if lost := removed or cut_short:
        shown = os.path.relpath(lost, os.path.dirname(path))
        problem = f"{shown} is missing" if removed else f"{shown} is incomplete"
    return LastRun(*facts)._replace(problem=problem, edits=edited, files=files)
