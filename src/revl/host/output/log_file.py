"""A component's `log_file`: a plain copy of its output, at a path that the user has chosen."""

import errno
import os
import stat
from contextlib import closing, suppress
from typing import NamedTuple

from revl.host.output.lines import without_codes

_APPEND = os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY | os.O_NOFOLLOW
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY
_MOST_LINKS = 40


class LogFile(NamedTuple):
    """It is opened for each write, so a rotation needs no signal. It goes into the ledger."""

    folder: str  # from which `path` starts. It is never made: a new one would pass for the old
    path: str
    umask: int
    owner: int = -1  # of what is made, with `group`
    group: int = -1

    def append(self, lines: bytes) -> None:
        """One write, so that lines stay whole in a file that others share. Raises OSError."""
        plain = without_codes(lines.decode(errors="surrogateescape"))
        with closing(_Walk(self)) as walk:
            fd = walk.open_file()
        try:
            os.write(fd, plain.encode(errors="surrogateescape"))
        finally:
            os.close(fd)


class _Walk:
    """Follows the path name by name, so that no link can be swapped in after it was checked.

    For root, a link that another user controls may lead only into a folder of that user's.
    """

    def __init__(self, file: LogFile) -> None:
        self._file = file
        self._is_root = os.geteuid() == 0
        self._link_owners: set[int] = set()
        self._links = 0
        self._at = os.open("/", _FOLDER)

    def close(self) -> None:
        os.close(self._at)

    def open_file(self) -> int:
        path = self._file.path
        if not os.path.isabs(path):
            self._enter(self._file.folder, may_make=False)
        while True:
            folder, name = os.path.split(path)
            self._enter(folder, may_make=True)
            seen = self._look(name or ".")
            if not (seen and stat.S_ISLNK(seen.st_mode)):
                break
            path = self._read_link(name, seen)
        self._check_folder()
        if seen is None:
            with suppress(FileExistsError):
                fd = os.open(name, _APPEND | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=self._at)
                return self._hand_over(fd, 0o666)
        else:
            self._check_file(seen)  # merely opening a device or a FIFO has effects
        fd = os.open(name, _APPEND, dir_fd=self._at)
        try:
            self._check_file(os.fstat(fd))
        except OSError:
            os.close(fd)
            raise
        return fd

    def _enter(self, path: str, may_make: bool) -> None:
        root = ["/"] if os.path.isabs(path) else []
        for name in [*root, *filter(None, path.split("/"))]:
            seen = self._look(name)
            if seen and stat.S_ISLNK(seen.st_mode):
                self._enter(self._read_link(name, seen), may_make=False)
                continue
            if may_make and not seen:
                self._make_folder(name)
            entered = os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=self._at)
            os.close(self._at)
            self._at = entered

    def _make_folder(self, name: str) -> None:
        self._check_folder()
        with suppress(FileExistsError):
            os.mkdir(name, 0o700, dir_fd=self._at)
            fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=self._at)
            try:
                if not os.listdir(fd):  # or another folder was moved into its place
                    self._hand_over(fd, 0o777)
            finally:
                os.close(fd)

    def _look(self, name: str) -> os.stat_result | None:
        with suppress(FileNotFoundError):
            return os.stat(name, dir_fd=self._at, follow_symlinks=False)
        return None

    def _read_link(self, name: str, seen: os.stat_result) -> str:
        self._links += 1
        if self._links > _MOST_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        target = os.readlink(name, dir_fd=self._at)
        # Whoever owns the folder can replace the link at any moment.
        self._link_owners |= {seen.st_uid, os.fstat(self._at).st_uid} - {0}
        return target

    def _check_folder(self) -> None:
        if self._is_root and self._link_owners - {os.fstat(self._at).st_uid}:
            raise OSError(errno.EPERM, "another user's link leads out of that user's folders")

    def _check_file(self, seen: os.stat_result) -> None:
        if not stat.S_ISREG(seen.st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file")
        if self._is_root and seen.st_nlink > 1:
            raise OSError(errno.EPERM, "it has a second hard link")

    def _hand_over(self, fd: int, mode: int) -> int:
        """As if the component had made it. Some file systems have no owners or modes."""
        with suppress(OSError):
            os.fchmod(fd, mode & ~self._file.umask | os.fstat(fd).st_mode & stat.S_ISGID)
            os.fchown(fd, self._file.owner, self._file.group)
        return fd
