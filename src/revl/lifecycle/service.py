"""Starts and stops a component's `run` command."""

import errno
import os
import signal
from contextlib import suppress

from revl.engine import GaveUp
from revl.errors import RevlError
from revl.host.capture import Capture, capture_fifo, open_fifo
from revl.host.children import Child
from revl.host.processes import Process, describe, is_alive
from revl.host.waiting import Flag, first, now
from revl.journal.records import State
from revl.lifecycle.change import Failed
from revl.lifecycle.readiness import Readiness
from revl.lifecycle.unit import Unit

# A service without a probe is ready once started. One that cannot start dies within about this.
TIME_TO_DIE = 0.1


class Service:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.child: Child | None = None  # None also for one that a killed supervisor started
        self.spawned = 0.0
        self._is_ready = False
        self._capture: Capture | None = None
        self._readiness: Readiness | None = None
        self._fifo = f"{unit.runtime.scratch}/output.{unit.entry.number}"

    @property
    def is_running(self) -> bool:
        return self._is_ready and self._leader_lives()

    @property
    def ending(self) -> str:
        assert self.child
        is_early = not self._is_ready or now() - self.spawned < 1
        when = "" if self._is_ready else " before it was ready"
        hint = "; it must stay in the foreground, and a command that ends is an `up`"
        return f"`run` {self.child.ending}{when}{hint * (is_early and not self.child.status)}"

    async def prove_alive(self) -> None:
        """Raises Failed if it has no probe, and dies at once."""
        if self.child and not self.unit.component.ready:
            wait = self.spawned + TIME_TO_DIE - now()
            if self.child.exited or (wait > 0 and await first(self.child.exited, timeout=wait)):
                raise Failed(self.unit.name, self.ending, self.last_lines())

    def last_lines(self) -> list[str]:
        return self._capture.last_lines() if self._capture else []

    def inherit(self) -> None:
        """Take over from a killed supervisor. The service blocks until its pipe is drained."""
        self._is_ready = self.unit.entry.state is State.UP
        with suppress(OSError):
            self._capture = capture_fifo(self._fifo, self.unit.log.write)

    async def start(self, give_up: Flag) -> None:
        """Returns once it is ready. Raises Failed or GaveUp, and then it may still be running."""
        unit, probe = self.unit, self.unit.component.ready
        try:
            readiness = self._readiness = Readiness(unit, probe) if probe else None
            if readiness:
                readiness.check.ignore_old_file()
                await readiness.check.refuse_taken_address()
            if give_up:
                raise GaveUp
            child = self._spawn()
        except RevlError as error:
            raise Failed(unit.name, f"`run` did not start: {error}") from None
        except OSError as error:
            hint = "; raise the hard limit, `ulimit -Hn`" * (error.errno == errno.EMFILE)
            raise Failed(unit.name, f"`run` did not start: {error.strerror}{hint}") from None
        if readiness:
            if unit.entry.state is State.STARTING:
                unit.tell("starting", f"waiting for {readiness.check}")
            is_ready = await readiness.wait(child.exited, give_up)
            if child.exited:
                raise Failed(unit.name, self.ending, self.last_lines())
            if give_up and not is_ready:
                raise GaveUp
            if not is_ready:
                log = [*self.last_lines(), *readiness.check.last_output[-3:]]
                raise Failed(unit.name, readiness.timed_out(), log)
        self._is_ready = True

    def _spawn(self) -> Child:
        unit, entry, readiness = self.unit, self.unit.entry, self._readiness
        assert unit.component.run
        launch = unit.launch(**(readiness.variables if readiness else {}))
        unit.runtime.journal.commit()  # so that no kill falls between its start and its record
        # File watchers quit at the end of their input. This pipe has none, even if revl dies.
        stdin = open_fifo(self._fifo)
        try:
            output = open_fifo(self._fifo)
            try:
                sinks = readiness.sinks if readiness else ()
                self._capture = capture_fifo(self._fifo, unit.log.write, *sinks)
                spawn = unit.runtime.spawner.spawn
                child = self.child = spawn(unit.component.run, launch, unit.run_mark, output, stdin)
            finally:
                os.close(output)
        finally:
            os.close(stdin)
        self.spawned = now()
        process = describe(child.pid)
        entry.pid, entry.pid_started = child.pid, process.started if process else None
        unit.runtime.journal.update(entry)
        return child

    async def stop(self, hurry: Flag) -> list[Process]:
        """End all of its processes, and return any that cannot be ended."""
        unit, component, entry = self.unit, self.unit.component, self.unit.entry
        self._is_ready = False
        deadline = now() + component.stop_timeout
        stop_signal = signal.Signals[f"SIG{component.stop_signal}"]
        if component.stop and self._leader_lives() and await self._ask_to_stop(deadline, hurry):
            while self._leader_lives() and now() < deadline and not hurry:
                await first(unit.runtime.children.next_exit, hurry, timeout=0.02)
        marks = range(unit.run_mark, unit.helper_mark + 1)
        survivors = await unit.runtime.stopper.stop(
            marks, deadline - now(), hurry, entry.pid, stop_signal
        )
        if now() > deadline > now() - 1 and component.stop_timeout:
            unit.log.note(f"killed, as it did not stop within {component.stop_timeout:g}s")
        self._release()
        if entry.pid and not survivors:
            entry.pid = entry.pid_started = None
            unit.runtime.journal.update(entry)
        return survivors

    async def _ask_to_stop(self, deadline: float, hurry: Flag) -> bool:
        unit = self.unit
        assert unit.component.stop
        try:
            child, capture = unit.spawn(
                unit.component.stop, unit.launch(), unit.helper_mark, unit.log.write
            )
        except RevlError as error:
            unit.log.note(f"`stop` did not start, so a signal is sent: {error}")
            return False
        await first(child.exited, hurry, timeout=deadline - now())
        capture.drain()
        if child.status:
            unit.log.note(f"`stop` {child.ending}, so a signal is sent")
        return child.status == 0

    def _leader_lives(self) -> bool:
        if self.child:
            self.unit.runtime.children.reap()
            return not self.child.exited
        entry = self.unit.entry
        return entry.pid is not None and is_alive((entry.pid, entry.pid_started or 0))

    def _release(self) -> None:
        if self._capture:
            self._capture.drain()
            self._capture.close()
            self.unit.log.end_line()
        if self._readiness:
            self._readiness.close()
        with suppress(OSError):
            os.unlink(self._fifo)
