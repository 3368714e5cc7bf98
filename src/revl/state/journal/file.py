"""The journal's SQLite file. Reading never changes it, and the first write migrates an old one."""

import os
import sqlite3
from contextlib import closing, suppress

from revl.core.errors import RevlError
from revl.host.files.folders import is_on_network
from revl.state.journal import format_1
from revl.state.journal.records import Records
from revl.state.journal.rows import FORMAT, TABLES, Edits, Rows, Statement

_APPLICATION = 0x7265766C  # "revl"
_DAMAGE = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
# On a full disk SQLite cannot even reopen its file. Deleting this much lets a teardown run.
_RESERVE_BYTES = 256 * 1024


class JournalError(RevlError):
    """The journal cannot be read or written just now, as on a full disk."""


class JournalFile:
    def __init__(self, path: str, may_use_reserve: bool = False) -> None:
        self.may_use_reserve = may_use_reserve
        self._path = path
        self._reserve = f"{path}.reserve"
        # A write-ahead log needs shared memory, which two machines do not have.
        self._is_shared = is_on_network(os.path.dirname(path))
        self._rows = Rows()
        self._format = 0  # of the file, where 0 means that nothing was ever recorded
        self._is_synced = False
        self._database: sqlite3.Connection | None = None

    def read(self, check_pages: bool = False) -> Records:
        try:
            return self._read_file(check_pages)
        except JournalError:
            if not self._release_reserve():
                raise
        return self._read_file(check_pages)

    def write(self, records: Records, edits: Edits, sync: bool) -> None:
        """All or nothing. Raises JournalError."""
        statements: list[Statement] = []
        if self._format != FORMAT:
            edits, sync = Edits.of_all(records), sync or bool(self._format)
            dropped = (f"DROP TABLE {table}" for table in format_1.TABLES if self._format == 1)
            # Format 2 has today's tables, but the steps of its servers have other positions.
            tables = ["DELETE FROM step"] if self._format == 2 else [*dropped, *TABLES]
            header = (f"PRAGMA application_id = {_APPLICATION}", f"PRAGMA user_version = {FORMAT}")
            statements = [(sql, ()) for sql in ("BEGIN", *tables, *header)]
        statements += self._rows.statements(records, edits)
        try:
            self._execute(statements, sync)
        except sqlite3.Error:
            self._release_reserve()
            self._checkpoint("RESTART")  # the log's own space can then be used again
            try:
                self._execute(statements, sync)
            except sqlite3.Error as error:
                raise self._unwritable(error) from None
        self._format = FORMAT
        self._rows.saved()

    def erase_unused(self, records: Records) -> None:
        """Environments hold secrets, so they go from the file and from its write-ahead log."""
        if self._rows.drop_unused(records):
            with suppress(JournalError):
                self.write(records, Edits(), sync=True)
                self._checkpoint("TRUNCATE")

    def start_again_if_deleted(self) -> bool:
        """Tell whether it was. The next write then has every record."""
        files = [self._path]
        if self._database and not self._is_shared:
            files.append(f"{self._path}-wal")
        if not self._format or all(map(os.path.exists, files)):
            return False
        self.close()
        for suffix in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                os.unlink(self._path + suffix)
        self._rows, self._format, self._is_synced, self._database = Rows(), 0, False, None
        return True

    def keep_reserve(self) -> None:
        self.may_use_reserve = False
        if not os.path.exists(self._reserve) or os.path.getsize(self._reserve) < _RESERVE_BYTES:
            try:
                with open(self._reserve, "wb") as stream:
                    stream.write(os.urandom(_RESERVE_BYTES))  # which no file system compresses
            except OSError as error:
                self.drop_reserve()
                raise self._unwritable(error.strerror) from None

    def drop_reserve(self) -> bool:
        try:
            os.unlink(self._reserve)
        except OSError:
            return False
        return True

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _read_file(self, check_pages: bool) -> Records:
        if not os.path.exists(self._path):
            return Records()
        mode = "rw" if self._is_shared else "ro"  # to roll back a write that was cut off
        escaped = "".join(f"%{byte:02X}" for byte in os.fsencode(self._path))
        uri = f"file:{escaped}?mode={mode}"
        try:
            with closing(sqlite3.connect(uri, uri=True, timeout=30)) as database:
                database.execute("BEGIN")  # one consistent view while a supervisor writes
                return self._read_database(database, check_pages)
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF in _DAMAGE:
                raise self._damaged(error) from None
            raise JournalError(f"the journal {self._path} cannot be read: {error}") from None
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise self._damaged(error) from None

    def _read_database(self, database: sqlite3.Connection, check_pages: bool) -> Records:
        [application] = database.execute("PRAGMA application_id").fetchone()
        [version] = database.execute("PRAGMA user_version").fetchone()
        [tables] = database.execute("SELECT count(*) FROM sqlite_master").fetchone()
        if not (application or version or tables):
            return Records()
        if version > FORMAT:
            raise RevlError(
                f"the journal {self._path} has format {version}, from a newer revl; this one reads "
                f"format {FORMAT}. It was left as it is: upgrade revl"
            )
        if application != _APPLICATION:
            raise ValueError("it is not a revl journal")
        if check_pages and database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise ValueError("it fails SQLite's check")
        self._format = version
        return format_1.read(database) if version == 1 else self._rows.read(database)

    def _execute(self, statements: list[Statement], sync: bool) -> None:
        database = self._database or self._open()
        if sync != self._is_synced:
            database.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._is_synced = sync
        with database:
            for sql, values in statements:
                database.execute(sql, values)

    def _open(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path, timeout=30)
        try:
            if not self._format:
                # A rollback journal left by a kill here would make the file unreadable.
                database.executescript("PRAGMA page_size = 1024; PRAGMA journal_mode = OFF")
            database.executescript(
                f"PRAGMA journal_mode = {'TRUNCATE' if self._is_shared else 'WAL'};"
                "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
                "PRAGMA fullfsync = ON"  # on macOS a plain sync leaves the data in the disk's cache
            )
        except sqlite3.Error:
            database.close()
            raise
        self._database = database
        return database

    def _checkpoint(self, mode: str) -> None:
        if self._database:
            with suppress(sqlite3.Error):
                self._database.execute(f"PRAGMA wal_checkpoint({mode})")

    def _release_reserve(self) -> bool:
        return self.may_use_reserve and self.drop_reserve()

    def _damaged(self, cause: Exception) -> RevlError:
        return RevlError(
            f"the journal {self._path} is damaged ({cause}), and was left as it is. Restore it "
            "from a backup, or stop the stack's processes and undo its steps by hand, then delete "
            "its folder"
        )

    def _unwritable(self, cause: object) -> JournalError:
        return JournalError(f"the journal {self._path} cannot be written: {cause}")
