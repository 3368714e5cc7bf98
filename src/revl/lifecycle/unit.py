"""A component of a live stack: its record, its environment, its marks and its log."""

import os
import time

from revl.control.messages import Event, Progress
from revl.control.timings import Span
from revl.errors import RevlError
from revl.host.accounts import find_account
from revl.host.capture import Capture, Sink
from revl.host.children import Child
from revl.host.logs import Log
from revl.host.processes import Process
from revl.host.spawning import Launch
from revl.host.waiting import Flag
from revl.journal.records import Entry, State
from revl.lifecycle.runtime import Runtime
from revl.manifest.expand import expand
from revl.manifest.model import Command, Component, Variables
from revl.manifest.scope import Scope


def marks_needed(component: Component) -> int:
    return 2 + 2 * len(component.steps)


class Unit:
    """Its marks are one for `run`, one for probes and `stop`, and two for each step."""

    def __init__(self, runtime: Runtime, entry: Entry, scope: Scope, inherited: Variables) -> None:
        self.runtime = runtime
        self.entry = entry
        self.component = entry.component
        self.name = entry.component.name
        self.log = Log(runtime.logs, self.name)
        first = runtime.finder.stack_marks.start + entry.number
        self.marks = range(first, first + marks_needed(entry.component))
        self.run_mark = first
        self.helper_mark = first + 1
        self.began: float | None = None  # when this supervisor started to bring it up
        self.spans: list[Span] = []
        self._scope = scope
        self._inherited = inherited

    def up_mark(self, position: int) -> int:
        return self.marks[2 + 2 * position]

    def down_mark(self, position: int) -> int:
        return self.marks[3 + 2 * position]

    def visible_outputs(self) -> Variables:
        return {**self._inherited, **self.entry.outputs} if self.entry.outputs else self._inherited

    def begin(self) -> None:
        """Enter the journal. That waits for its first command, so one that never ran is absent."""
        if self.began is None:
            self.began = time.monotonic()
            self.entry.state, self.entry.since = State.STARTING, time.time()
            self.runtime.journal.declare(self.entry)
            self.tell("starting")

    def set_state(self, state: State, note: str = "") -> None:
        self.entry.state, self.entry.note, self.entry.since = state, note, time.time()
        self.runtime.journal.update(self.entry)

    def tell(self, progress: Progress, detail: str = "", seconds: float = 0.0) -> None:
        self.runtime.tell(Event(self.name, progress, detail, seconds))

    def launch(self, **extra: str) -> Launch:
        """Raises RevlError if its user or a value cannot be resolved."""
        component, outputs = self.component, self.visible_outputs()
        settings, caller, _ = self.runtime.journal.records.contexts[self.entry.context]
        try:
            variables = self._scope.variables(component, outputs)
            account = find_account(expand(component.user, variables.get))
            if account:
                variables = self._scope.variables(component, outputs, account.variables)
            cwd = settings.folder
            if component.cwd:
                cwd = os.path.realpath(os.path.join(cwd, expand(component.cwd, variables.get)))
        except ValueError as error:
            raise RevlError(str(error)) from None
        variables = {**variables, "PWD": cwd, **extra}
        return Launch(variables, cwd, account, caller.umask, caller.open_files)

    def spawn(
        self, command: Command, launch: Launch, mark: int, *sinks: Sink
    ) -> tuple[Child, Capture]:
        try:
            reader, writer = os.pipe()
        except OSError as error:
            raise RevlError(f"no pipe can be made for its output: {error.strerror}") from None
        try:
            child = self.runtime.spawner.spawn(command, launch, mark, writer)
        except RevlError:
            os.close(reader)
            raise
        finally:
            os.close(writer)
        return child, Capture(reader, *sinks)

    async def stop(
        self, marks: int | range, hurry: Flag, group: int | None = None
    ) -> list[Process]:
        """End the processes with these marks, and return any that cannot be ended."""
        marks = range(marks, marks + 1) if isinstance(marks, int) else marks
        return await self.runtime.stopper.stop(marks, self.component.stop_timeout, hurry, group)
