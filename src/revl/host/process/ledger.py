"""Notes which commands were started and how they ended, for whoever comes after a supervisor.

The journal cannot: a supervisor may be killed between a spawn or an exit and its next commit.
A ledger is a file of tab-separated lines, named for the keeper of the supervisor that writes it.
That keeper appends to it once the supervisor is dead. It is never synced, as it tells only of
processes. Later releases must go on reading these lines:

    starting ATTEMPT MARK TIME      written before the journal's record, and so before the spawn
    started ATTEMPT PID             or `unstarted ATTEMPT`
    ended ATTEMPT STATUS [TIME]     written before the process is reaped
    pipe PATH NAME                  output that comes here belongs in that component's log
    copy NAME FILE                  and in this `log_file`; both are JSON, and null ends that
    secret TEXT                     a generated password, to be masked in that output
    found PID STARTED MARK          an adopted process that may be beneath no keeper
    emptied                         the keeper, as a subreaper, saw its last child end
    released                        the keeper no longer reads the pipes
"""

import json
import os
from contextlib import suppress
from itertools import count

from revl.host.files.small_files import write_whole
from revl.host.output.log_file import LogFile
from revl.host.platform import system
from revl.host.processes import Identity, Process, describe, process_with

_PREFIX = "ledger."
_LINES_BETWEEN_CLEARINGS = 10_000
_LONGEST_SPAWN = 10  # seconds, with the journal's sync


class Attempt:
    """One run of a command."""

    __slots__ = ("began", "ended", "has_not_started", "mark", "pid", "status")

    def __init__(self, mark: int, began: int) -> None:
        self.mark = mark
        self.began = began  # in the unit of a process's start time
        self.ended: int | None = None
        self.pid: int | None = None
        self.has_not_started = False
        self.status: int | None = None

    def running_process(self) -> Process | None:
        """The attempt's own process, and never a later one with the same pid."""
        process = describe(self.pid) if self.pid and self.status is None else None
        if process is None or process.session != process.pid:
            return None
        if 0 <= process.started - self.began < _LONGEST_SPAWN * system.START_TIMES_A_SECOND:
            return process
        return process_with((process.pid, self.began))  # it may be hidden


class LedgerContents:
    def __init__(self, path: str) -> None:
        self.attempts: dict[str, Attempt] = {}
        self.pipes: dict[str, str] = {}
        self.log_files: dict[str, LogFile | None] = {}
        self.secrets: list[str] = []
        self.found: dict[Identity, int] = {}
        self.is_emptied = False
        self.is_released = False
        with suppress(OSError), open(path, errors="surrogateescape", newline="\n") as stream:
            for line in stream:
                if line.endswith("\n"):  # or it was cut short by a full disk
                    with suppress(ValueError, LookupError):
                        self._read(*line[:-1].split("\t"))

    def _read(self, kind: str, *fields: str) -> None:
        if kind == "starting":
            self.attempts[fields[0]] = Attempt(int(fields[1]), int(fields[2]))
        elif kind == "started":
            self.attempts[fields[0]].pid = int(fields[1])
        elif kind == "unstarted":
            self.attempts[fields[0]].has_not_started = True
        elif kind == "ended":
            self.attempts[fields[0]].status = int(fields[1])
            self.attempts[fields[0]].ended = int(fields[2]) if fields[2:] else None
        elif kind == "found":
            self.found[int(fields[0]), int(fields[1])] = int(fields[2])
        elif kind == "emptied":
            self.is_emptied = True
        elif kind == "pipe":
            self.pipes[fields[0]] = fields[1]
        elif kind == "copy":
            file = json.loads(fields[1])
            self.log_files[json.loads(fields[0])] = LogFile(*file) if file else None
        elif kind == "secret":
            self.secrets.append(fields[0])
        elif kind == "released":
            self.is_released = True


def ledger_path(folder: str, keeper: Identity) -> str:
    return f"{folder}/{_PREFIX}{keeper[0]}.{keeper[1]}"


def ledgers_in(folder: str) -> dict[Identity, str]:
    """Oldest first, by the keeper of each."""
    found = {}
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.startswith(_PREFIX):
                with suppress(ValueError):
                    pid, started = map(int, name.removeprefix(_PREFIX).split("."))
                    found[pid, started] = f"{folder}/{name}"
    return dict(sorted(found.items(), key=lambda item: item[0][::-1]))


def attempts_in(folder: str) -> dict[str, Attempt]:
    """Those of all the ledgers there."""
    ledgers = map(LedgerContents, ledgers_in(folder).values())
    return {name: one for ledger in ledgers for name, one in ledger.attempts.items()}


class Ledger:
    """A line that cannot be written is dropped. Its command is then in doubt, after a kill."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._fd: int | None = None
        self._prefix = os.urandom(4).hex()
        self._numbers = count()
        self._written = 0
        self._lines: dict[str, str] = {}  # by the attempt or pipe that they tell of
        self._over: list[str] = []  # attempts that had ended by the last clearing

    def new_attempt(self, mark: int) -> str:
        if self._written > _LINES_BETWEEN_CLEARINGS + 4 * len(self._over):
            self._clear()
        attempt = f"{self._prefix}{next(self._numbers):x}"
        self.note("starting", attempt, f"{mark}\t{system.start_time_now()}")
        return attempt

    def note_ending(self, attempt: str, status: int) -> None:
        self.note("ended", attempt, f"{status}\t{system.start_time_now()}")

    def note_pipe(self, path: str, name: str) -> None:
        self._lines.pop(path, None)
        self.note("pipe", path, name)

    def note_log_file(self, name: str, file: LogFile | None) -> None:
        """For the keeper, which goes on writing the file if the supervisor is killed."""
        subject = json.dumps(name)  # the quotes keep it apart from attempts and pipes
        self._lines.pop(subject, None)
        self.note("copy", subject, json.dumps(file))

    def note(self, kind: str, subject: str = "", detail: object = "") -> None:
        line = f"{kind}\t{subject}\t{detail}\n"
        self._lines[subject] = self._lines.get(subject, "") + line
        self._written += 1
        try:
            if self._fd is None:
                self._fd = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            os.write(self._fd, line.encode(errors="surrogateescape"))
        except OSError:
            pass

    def restore(self) -> None:
        """Write it again, if its file was deleted."""
        if self._fd is not None and not os.fstat(self._fd).st_nlink:
            self._clear()

    def _clear(self) -> None:
        """Drop the attempts that ended long ago, and so are in the journal by now."""
        for attempt in self._over:
            del self._lines[attempt]
        ends = ("\nended\t", "\nunstarted\t")
        self._over = [key for key, text in self._lines.items() if any(e in text for e in ends)]
        self._written = 0
        with suppress(OSError):
            write_whole(self.path, os.fsencode("".join(self._lines.values())))
            if self._fd is not None:
                os.close(self._fd)
                self._fd = None
