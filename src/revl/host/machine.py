"""All that a supervisor asks of the machine's processes. Tests put a fake in its place."""

import asyncio
import errno
import os
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from revl.core.engine.flags import Flag
from revl.core.errors import RevlError
from revl.host.files.path_changes import PathChanges
from revl.host.files.pipes import PipePool, make_pipe
from revl.host.net.ports import Ports
from revl.host.output import secrets
from revl.host.output.capture import Capture, LateListeners, Sink
from revl.host.output.logs import Log
from revl.host.platform import system
from revl.host.process.children import Child, Children
from revl.host.process.descendants import Descendants
from revl.host.process.ledger import Ledger, ledger_path
from revl.host.process.marks import marks_for
from revl.host.process.spawner import Launch, Spawner
from revl.host.process.stopper import Stopper
from revl.host.processes import Identity, describe, host_identity, process_with, send
from revl.host.recovery.takeover import Takeover
from revl.host.terminal.service_input import INPUT_FILES, ServiceInput
from revl.manifest.model import Command

T = TypeVar("T")
_MOMENT = 0.005
_SCRATCH_FILES = ("output", "pipe.", "ledger.", *INPUT_FILES)


class _Job(NamedTuple):
    command: Command
    launch: Launch
    mark: int
    attempt: str


class Machine:
    def __init__(self, scratch: str, keeper: Identity) -> None:
        self.identity = host_identity()
        self.ports = Ports()
        self._scratch = scratch
        self.ledger = Ledger(ledger_path(scratch, keeper))
        self.children = Children(self.ledger)
        self._spawner = Spawner()
        self.descendants = Descendants(self.children, marks_for(0), keeper[0])
        self.stop = Stopper(self.children, self.descendants).stop
        self._takeover = Takeover(scratch, self.ledger.path, self.children.wake)
        self._pipes = PipePool(scratch)
        self._path_changes: PathChanges | None = None
        self._next_change = Flag()
        self._late_listeners = LateListeners()
        self._inherited_output: dict[str, Capture] = {}

    @property
    def marks(self) -> range:
        """Every mark that the stack's commands may carry."""
        return self.descendants.stack_marks

    def use_token(self, token: int) -> None:
        self.descendants.stack_marks = marks_for(token)

    @property
    def open_files(self) -> int:
        return self._spawner.open_files

    @property
    def next_exit(self) -> Flag:
        return self.children.next_exit

    def soon(self, callback: Callable[[], None]) -> None:
        """After a moment in which more of the same work can gather."""
        asyncio.get_running_loop().call_later(_MOMENT, callback)

    async def in_thread(self, work: Callable[[], T]) -> T:
        """For work on files that may take long. No thread stays afterwards."""
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[T] = loop.create_future()

        def do() -> None:
            try:
                loop.call_soon_threadsafe(outcome.set_result, work())
            except Exception as error:
                loop.call_soon_threadsafe(outcome.set_exception, error)

        threading.Thread(target=do).start()
        return await outcome

    def has_processes(self) -> bool:
        return self.children.reap() or self.descendants.has_inherited()

    def has_ended(self, child: Child) -> bool:
        """As of this instant, even if the event loop has not heard of it yet."""
        return self.children.has_ended(child) or self._takeover.has_ended(child)

    def has_processes_of(self, mark: int) -> bool:
        return any(not process.is_zombie for process in self.descendants.find((mark,)))

    def send(self, child: Child, number: int) -> None:
        """Signal this process alone, and never a later one with its pid."""
        if process := process_with((child.pid, child.started or 0)):
            send(process, number, signal.SIGCONT)

    def next_change(self, path: str) -> Flag | None:
        """Another file's change may set the flag too. None if the system cannot tell."""
        if self._path_changes is None:  # one for all files, as a user may have only a few watchers
            changes = self._path_changes = PathChanges()
            if changes.watcher is not None:
                asyncio.get_running_loop().add_reader(changes.watcher, self._on_change, changes)
        return self._next_change if self._path_changes.add(path) else None

    def hide(self, secret: str) -> None:
        """Mask it in all output from now on, and have the keeper do so too."""
        if secret and secrets.hide(secret):
            self.ledger.note("secret", secret)

    def new_attempt(self, mark: int) -> str:
        """Call this, record the result in the journal, and spawn, with no wait in between."""
        return self.ledger.new_attempt(mark)

    def spawn_step(
        self, command: Command, launch: Launch, mark: int, attempt: str, name: str, sink: Sink
    ) -> Child:
        """It outlives a killed supervisor, and its output then goes to the log of `name`."""
        try:
            pipe, output = self._pipes.take()
        except OSError:  # a teardown goes on even where the disk has no room for a named pipe
            return self.spawn_helper(command, launch, mark, sink, attempt=attempt)
        child = self._spawn(_Job(command, launch, mark, attempt), name, pipe, output, [sink])
        assert child.capture
        child.capture.on_end = lambda: self._pipes.give_back(pipe)
        self._late_listeners.add(child.capture)
        return child

    def spawn_service(
        self, command: Command, launch: Launch, mark: int, attempt: str, name: str, *sinks: Sink
    ) -> Child:
        pipe, files = self._service_pipe(mark), self._input_of(mark)
        job = _Job(command, launch, mark, attempt)
        _remove(files.pipe, files.socket)
        try:
            if launch.has_terminal:
                child = self._spawn_on_terminal(job, name, sinks)
            else:
                # File watchers quit at the end of their input. The service holds both ends of
                # this pipe, so it has none, even if a viewer leaves or revl dies.
                with open(make_pipe(files.pipe), "rb", buffering=0) as stdin:
                    output = make_pipe(f"{self._scratch}/{pipe}")
                    child = self._spawn(job, name, pipe, output, sinks, stdin.fileno())
        except OSError as error:
            raise _no_pipe(error) from None
        assert child.capture
        child.capture.listen()
        process = describe(child.pid)
        child.started = process.started if process else None
        return child

    def spawn_helper(
        self, command: Command, launch: Launch, mark: int, *sinks: Sink, attempt: str = ""
    ) -> Child:
        """For a probe or a `stop`, which nobody waits for once the supervisor is dead."""
        try:
            reader, writer = os.pipe()
        except OSError as error:
            raise _no_pipe(error) from None
        os.set_blocking(reader, False)
        child = self._start(_Job(command, launch, mark, attempt), reader, writer, sinks, None)
        assert child.capture
        child.capture.listen()
        return child

    def release_service(self, child: Child, mark: int) -> None:
        """Call this once the service's processes have ended."""
        if child.capture:
            child.capture.drain()
            child.capture.close()
        files = self._input_of(mark)
        _remove(f"{self._scratch}/{self._service_pipe(mark)}", files.pipe, files.socket)

    def has_terminal(self, mark: int) -> bool:
        """Whether this service was started with one, whatever an edit has said since."""
        return os.path.exists(self._input_of(mark).socket)

    def has_viewers(self, mark: int) -> bool:
        """Whether someone is attached to this service."""
        return self._input_of(mark).has_viewers

    async def inherit(
        self, services: Mapping[int, tuple[str, Identity | None]], log_of: Callable[[str], Log]
    ) -> None:
        """Take over from earlier supervisors, given the journal's name for each mark."""
        takeover = self._takeover
        pipes = {self._service_pipe(mark): name for mark, (name, _) in services.items()}
        await takeover.take_over(pipes)
        known = {identity: mark for mark, (_, identity) in services.items() if identity}
        is_all_kept = self.children.is_subreaper and takeover.is_all_kept
        takeover.vouch_for(self.children.sessions)
        self.descendants.inherit(takeover.commands() | known, takeover.keepers, is_all_kept)
        for process, _ in self.descendants.inherited():
            if not system.is_unpaused(process.pid):  # its supervisor may have died during a stop
                send(process, signal.SIGCONT)
        if not is_all_kept:  # the older ledgers are about to be dropped
            for process, mark in self.descendants.inherited():
                self.ledger.note("found", str(process.pid), f"{process.started}\t{mark}")
        for path, (fd, name) in takeover.pipes.items():
            self.ledger.note_pipe(path, name)
            capture = self._inherited_output[path] = Capture(fd, log_of(name).write)
            capture.drain()  # a pipe that has had no writer since it was opened is never reported
            capture.listen()

    def inherited_child(self, attempt: str, mark: int, identity: Identity | None) -> Child | None:
        """None if it is known never to have started."""
        child = self._takeover.child(attempt, identity)
        if child:
            child.capture = self._inherited_output.pop(self._service_pipe(mark), None)
        return child

    def drop_spent_ledgers(self) -> None:
        self._takeover.drop_spent_ledgers()

    async def clear_up(self) -> None:
        """Call this once no process of the stack is left."""
        await self._takeover.await_keepers()
        self.descendants.forget_inherited()

    def remove_scratch_files(self) -> None:
        """Call this as the supervisor exits, with no process left."""
        with suppress(OSError):
            for name in os.listdir(self._scratch):
                if name.startswith(_SCRATCH_FILES):
                    os.unlink(f"{self._scratch}/{name}")

    def _on_change(self, changes: PathChanges) -> None:
        changes.clear()
        self._next_change.set()
        self._next_change = Flag()

    def _service_pipe(self, mark: int) -> str:
        return f"output.{mark - self.marks.start}"

    def _input_of(self, mark: int) -> ServiceInput:
        return ServiceInput(self._scratch, mark - self.marks.start)

    def _spawn_on_terminal(self, job: _Job, name: str, sinks: Sequence[Sink]) -> Child:
        """The relay writes to the service's pipe, and has its mark, so a stop waits for both."""
        from revl.host.terminal.pseudo_terminal import open_terminal, relay_command

        master, slave = open_terminal()
        try:
            child = self._watch_spawn(job, slave, slave)
            pipe, socket = self._service_pipe(job.mark), self._input_of(job.mark).socket
            command, launch = relay_command(socket, child.pid, self.open_files)
            output = make_pipe(f"{self._scratch}/{pipe}")
            relay = _Job(command, launch, job.mark, self.new_attempt(job.mark))
            child.capture = self._spawn(relay, name, pipe, output, sinks, master).capture
        finally:
            os.close(master)
        return child

    def _spawn(
        self,
        job: _Job,
        name: str,
        pipe: str,
        output: int,
        sinks: Sequence[Sink],
        stdin: int | None = None,
    ) -> Child:
        try:
            reader = os.open(f"{self._scratch}/{pipe}", os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            os.close(output)
            raise _no_pipe(error) from None
        self.ledger.note_pipe(pipe, name)
        return self._start(job, reader, output, sinks, stdin)

    def _start(
        self, job: _Job, reader: int, writer: int, sinks: Sequence[Sink], stdin: int | None
    ) -> Child:
        """Raises RevlError if nothing was started."""
        try:
            child = self._watch_spawn(job, writer, stdin)
        except RevlError:
            os.close(reader)
            raise
        child.capture = Capture(reader, *sinks)
        return child

    def _watch_spawn(self, job: _Job, writer: int, stdin: int | None) -> Child:
        """Closes `writer`."""
        try:
            pid = self._spawner.spawn(job.command, job.launch, job.mark, writer, stdin)
        except RevlError:
            if job.attempt:
                self.ledger.note("unstarted", job.attempt)
            raise
        finally:
            os.close(writer)
        return self.children.watch(pid, job.mark, job.attempt)


def _remove(*paths: str) -> None:
    for path in paths:
        with suppress(OSError):
            os.unlink(path)


def _no_pipe(error: OSError) -> RevlError:
    hint = "; raise the hard limit, `ulimit -Hn`" if error.errno == errno.EMFILE else ""
    return RevlError(f"no pipe can be made for its output: {error.strerror}{hint}")
