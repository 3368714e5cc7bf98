"""Starts a command in a session of its own, marked, and with the caller's limits."""

import errno
import fcntl
import os
import resource
import select
import signal
import subprocess
import termios
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from revl.core.errors import RevlError
from revl.host.platform import system
from revl.host.process import marks
from revl.host.process.accounts import Account
from revl.host.process.shell import exec_line, plain_words
from revl.manifest.model import Command, Variables

_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_MOST_OPEN_FILES = (10240, 65536)  # macOS may refuse more than the first
_FILES_FOR_A_SPAWN, _FILES_FOR_A_THREAD = 24, 4


class Launch(NamedTuple):
    """All that a command inherits."""

    variables: Variables
    cwd: str
    account: Account | None
    umask: int
    open_files: int
    has_terminal: bool = False  # its standard input becomes its controlling terminal


def _on_path(name: str, launch: Launch) -> str:
    """posix_spawnp would search this process's PATH, and `shutil.which` is slower."""
    for folder in launch.variables.get("PATH", os.defpath).split(":"):
        path = f"{folder}/{name}" if folder.startswith("/") else f"{launch.cwd}/{folder}/{name}"
        if os.access(path, os.X_OK) and not os.path.isdir(path):
            return path
    raise FileNotFoundError(errno.ENOENT, "it is not found on PATH")


def _in_shell(line: str, launch: Launch) -> Sequence[str]:
    return "/bin/sh", "-c", exec_line(line, launch.variables)


def _can_spawn_a_session() -> bool:
    """Not in a Python that was built for an old C library, as conda's is."""
    try:
        os.posix_spawn("/", ["/"], {}, setsid=True, setsigmask=[0])
    except NotImplementedError:
        return False
    except ValueError:  # the signal number, which is checked next, so that nothing is started
        pass
    return True


def _has_room_below(limit: int) -> bool:
    """Whether every thread could still open its files under this limit."""
    needed = _FILES_FOR_A_SPAWN + _FILES_FOR_A_THREAD * threading.active_count()
    poller = select.poll()
    for fd in range(max(limit - needed, 0), limit):
        poller.register(fd, 0)
    return sum(event == select.POLLNVAL for _, event in poller.poll(0)) == needed


class Spawner:
    """A child inherits its folder, umask and limits, which all threads of a process share.

    With one thread they are set here for the instant of a spawn, which is quickest. Otherwise the
    child sets its folder and umask, and also its limits if a thread might run into those.
    """

    def __init__(self) -> None:
        self._can_spawn = _can_spawn_a_session()
        self._null = os.open(os.devnull, os.O_RDWR)
        # posix_spawn refuses a descriptor above the child's limit, so two low ones are kept.
        self._low = (os.dup(self._null), os.dup(self._null))
        soft, self._hard_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        for most in _MOST_OPEN_FILES:
            with suppress(ValueError, OSError):
                raised = max(soft, min(self._hard_files, most))
                resource.setrlimit(resource.RLIMIT_NOFILE, (raised, self._hard_files))
        self._files = resource.getrlimit(resource.RLIMIT_NOFILE)

    @property
    def open_files(self) -> int:
        return self._files[0]

    def spawn(
        self, command: Command, launch: Launch, mark: int, output: int, stdin: int | None = None
    ) -> int:
        """Returns the pid. Raises RevlError if nothing was started."""
        launch = Launch({**launch.variables, marks.VARIABLE: str(mark)}, *launch[1:])
        streams = (self._null if stdin is None else stdin, output)
        try:
            return self._start(command, launch, mark, streams)
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            cause = getattr(error, "strerror", None) or error
            if getattr(error, "filename", None) == launch.cwd:
                raise RevlError(f"its folder {launch.cwd} cannot be used: {cause}") from None
            program = "/bin/sh" if isinstance(command, str) else command[0]
            raise RevlError(f"the program '{program}' cannot be started: {cause}") from None

    def _start(self, command: Command, launch: Launch, mark: int, streams: Sequence[int]) -> int:
        if launch.account or launch.has_terminal:
            words = _in_shell(command, launch) if isinstance(command, str) else command
            return self._start_by_popen(words[0], words, launch, mark, streams)
        if not isinstance(command, str):
            return self._start_words(command, launch, mark, streams)
        plain = plain_words(command)
        # A shell would supply a missing PATH, and may drop a variable with an odd name.
        if plain and "PATH" in launch.variables and all(map(str.isidentifier, launch.variables)):
            with suppress(OSError):  # the shell words the error, or runs a script without #!
                return self._start_words(plain, launch, mark, streams)
        return self._start_words(_in_shell(command, launch), launch, mark, streams)

    def _start_words(
        self, words: Sequence[str], launch: Launch, mark: int, streams: Sequence[int]
    ) -> int:
        program = words[0] if "/" in words[0] else _on_path(words[0], launch)
        if not self._can_spawn or threading.active_count() > 1:
            return self._start_by_popen(program, words, launch, mark, streams)
        os.chdir(launch.cwd)
        is_high = max(streams) >= launch.open_files
        if is_high:
            streams = [os.dup2(fd, low, False) for fd, low in zip(streams, self._low, strict=True)]
        stdin, output = streams
        copy = os.POSIX_SPAWN_DUP2
        own_umask = os.umask(launch.umask)
        try:
            self._set_limits(launch, mark)
            return os.posix_spawn(
                program,
                list(words),
                launch.variables,
                file_actions=((copy, stdin, 0), (copy, output, 1), (copy, output, 2)),
                setsid=True,
                setsigdef=_IGNORED_BY_PYTHON,
            )
        finally:
            os.chdir("/")  # or this process would keep a mount busy
            os.umask(own_umask)
            self._restore_limits()
            if is_high:
                for low in self._low:
                    os.dup2(self._null, low, False)

    def _start_by_popen(
        self, program: str, words: Sequence[str], launch: Launch, mark: int, streams: Sequence[int]
    ) -> int:
        if account := launch.account:
            for fd in set(streams) - {self._null}:
                os.fchown(fd, account.uid, account.gid)  # or it could not open /dev/stderr

        def in_child() -> None:
            self._set_limits(launch, mark)
            if launch.has_terminal:
                fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        # Without `preexec_fn`, Popen uses vfork, which takes a fraction of a fork's time.
        is_harmless = launch.open_files >= self.open_files or _has_room_below(launch.open_files)
        needs_fork = account or launch.has_terminal or not is_harmless
        try:
            if not needs_fork:
                self._set_limits(launch, mark)
            process = subprocess.Popen(
                words,
                executable=program,
                env=launch.variables,
                cwd=launch.cwd,
                stdin=streams[0],
                stdout=streams[1],
                stderr=streams[1],
                umask=launch.umask,
                start_new_session=True,
                preexec_fn=in_child if needs_fork else None,
                **(account.popen_options if account else {}),
            )
        finally:
            self._restore_limits()
        process.returncode = 0  # so that Popen never waits for it: `Children` does
        return process.pid

    def _set_limits(self, launch: Launch, mark: int) -> None:
        files = min(launch.open_files, self._hard_files)
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, self._hard_files))
        system.set_limit_mark(mark)

    def _restore_limits(self) -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, self._files)
        system.set_limit_mark(None)
