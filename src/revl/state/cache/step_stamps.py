"""The record of a step's last success. It belongs to the created paths, and to no one stack."""

import fcntl
import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress

from revl.core.errors import RevlError
from revl.host.files.small_files import read_checked, write_checked
from revl.host.platform import files
from revl.manifest.model import Variables

NO_SUCCESS = "it has no recorded success"


def real_paths(folder: str, created: Sequence[str]) -> list[str]:
    """A created path may itself be a link, so only the way to it is resolved."""
    joined = (os.path.split(os.path.join(folder, path)) for path in created)
    return [os.path.join(os.path.realpath(parent), name) for parent, name in joined]


class StepStamp:
    def __init__(self, cache_root: str, paths: Sequence[str]) -> None:
        self._folder = f"{cache_root}/successes"
        self._records = {
            path: f"{self._folder}/{hashlib.sha256(os.fsencode(path)).hexdigest()[:32]}"
            for path in sorted(paths)
        }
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

    def last(self) -> tuple[Variables, str]:
        """The fingerprint of the success that made all the paths, or else why there is none."""
        fingerprints = []
        for path, record in self._records.items():
            name = os.path.basename(path)
            if not os.path.lexists(path):
                return {}, f"{name} is missing"
            try:
                identity, fingerprint = json.loads(read_checked(record))
                if identity != _identity(path):
                    return {}, f"{name} was replaced"
                fingerprints.append(dict(fingerprint))
            except (OSError, ValueError, TypeError):
                return {}, NO_SUCCESS
        if any(other != fingerprints[0] for other in fingerprints):
            return {}, "another step has written its results"
        return fingerprints[0], ""

    def erase(self) -> None:
        """Raises RevlError if a record stays, since that could cause a wrong skip later."""
        for record in self._records.values():
            try:
                if os.path.lexists(record):
                    os.unlink(record)
                    _sync(self._folder)
            except OSError as error:
                raise RevlError(f"{record} cannot be erased: {error.strerror}") from None

    def write(self, fingerprint: Variables) -> None:
        with suppress(OSError):
            for path, record in self._records.items():
                write_checked(record, json.dumps([_identity(path), dict(fingerprint)]).encode())


def _identity(path: str) -> str:
    """Inodes are used again. Without the time of its making, any change counts as a replacement."""
    seen = os.lstat(path)
    born = "" if os.path.islink(path) else files.birth_time(path)
    return f"{seen.st_ino} {born or seen.st_ctime_ns}"


def _sync(folder: str) -> None:
    fd = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
