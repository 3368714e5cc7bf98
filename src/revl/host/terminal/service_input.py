"""The files in a stack's scratch folder through which `revl attach` reaches a service."""

import fcntl
import os
from typing import NamedTuple

from revl.host.files.lock import find_lock

INPUT_FILES = ("input.", "terminal.", "viewers")


class ServiceInput(NamedTuple):
    folder: str
    serial: int  # of the service's mark

    @property
    def pipe(self) -> str:
        """The standard input of a service without `tty`."""
        return f"{self.folder}/input.{self.serial}"

    @property
    def socket(self) -> str:
        """That of the relay of a service with `tty`."""
        return f"{self.folder}/terminal.{self.serial}"

    @property
    def has_viewers(self) -> bool:
        return find_lock(self._viewers, self.serial, 1) is not None

    def join_viewers(self) -> int:
        """This process counts as one until it closes the returned descriptor, or dies."""
        fd = os.open(self._viewers, os.O_RDONLY | os.O_CREAT, 0o600)
        fcntl.lockf(fd, fcntl.LOCK_SH, 1, self.serial)
        return fd

    @property
    def _viewers(self) -> str:
        return f"{self.folder}/viewers"
