"""Writes the journal. Only the supervisor that holds the stack's lock does."""

import json
import os
import sqlite3
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

from revl.journal.debts import Phase
from revl.journal.format import SCHEMA, JournalError, read_journal
from revl.journal.records import Context, Entry, Records
from revl.manifest.model import encode

# On a full disk SQLite cannot even reopen its file. Deleting this much lets a teardown run.
_RESERVE_BYTES = 256 * 1024


class Journal:
    """Changes apply to `records` at once, and reach the file in order with the next commit.

    What must be recorded before it happens calls `commit`. All else is committed by the end of
    this turn of the event loop, or waits in memory while the disk is full: stopping a process
    never depends on a write.
    """

    def __init__(self, path: str, soon: Callable[[Callable[[], Any]], Any], urgent: bool) -> None:
        self.may_use_reserve = urgent
        self._path = path
        self._reserve = f"{path}.reserve"
        self._soon = soon
        self._pending: dict[Hashable, tuple[str, tuple[Any, ...]]] = {}
        self._is_scheduled = False
        self._is_synced = False
        self._is_new = False
        self._database: sqlite3.Connection | None = None
        try:
            records = read_journal(path, check_pages=True)
        except JournalError:
            if not self._release_reserve():
                raise
            records = read_journal(path, check_pages=True)
        self._is_new = records is None
        self.records = records or Records()

    def set_facts(self, **facts: Any) -> None:
        for name, value in facts.items():
            if getattr(self.records.facts, name) != value:
                setattr(self.records.facts, name, value)
                self._queue(name, "REPLACE INTO fact VALUES (?, ?)", name, json.dumps(value))

    def add_context(self, context: Context) -> int:
        number = max(self.records.contexts, default=0) + 1
        self.records.contexts[number] = context
        settings, caller, fixed = context
        value = {"settings": encode(settings), "caller": caller._asdict(), "fixed": fixed}
        sql = "REPLACE INTO context VALUES (?, ?)"
        self._queue(("context", number), sql, number, json.dumps(value))
        return number

    def declare(self, entry: Entry) -> None:
        self.records.entries[entry.component.name] = entry
        self._pending.pop(("progress", entry.number), None)
        self._queue(
            ("component", entry.number),
            "REPLACE INTO component VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(entry.number, json.dumps(encode(entry.component)), entry.context, entry.is_emitted),
            *_progress(entry),
        )

    def update(self, entry: Entry) -> None:
        self._queue(
            ("progress", entry.number),
            "UPDATE component SET state = ?, is_kept = ?, completed = ?, since = ?, pid = ?, "
            "pid_started = ?, restarts = ?, note = ? WHERE number = ?",
            *_progress(entry),
            entry.number,
        )

    def set_phase(self, entry: Entry, position: int, phase: Phase | None) -> None:
        """Records the step's outputs with it. No phase means that it has not started."""
        key = (entry.number, position)
        if phase is None:
            entry.phases.pop(position, None)
            self._queue(key, "DELETE FROM step WHERE component = ? AND position = ?", *key)
            return
        entry.phases[position] = phase
        names = entry.component.steps[position].outputs
        outputs = {name: entry.outputs[name] for name in names if name in entry.outputs}
        text = json.dumps(outputs) if outputs else None
        self._queue(key, "REPLACE INTO step VALUES (?, ?, ?, ?)", *key, phase.value, text)

    def remove(self, entry: Entry) -> None:
        for position in list(entry.phases):
            self.set_phase(entry, position, None)
        del self.records.entries[entry.component.name]
        self._pending.pop(("progress", entry.number), None)
        sql = "DELETE FROM component WHERE number = ?"
        self._queue(("component", entry.number), sql, entry.number)

    def erase_unused_contexts(self) -> None:
        """Environments hold secrets, so they go from the file and from its write-ahead log."""
        used = {entry.context for entry in self.records.entries.values()}
        if used:
            used.add(self.records.facts.context)
        unused = self.records.contexts.keys() - used
        for number in unused:
            del self.records.contexts[number]
            self._queue(("context", number), "DELETE FROM context WHERE id = ?", number)
        if unused and self.try_commit(sync=True):
            self._checkpoint("TRUNCATE")

    def keep_reserve(self) -> None:
        """Raises JournalError where there is no room for the teardown of what will start."""
        if not os.path.exists(self._reserve) or os.path.getsize(self._reserve) < _RESERVE_BYTES:
            try:
                with open(self._reserve, "wb") as stream:
                    stream.write(os.urandom(_RESERVE_BYTES))  # which no file system compresses
            except OSError as error:
                with suppress(OSError):
                    os.unlink(self._reserve)
                raise self._unwritable(error.strerror) from None

    def drop_reserve(self) -> bool:
        try:
            os.unlink(self._reserve)
        except OSError:
            return False
        return True

    def commit(self, sync: bool = False) -> None:
        """With `sync`, the records also survive a loss of power. Raises JournalError."""
        if not self._pending:
            return
        try:
            self._write(sync)
        except sqlite3.Error:
            self._release_reserve()
            self._checkpoint("RESTART")  # the log's own space can then be used again
            try:
                self._write(sync)
            except sqlite3.Error as error:
                raise self._unwritable(error) from None
        self._pending.clear()

    def try_commit(self, sync: bool = False) -> bool:
        try:
            self.commit(sync)
        except JournalError:
            return False
        return True

    def close(self) -> None:
        self.try_commit(sync=True)
        if self._database:
            self._database.close()

    def _queue(self, key: Hashable, sql: str, *values: Any) -> None:
        self._pending[key] = sql, values
        if not self._is_scheduled:
            self._is_scheduled = True
            self._soon(self._commit_late)

    def _commit_late(self) -> None:
        self._is_scheduled = False
        self.try_commit()

    def _write(self, sync: bool) -> None:
        database = self._database or self._open()
        if sync != self._is_synced:
            database.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._is_synced = sync
        with database:
            for sql, values in self._pending.values():
                database.execute(sql, values)

    def _open(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path, timeout=30)
        try:
            if self._is_new:
                # A rollback journal left by a kill here would make the file unreadable.
                database.executescript("PRAGMA page_size = 1024; PRAGMA journal_mode = OFF")
            database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON"
            )
            if self._is_new:
                database.executescript(SCHEMA)
        except sqlite3.Error:
            database.close()
            raise
        self._is_new = False
        self._database = database
        return database

    def _checkpoint(self, mode: str) -> None:
        if self._database:
            with suppress(sqlite3.Error):
                self._database.execute(f"PRAGMA wal_checkpoint({mode})")

    def _release_reserve(self) -> bool:
        return self.may_use_reserve and self.drop_reserve()

    def _unwritable(self, cause: object) -> JournalError:
        return JournalError(f"the journal {self._path} cannot be written: {cause}")


def _progress(entry: Entry) -> tuple[Any, ...]:
    return (
        *(entry.state.value, entry.is_kept, entry.completed, entry.since),
        *(
            entry.pid,
            entry.pid_started,
            entry.restarts,
            entry.note.encode(errors="replace").decode(),
        ),
    )
