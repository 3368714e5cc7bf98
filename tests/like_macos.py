"""Runs `revl` on Linux as if on macOS, as far as revl can tell.

    python like_macos.py ARGUMENTS

LIKE_MACOS_BOOT is the time of the boot. The file `clock` in the sandbox, if there is one, holds the
seconds by which the clock has been set forward since.
"""

import asyncio  # noqa: F401 (these choose by the platform as they load, and must choose Linux)
import ctypes  # noqa: F401
import fcntl
import os
import resource
import runpy
import select
import signal
import stat
import struct
import sys
import sysconfig
import time
import urllib.request  # noqa: F401
import uuid  # noqa: F401
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path

import psutil

BOOT = float(os.environ["LIKE_MACOS_BOOT"])
UNLIMITED = 2**63 - 1


def clock_step():
    with suppress(OSError):
        return float(Path(os.environ["SANDBOX"], "clock").read_text())
    return 0


def change_processes():
    """pid 0 exists, system programs hide their environment, and start times follow the clock."""
    real, real_pids, step_at_import = psutil.Process, psutil.pids, clock_step()

    class Process(real):
        def __init__(self, pid=None):
            self.is_kernel = pid == 0
            super().__init__(1 if self.is_kernel else pid)
            if self.is_kernel:
                self._pid = 0

        def _get_ident(self):
            ticks = self._proc._parse_stat_file()["create_time"]
            return self.pid, BOOT + (int(ticks) + 1) / os.sysconf("SC_CLK_TCK")

        def create_time(self):
            return self._ident[1] + abs(clock_step() - step_at_import)

        def ppid(self):
            return 0 if self.is_kernel else self._proc.ppid()

        def children(self):
            found = [Process(0)] if self.is_kernel else []
            for pid in real_pids():
                with suppress(psutil.Error):
                    found += [child] if (child := Process(pid)).ppid() == self.pid else []
            return found

        def environ(self):
            return super().environ() if "python" in self.exe() else {}

    psutil.Process = Process
    psutil.pids = lambda: [0, *real_pids()]
    psutil.boot_time = lambda: BOOT + clock_step()


def change_limits():
    """As after `ulimit -n unlimited`."""
    sysconf, get, set_ = os.sysconf, resource.getrlimit, resource.setrlimit
    files, most = resource.RLIMIT_NOFILE, get(resource.RLIMIT_NOFILE)[1]

    def setrlimit(kind, limits):
        if kind > 8:
            raise ValueError("invalid resource specified")
        set_(kind, [min(n, most) for n in limits] if kind == files else limits)

    os.sysconf = lambda name: UNLIMITED if name == "SC_OPEN_MAX" else sysconf(name)
    resource.getrlimit = lambda kind: (UNLIMITED, UNLIMITED) if kind == files else get(kind)
    resource.setrlimit = setrlimit


def change_locks():
    """`struct flock` has its fields in another order."""
    real = fcntl.fcntl

    def translated(fd, command, argument=0):
        if command != fcntl.F_GETLK:
            return real(fd, command, argument)
        start, length, pid, kind, whence = struct.unpack_from("qqihh", argument)
        answer = real(fd, command, struct.pack("hhqqi4x", kind, whence, start, length, pid))
        kind, whence, start, length, pid = struct.unpack("hhqqi4x", answer)
        return struct.pack("qqihh8x", start, length, pid, kind, whence)

    fcntl.fcntl = translated


def change_forks():
    """SQLite cannot be used in a fork of a process that has used it. An exec stays simulated."""
    users, execv = set(), os.execv

    def note_user(event, _):
        if event == "sqlite3.connect":
            users.add(os.getpid())
            assert len(users) == 1, "SQLite was used before a fork"

    sys.addaudithook(note_user)
    os.execv = lambda program, words: execv(
        program, [program, __file__, *words[words.index("-m") :]]
    )


def change_poll():
    """`poll` does not tell that a named pipe has lost its last writer."""
    real = select.poll

    def is_end_of_fifo(fd, event):
        if event != select.POLLHUP:
            return False
        seen = os.fstat(fd)
        return stat.S_ISFIFO(seen.st_mode) and seen.st_dev != unnamed_pipes

    class Poll:
        def __init__(self):
            self._real = real()

        def __getattr__(self, name):
            return getattr(self._real, name)

        def poll(self, timeout=None):
            end = time.monotonic() + (UNLIMITED if timeout is None else timeout / 1000)
            while True:
                events = self._real.poll(timeout)
                told = [event for event in events if not is_end_of_fifo(*event)]
                if told or not events or time.monotonic() >= end:
                    return told
                time.sleep(0.01)

    ends = os.pipe()
    unnamed_pipes = os.fstat(ends[0]).st_dev
    for fd in ends:
        os.close(fd)
    select.poll = Poll


def refuse_proc(event, arguments):
    """To revl's own code. psutil has to use it here."""
    is_proc = event in ("open", "os.listdir") and str(arguments[0]).startswith("/proc")
    if is_proc and sys._getframe(1).f_globals["__name__"].startswith("revl."):
        raise FileNotFoundError(arguments[0])


if __name__ == "__main__":
    change_limits()
    sysconfig.get_config_vars()  # it finds its file by the name of the platform
    change_processes()
    change_locks()
    change_forks()
    change_poll()
    del os.waitid, os.pidfd_open, signal.pidfd_send_signal, resource.prlimit, time.CLOCK_BOOTTIME
    sys.addaudithook(refuse_proc)
    [script] = entry_points(group="console_scripts", name="revl")
    sys.platform, sys.argv[0] = "darwin", "revl"
    if sys.argv[1] == "-m":
        module, sys.argv[1:] = sys.argv[2], sys.argv[3:]
        runpy.run_module(module)
    sys.exit(script.load()())
