"""A stack as its supervisor holds it: the journal, and a unit for each recorded component."""

import asyncio
import os
import shutil
from itertools import count

from revl.host.marks import marks_for, new_token
from revl.host.processes import host_identity
from revl.journal.records import ACTIVATED, Caller, Context, Entry
from revl.lifecycle.change import Change
from revl.lifecycle.ordering import in_completion_order
from revl.lifecycle.runtime import Runtime
from revl.lifecycle.unit import Unit, marks_needed
from revl.lifecycle.watcher import Watcher
from revl.manifest.model import NO_VARIABLES, Component, Settings, Variables
from revl.manifest.scope import Scope

# Sockets, the journal, claims on ports, and a spawn in progress.
_OTHER_OPEN_FILES = 192


class Stack:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.journal = runtime.journal
        self.records = runtime.journal.records
        self.host = host_identity()
        self.is_orphaned = self.records.is_orphaned(self.host)
        self.units: dict[str, Unit] = {}
        self.watchers: dict[str, Watcher] = {}
        entries = in_completion_order(self.records.entries.values())
        self.completions = count(max((e.completed or 0 for e in entries), default=0) + 1)
        self._next_number = max((e.number + marks_needed(e.component) for e in entries), default=0)
        self._scopes: dict[int, Scope] = {}
        for entry in entries:
            self._add(entry)

    def new_unit(self, component: Component, context: int) -> Unit:
        """It takes over the steps of a unit of the same name that a teardown left."""
        entry = Entry(self._next_number, component, context)
        self._next_number += marks_needed(component)
        if left := self.units.get(component.name):
            phases = {
                n: phase for n, phase in left.entry.phases.items() if n < len(component.steps)
            }
            self.remove(left)
            entry.state, entry.note = left.entry.state, left.entry.note
            kept = set(component.outputs)
            entry.outputs = {k: v for k, v in left.entry.outputs.items() if k in kept}
            self.journal.declare(entry)
            for position, phase in phases.items():
                self.journal.set_phase(entry, position, phase)
        return self._add(entry)

    def remove(self, unit: Unit) -> None:
        del self.units[unit.name]
        self.watchers.pop(unit.name, None)
        if unit.name in self.records.entries:
            self.journal.remove(unit.entry)

    def _add(self, entry: Entry) -> Unit:
        if entry.context not in self._scopes:
            settings, caller, fixed = self.records.contexts[entry.context]
            self._scopes[entry.context] = Scope(settings, caller.variables, fixed)
        scope = self._scopes[entry.context]
        unit = Unit(self.runtime, entry, scope, self._outputs_beneath(entry.component))
        self.units[unit.name] = unit
        if unit.component.run:
            self.watchers[unit.name] = Watcher(unit)
        return unit

    def _outputs_beneath(self, component: Component) -> Variables:
        merged = NO_VARIABLES
        for need in component.needs:
            outputs = self.units[need].visible_outputs() if need in self.units else None
            if outputs and outputs is not merged:
                merged = {**merged, **outputs} if merged else outputs
        return merged

    def allocate_ports(self, settings: Settings) -> dict[str, str]:
        """The variables that are fixed for the whole stack."""
        earlier = self.records.facts.ports
        in_use = any(entry.state in ACTIVATED for entry in self.records.entries.values())
        ports = self.runtime.ports.allocate(settings.ports, earlier, in_use)
        self.journal.set_facts(ports=earlier | ports if in_use else ports)
        return {name: str(port) for name, port in ports.items()} | {
            "REVL_STACK": self.runtime.location.id
        }

    def add_context(self, settings: Settings, caller: Caller, fixed: Variables) -> int:
        number = self.journal.add_context(Context(settings, caller, fixed))
        self._scopes.pop(number, None)
        return number

    def begin(self, change: Change) -> None:
        """From here on, a supervisor that dies leaves the stack orphaned."""
        self.journal.set_facts(is_changing=True, is_supervised=True)
        services = change.request.manifest.components.values() if change.request.manifest else ()
        held = 2 * (len(self.watchers) + sum(1 for component in services if component.run))
        room = max(self.runtime.spawner.open_files - _OTHER_OPEN_FILES - held, 8)
        change.slots = asyncio.Semaphore(min(change.request.jobs or room, room))

    def prepare_to_start(self, is_from_nothing: bool = False) -> None:
        """Raises JournalError if there is no room to record a teardown."""
        self.journal.may_use_reserve = False
        self.journal.keep_reserve()
        if is_from_nothing:
            self._start_afresh()
        # What an earlier change left unfinished must be undone after all that starts now.
        unfinished = (entry for entry in self.records.entries.values() if entry.completed is None)
        for entry in in_completion_order(unfinished):
            entry.completed = next(self.completions)
            self.journal.update(entry)

    def _start_afresh(self) -> None:
        token = self.records.facts.token if self.runtime.children.reap() else new_token()
        self.journal.set_facts(token=token, salt=os.urandom(16).hex(), host=self.host, emits=0)
        self.runtime.finder.stack_marks = marks_for(token)
        shutil.rmtree(self.runtime.logs, ignore_errors=True)
        os.makedirs(self.runtime.logs, exist_ok=True)

    @property
    def has_processes(self) -> bool:
        """Or will have, once a service's delay is over."""
        is_watching = any(watcher.is_watching for watcher in self.watchers.values())
        return self.runtime.children.reap() or is_watching

    def settle(self, is_leased: bool) -> None:
        """Record that a change is over, and whether the stack still depends on this process."""
        is_supervised = self.is_orphaned or self.has_processes or (is_leased and bool(self.units))
        self.journal.set_facts(is_changing=False, is_supervised=is_supervised)
        self.journal.erase_unused_contexts()
        for number in self._scopes.keys() - self.records.contexts.keys():
            del self._scopes[number]
        self.journal.try_commit(sync=True)
        if not self.units:
            self.journal.drop_reserve()
