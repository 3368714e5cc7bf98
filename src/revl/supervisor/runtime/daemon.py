"""The process that a service's `pid_file` names, followed from one pid to the next."""

import os
from collections.abc import Callable

from revl.core.engine.flags import Flag, delay
from revl.core.engine.tasks import current_time as now
from revl.core.errors import RevlError
from revl.host.files.pid_file import PidReading, read_pid_file
from revl.host.process.children import Child
from revl.host.processes import Identity
from revl.manifest.templates import expand
from revl.manifest.variables.environment import Environment
from revl.supervisor.runtime.component import LiveComponent
from revl.supervisor.runtime.probe import pause_after

# gunicorn's new master takes the file over up to a second after the old one has gone.
_TIME_FOR_A_SUCCESSOR = 3.0
_PAUSE_WITHOUT_A_WATCH = 0.5
_PAUSE_AFTER_A_CHANGE = 0.02


class Daemon:
    """Made before the start, so that no old file counts. Raises RevlError for a wrong path."""

    def __init__(
        self, component: LiveComponent, environment: Environment, on_pid: Callable[[Child], None]
    ) -> None:
        self.service = Child(0)  # has the current pid, and exits when no process takes over
        self.is_found = Flag()
        self.ending = ""
        self._component = component
        self._on_pid = on_pid
        self._written = component.declaration.pid_file
        try:
            path = expand(self._written, environment.variables.get)
        except ValueError as error:
            raise RevlError(f"its `pid_file` is wrong: {error}") from None
        self._path = os.path.join(environment.cwd, path)
        self._launcher = self._current = self.service
        self._old: PidReading | None = None
        self._problem = ""
        self._is_let_go = Flag()

    def __str__(self) -> str:
        return f"a pid in {self._written}"

    @property
    def awaited(self) -> str:
        return f"{self} ({self._problem})"

    @property
    def has_ended(self) -> bool:
        """As of this instant. While a process is left, it may still take over."""
        machine, mark = self._component.machine, self._component.run_mark
        is_gone = self.is_found and machine.has_ended(self._current)
        return bool(self.service.exited or (is_gone and not machine.has_processes_of(mark)))

    def ignore_old_file(self) -> None:
        """Its pid may come round to a process of this very start, as it does in a container."""
        self._old = read_pid_file(self._path)

    def follow(self, launcher: Child, recorded: Identity | None = None) -> Child:
        """`launcher` is what `run` started as. An earlier supervisor had found `recorded`."""
        self._launcher = self._current = launcher
        service = self.service
        service.pid, service.started = launcher.pid, launcher.started
        service.capture = launcher.capture
        if recorded:
            self._take(recorded)
        self._component.stack.tasks.start_soon(self._follow)
        return service

    def let_go(self) -> Child:
        """Stop following, and return the process to stop: `run`'s own, if none was named."""
        if not (self._is_let_go or self.service.exited):
            self._look()
        self._is_let_go.set()
        self._current.capture = self.service.capture
        return self._current

    async def _follow(self) -> None:
        await self._await_first()
        while self.is_found and not self._is_let_go:
            change = self._component.machine.next_change(self._path)
            self._look()
            if not self._current.exited:
                ends = (self._current.exited, self._is_let_go)
                if change is not None:
                    await delay(None, change, *ends)
                await delay(_PAUSE_AFTER_A_CHANGE if change else _PAUSE_WITHOUT_A_WATCH, *ends)
            elif not await self._await_successor():
                self.ending = f"the process in {self._written} {self._current.ending}"
                self.service.end(self._current.status)
                return

    async def _await_first(self) -> None:
        launcher, began = self._launcher, now()
        machine, mark = self._component.machine, self._component.run_mark
        while not (self.is_found or self._is_let_go):
            if launcher.status:
                self.ending = f"`run` {launcher.ending}"
            elif self._look():
                return
            elif launcher.exited and not machine.descendants.may_have(mark):
                self.ending = f"`run` left no process, and no daemon's pid in {self._written}"
                self.ending += f" ({self._problem})"
            if self.ending:
                self.service.end(launcher.status or None)  # never a clean exit
                return
            await delay(pause_after(now() - began, is_command=False), self._is_let_go)

    async def _await_successor(self) -> bool:
        """A process that failed has handed nothing over, so its crash is known at once."""
        machine, mark = self._component.machine, self._component.run_mark
        deadline = now() + (0 if self._current.status else _TIME_FOR_A_SUCCESSOR)
        while now() < deadline and machine.has_processes_of(mark):
            if await delay(_PAUSE_AFTER_A_CHANGE, self._is_let_go) or self._look():
                return True
        return False

    def _look(self) -> bool:
        """Whether the file names a new process of this service, which is then followed."""
        reading, component = read_pid_file(self._path), self._component
        self._problem = reading.problem
        if reading.problem or (self.is_found and reading.pid == self._current.pid):
            return False
        if reading == self._old:
            self._problem = "it is unchanged since before this start"
            return False
        since = None if self.is_found else self._launcher.started
        identity = component.machine.descendants.claim(reading.pid, component.run_mark, since)
        if identity is None:
            self._problem = "it names no live process that `run` started"
            return False
        if self.is_found:
            component.log.note(f"{self._written} now names the process {reading.pid}")
        self._take(identity)
        return True

    def _take(self, identity: Identity) -> None:
        self._current = self._launcher
        if identity != (self._launcher.pid, self._launcher.started):
            self._current = self._component.machine.children.follow(identity)
        self.service.pid, self.service.started = identity
        self._on_pid(self.service)
        self.is_found.set()
