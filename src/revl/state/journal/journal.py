"""The one way to change a stack's records. Only the supervisor that holds its lock saves them."""

import time
from collections.abc import Callable, Mapping
from typing import Any, cast

from revl.state.journal.file import JournalError, JournalFile
from revl.state.journal.records import ComponentRecord, Records, StepRecord
from revl.state.journal.rows import Edits


class Journal:
    """Changes apply to `records` at once, and reach the file together with the next commit.

    What must be recorded before it happens calls `commit`. All else is committed a moment
    later, or waits in memory while the disk is full: stopping a process never depends on a
    write. Without a file nothing is saved, which suits a dry run.
    """

    def __init__(
        self,
        records: Records,
        file: JournalFile | None = None,
        soon: Callable[[Callable[[], None]], object] | None = None,
    ) -> None:
        self.records = records
        self.on_commit: Callable[[], None] = lambda: None
        self._file = file
        self._soon = soon
        self._edits = Edits()
        self._is_scheduled = False
        everything = records.components.values()
        serials = [one.serial for one in everything]
        serials += [step.serial for one in everything for step in one.steps.values()]
        self._last_serial = max(serials, default=-2)
        self._last_completed = max((one.completed or 0 for one in everything), default=0)

    def new_serials(self, count: int) -> range:
        """For components or steps, which each have two marks."""
        self._last_serial += 2 * count
        return range(self._last_serial - 2 * count + 2, self._last_serial + 2, 2)

    def next_completion(self) -> int:
        self._last_completed += 1
        return self._last_completed

    def set_facts(self, **facts: Any) -> None:
        known = self.records.facts
        if changed := {name: new for name, new in facts.items() if getattr(known, name) != new}:
            self.records.facts = known._replace(**changed)
            self._edited().facts.update(changed)

    def declare(self, record: ComponentRecord, steps: Mapping[int, StepRecord]) -> None:
        """Add a component, or give it a new declaration and the steps that go with that."""
        name, edits = record.name, self._edited()
        old = self.records.components.get(name)
        edits.steps.update((record.serial, n) for n in (*(old.steps if old else ()), *steps))
        self.records.components[name] = record._replace(steps=dict(steps))
        self.records.forget_offers(name)
        edits.names[record.serial] = name
        edits.declarations.add(record.serial)

    def update(self, name: str, **changes: Any) -> None:
        record = self.records.components[name] = self.records.components[name]._replace(**changes)
        self._edited().names[record.serial] = name

    def update_service(self, name: str, **changes: Any) -> None:
        if changes.get("attempt"):
            changes["began"] = time.time()
        self.update(name, service=self.records.components[name].service._replace(**changes))

    def set_step(self, name: str, position: int, step: StepRecord | None) -> None:
        """None means that it has not started."""
        record, edits = self.records.components[name], self._edited()
        steps = cast(dict[int, StepRecord], record.steps)  # a copy each time would be quadratic
        if step:
            steps[position] = step
        else:
            steps.pop(position, None)
        if record.declaration.steps[position].outputs:
            self.records.forget_offers(name)
        edits.names[record.serial] = name
        edits.steps.add((record.serial, position))

    def update_step(self, name: str, position: int, **changes: Any) -> None:
        step = self.records.components[name].steps[position]
        self.set_step(name, position, step._replace(**changes))

    def remove(self, name: str) -> None:
        record, edits = self.records.components.pop(name), self._edited()
        self.records.forget_offers(name)
        edits.names[record.serial] = name
        edits.steps.update((record.serial, position) for position in record.steps)

    def commit(self, sync: bool = False) -> None:
        """With `sync`, the records also survive a loss of power. Raises JournalError."""
        if self._file and (self._edits.facts or self._edits.names):
            self._file.write(self.records, self._edits, sync)
            self._edits = Edits()
            self.on_commit()

    def try_commit(self, sync: bool = False) -> bool:
        try:
            self.commit(sync)
        except JournalError:
            return False
        return True

    def prepare_to_start(self) -> None:
        """Raises JournalError where there is no room to record the teardown of what will start."""
        if self._file:
            self._file.keep_reserve()

    def prepare_to_undo(self) -> None:
        if self._file:
            self._file.may_use_reserve = True

    def settle(self) -> None:
        """At the end of a change: sync, and erase what is no longer needed."""
        if not self.records.components:
            self.set_facts(context=None, sources={}, unmet=[])
        if self._file:
            if self.try_commit(sync=True):
                self._file.erase_unused(self.records)
            if not self.records.components:
                self._file.drop_reserve()

    def restore_file(self) -> None:
        """Write all the records again, if their file was deleted. Raises JournalError."""
        if self._file and self._file.start_again_if_deleted():
            self._file.write(self.records, Edits(), sync=True)
            self._edits = Edits()

    def close(self) -> None:
        self.try_commit(sync=True)
        if self._file:
            self._file.close()

    def _edited(self) -> Edits:
        if self._soon and not self._is_scheduled:
            self._is_scheduled = True
            self._soon(self._commit_late)
        return self._edits

    def _commit_late(self) -> None:
        self._is_scheduled = False
        self.try_commit()
