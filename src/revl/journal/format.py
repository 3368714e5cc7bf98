"""The journal's tables, and reading them. Reading never changes the file."""

import json
import os
import sqlite3
from contextlib import closing
from urllib.parse import quote

from revl.errors import RevlError
from revl.journal.debts import Phase
from revl.journal.records import Caller, Context, Entry, Facts, Records, State
from revl.manifest.model import Settings, decode_component

VERSION = 1
_APPLICATION = 0x7265766C  # "revl"
SCHEMA = f"""
BEGIN;
CREATE TABLE fact (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE context (id INTEGER PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE component (
    number INTEGER PRIMARY KEY, declaration TEXT NOT NULL, context INTEGER NOT NULL,
    is_emitted INTEGER NOT NULL, state TEXT NOT NULL, is_kept INTEGER NOT NULL, completed INTEGER,
    since REAL NOT NULL, pid INTEGER, pid_started INTEGER, restarts INTEGER NOT NULL,
    note TEXT NOT NULL
);
CREATE TABLE step (
    component INTEGER, position INTEGER, phase TEXT NOT NULL, outputs TEXT,
    PRIMARY KEY (component, position)
) WITHOUT ROWID;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {VERSION};
COMMIT;
"""
_DAMAGE = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class JournalError(RevlError):
    """The journal cannot be read or written just now, as on a full disk."""


def read_journal(path: str, check_pages: bool = False) -> Records | None:
    """None means that nothing was ever recorded."""
    if not os.path.exists(path):
        return None
    uri = f"file:{quote(os.fsencode(path))}?mode=ro"
    try:
        with closing(sqlite3.connect(uri, uri=True, timeout=30)) as database:
            database.execute("BEGIN")  # one consistent view while a supervisor writes
            return _read(database, path, check_pages)
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF in _DAMAGE:
            raise _damaged(path, error) from None
        raise JournalError(f"the journal {path} cannot be read: {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise _damaged(path, error) from None


def _damaged(path: str, cause: Exception) -> RevlError:
    return RevlError(
        f"the journal {path} is damaged ({cause}), and was left as it is. Restore it from a "
        "backup, or stop the stack's processes and undo its steps by hand, then delete its folder"
    )


def _read(database: sqlite3.Connection, path: str, check_pages: bool) -> Records | None:
    [application], [version], [tables] = (
        database.execute(query).fetchone()
        for query in (
            "PRAGMA application_id",
            "PRAGMA user_version",
            "SELECT count(*) FROM sqlite_master",
        )
    )
    if not (application or version or tables):
        return None
    if version > VERSION:
        raise RevlError(
            f"the journal {path} has format {version}, from a newer revl; this one reads format "
            f"{VERSION}. It was left as it is: upgrade revl"
        )
    if application != _APPLICATION:
        raise ValueError("it is not a revl journal")
    if check_pages and database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise ValueError("it fails SQLite's check")
    facts = {name: json.loads(value) for name, value in database.execute("SELECT * FROM fact")}
    records = Records(Facts(**facts))
    for number, text in database.execute("SELECT * FROM context"):
        value = json.loads(text)
        settings, caller = Settings(**value["settings"]), Caller(**value["caller"])
        records.contexts[number] = Context(settings, caller, value["fixed"])
    entries = _read_entries(database)
    records.entries = {entry.component.name: entry for entry in entries}
    if any(entry.context not in records.contexts for entry in entries):
        raise ValueError("a component's environment is missing")
    return records


def _read_entries(database: sqlite3.Connection) -> list[Entry]:
    entries = {}
    for row in database.execute("SELECT * FROM component ORDER BY number"):
        number, declaration, context, is_emitted, state, is_kept, *progress = row
        component = decode_component(json.loads(declaration))
        entries[number] = Entry(
            number, component, context, bool(is_emitted), State(state), bool(is_kept), *progress
        )
    for number, position, phase, outputs in database.execute("SELECT * FROM step"):
        entry = entries[number]
        if position not in range(len(entry.component.steps)):
            raise ValueError("a step has no declaration")
        entry.phases[position] = Phase(phase)
        if outputs:
            entry.outputs.update(json.loads(outputs))
    return list(entries.values())
