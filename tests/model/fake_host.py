"""A machine without processes, on a virtual clock, and supervisors that can be killed on it.

The operations, the runtime and the journal's file are the real ones.
"""

import itertools

import anyio

from revl.core.engine.flags import Flag, first
from revl.core.errors import RevlError
from revl.host.output.logs import Log
from revl.host.process.children import Child
from revl.host.process.marks import marks_for
from revl.host.process.stopper import Stopped
from revl.state.journal.file import JournalFile
from revl.state.journal.journal import Journal
from revl.supervisor.operations.consent import perform_with_consent
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.stack import LiveStack


class Process:
    def __init__(self, pid, mark, command, launch, log):
        self.pid, self.mark, self.command, self.launch, self.log = pid, mark, command, launch, log
        self.status = None
        self.ended = Flag()
        self.child = None  # the view that the live supervisor has of it
        self.sinks = []

    def print(self, text):
        for sink in self.sinks or [self.log.write]:
            sink(text.encode() + b"\n")

    def exit(self, status):
        if not self.ended:
            self.status = status
            self.ended.set()
            if self.child:
                self.child.end(status)

    # What a supervisor asks of a process's output.
    def drain(self):
        pass

    def last_lines(self):
        return []


class Host:
    """Outlives its supervisors. `behave` is run as each process that is started."""

    def __init__(self, location, nursery, behave):
        self.location, self.nursery, self.behave = location, nursery, behave
        self.identity = "boot 1"
        self.attempts = {}
        self.numbers = itertools.count(1)
        self.supervisor = None
        self.tell = lambda event: None

    def alive(self):
        return [process for process in self.attempts.values() if not process.ended]

    def restart(self):
        self.kill_supervisor()
        for process in self.alive():
            process.exit(-9)
        self.attempts.clear()
        self.identity += "1"

    def kill_supervisor(self):
        if self.supervisor:
            self.supervisor.die()
        self.supervisor = None
        for process in self.attempts.values():
            process.child, process.sinks = None, []

    async def ask(self, request, leases=(), interrupt=None, after=0):
        """The result, or None after a kill. `interrupt` is "kill" or "cancel"."""
        self.supervisor = self.supervisor or await self.nursery.start(Supervisor(self).run)
        supervisor, change = self.supervisor, Change(request)
        supervisor.stack.leases, supervisor.stack.tell = list(leases), self.tell
        supervisor.stack.tasks.start_soon(supervisor.carry_out, change)
        if interrupt and not await first(change.is_over, timeout=after):
            if interrupt == "kill":
                self.kill_supervisor()
                return None
            change.cancel("a signal")
        with anyio.fail_after(3600):
            await first(change.is_over)
        if supervisor.stack.is_orphaned or not (supervisor.stack.has_processes or leases):
            supervisor.stack.journal.close()
            self.kill_supervisor()
        return change.result

    def records(self):
        if self.supervisor:
            self.supervisor.stack.journal.commit()
        return JournalFile(self.location.journal).read()


class Supervisor:
    def __init__(self, host):
        self._host = host

    async def run(self, task_status):
        self._file = UnsyncedFile(self._host.location.journal)
        async with anyio.create_task_group() as tasks:
            machine = FakeMachine(self._host, tasks)
            journal = Journal(self._file.read(), self._file, machine.soon)
            self.stack = LiveStack(self._host.location, journal, machine, tasks)
            task_status.started(self)
            await anyio.sleep_forever()

    async def carry_out(self, change):
        try:
            await perform_with_consent(self.stack, change)
        except RevlError as error:
            change.result.error = str(error)
        self.stack.settle()
        change.is_over.set()

    def die(self):
        self._file.close()
        self._file.is_dead = self.stack.machine.is_dead = True
        self.stack.tasks.cancel_scope.cancel()


class UnsyncedFile(JournalFile):
    is_dead = False

    def write(self, records, edits, sync):
        if not self.is_dead:
            super().write(records, edits, sync=False)

    def keep_reserve(self):
        pass

    def _open(self):
        database = super()._open()
        database.execute("PRAGMA synchronous = OFF")
        return database


class FakeMachine:
    open_files = 4096
    is_dead = False

    def __init__(self, host, tasks):
        self.identity, self.ports = host.identity, self
        self._host, self._tasks = host, tasks

    def use_token(self, token):
        self.marks = marks_for(token)

    def allocate(self, names, earlier, in_use, preferred=None, usual=None, spoken_for=None):
        return {name: earlier.get(name) or 20000 + next(self._host.numbers) for name in names}

    def soon(self, callback):
        async def call():
            callback()

        if not self.is_dead:
            self._tasks.start_soon(call)

    async def in_thread(self, work):
        await anyio.sleep(0)
        return work()

    def has_processes(self):
        return bool(self._host.alive())

    def has_processes_of(self, mark):
        return any(process.mark == mark for process in self._host.alive())

    def has_ended(self, child):
        return bool(child.exited)

    def new_attempt(self, mark):
        return str(next(self._host.numbers))

    def spawn_step(self, command, launch, mark, attempt, name, *sinks):
        if self.is_dead:
            raise RevlError("a killed supervisor starts nothing")
        log = Log(self._host.location.logs, name)
        process = self._host.attempts[attempt] = Process(int(attempt), mark, command, launch, log)
        process.sinks = list(sinks)
        self._host.nursery.start_soon(self._host.behave, process)
        return self._child(process, attempt)

    spawn_service = spawn_step

    def has_viewers(self, mark):
        return False

    has_terminal = has_viewers

    def release_service(self, child, mark):
        pass

    async def stop(self, marks, patience, hurry, group=None, group_signal=15, has_terminal=False):
        if found := [process for process in self._host.alive() if process.mark in marks]:
            await anyio.sleep(0.05)
            for process in found:
                process.exit(-group_signal)
        return Stopped([])

    async def inherit(self, services, log_of):
        await anyio.sleep(0.01)

    def inherited_child(self, attempt, mark, identity):
        process = self._host.attempts.get(attempt)
        if process:
            process.sinks = [process.log.write]
            return self._child(process, attempt)
        child = Child(0, attempt)
        child.end(None)
        return child

    def drop_spent_ledgers(self):
        pass

    async def clear_up(self):
        pass

    def _child(self, process, attempt):
        child = process.child = Child(process.pid, attempt)
        child.capture = process
        if process.ended:
            child.end(process.status)
        return child
