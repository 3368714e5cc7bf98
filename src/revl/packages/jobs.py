"""What revl asks of the fetcher, a process of its own, and how its answers are read.

It gets a `Job` as its argument, and prints a line of JSON for its progress and for its outcome.
"""

import json
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from revl.core.errors import RevlError
from revl.host.output.framing import LineBuffer
from revl.packages.lock_file import Files, PackageFile


class Unavailable(RevlError):
    """There is no such build, or the channel is out of reach. An installed program may serve."""


class Job(NamedTuple):
    cache_root: str
    key: str  # of a set
    platform: str
    files: Files | None = None  # None has it solved first
    installs: bool = True
    versions: Mapping[str, str] = {}  # by package: those to keep where they exist
    only_lists: bool = False  # has the store note the versions of the package that `key` names

    @property
    def command(self) -> tuple[str, ...]:
        # -P keeps the project's files off the import path.
        return sys.executable, "-P", "-m", "revl.packages.fetcher", json.dumps(self)


def check_online(key: str, variables: Mapping[str, str]) -> None:
    if variables.get("REVL_OFFLINE", "").lower() in ("1", "true", "yes"):
        raise Unavailable(f"{key} cannot be fetched, as REVL_OFFLINE is set")


class Answers:
    def __init__(self, job: Job, on_progress: Callable[[str], None]) -> None:
        self._job = job
        self._on_progress = on_progress
        self._buffer = LineBuffer()
        self._outcome: dict[str, Any] = {}
        self._noise = ""  # its last line that was no message

    def feed(self, data: bytes) -> None:
        for line in self._buffer.feed(data):
            message = None
            with suppress(ValueError):
                message = json.loads(line)
            if not isinstance(message, dict):
                self._noise = line.decode(errors="replace").strip() or self._noise
            elif "progress" in message:
                self._on_progress(message["progress"])
            else:
                self._outcome = message

    def files(self) -> Files:
        """Once it has ended. Raises RevlError."""
        outcome = self._outcome
        if "files" in outcome:
            return [PackageFile(*fields) for fields in outcome["files"]]
        if "error" in outcome:
            raise (Unavailable if outcome["is_unavailable"] else RevlError)(outcome["error"])
        said = f": {self._noise}" if self._noise else ""
        raise RevlError(f"fetching {self._job.key} was cut off{said}")


def run_job(job: Job, tell: Callable[[str], None]) -> Files:
    """Raises RevlError."""
    import subprocess

    check_online(job.key, os.environ)
    answers = Answers(job, tell)
    child = subprocess.Popen(
        job.command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    try:
        assert child.stdout
        with child.stdout:
            for line in child.stdout:
                answers.feed(line)
        # Ctrl-C ends the child too, and Python may raise it only after the last read.
        child.wait()
    finally:
        child.kill()
        child.wait()
    return answers.files()
