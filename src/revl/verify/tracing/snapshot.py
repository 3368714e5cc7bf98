"""What a file holds, in a form that two runs can compare and a finding can quote."""

import hashlib
import os
import re
import shutil
import sqlite3
import stat
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from revl.verify.tracing.stable_names import StableNames

SQLITE_SIDE_FILES = ("-journal", "-wal", "-shm")
_SQLITE_HEADER = b"SQLite format 3\0"
_MOST_KEPT = 64 * 1024


class Contents(NamedTuple):
    kind: str  # with the permissions, for a file
    digest: str = ""
    text: str | None = None
    row_counts: str = ""


def is_database(path: str) -> bool:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as stream:
                return stream.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    return False


def contents_of(path: str, stable_names: StableNames, start: int = 0) -> Contents | None:
    """None if it is not there. `start` skips what earlier runs appended."""
    try:
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            return _of_bytes("a link", os.fsencode(os.readlink(path)), stable_names)
        if not stat.S_ISREG(mode):
            return Contents("a folder" if stat.S_ISDIR(mode) else "a socket or a pipe")
        if is_database(path):
            return _of_database(path, stable_names)
        kind = f"a file of mode {stat.S_IMODE(mode):o}"
        with open(path, "rb") as stream:
            stream.seek(start)
            head = stream.read(_MOST_KEPT + 1)
            if len(head) <= _MOST_KEPT:
                return _of_bytes(kind, head, stable_names)
            stream.seek(start)
            return Contents(kind, hashlib.file_digest(stream, "sha256").hexdigest())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, sqlite3.Error):
        return Contents("unreadable")


def _of_bytes(kind: str, data: bytes, stable_names: StableNames) -> Contents:
    data = stable_names.without_values(data)
    text = data.decode(errors="replace") if len(data) <= _MOST_KEPT else None
    return Contents(kind, hashlib.sha256(data).hexdigest(), text)


def _of_database(path: str, stable_names: StableNames) -> Contents:
    """Compares a database by its rows, as its bytes depend on their order. It reads a copy."""
    with tempfile.TemporaryDirectory(prefix="revl-verify.") as folder:
        shutil.copyfile(path, f"{folder}/copy")
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{path}-wal", f"{folder}/copy-wal")
        with closing(sqlite3.connect(f"{folder}/copy")) as database:
            rows = sorted(database.iterdump())
    tables = Counter(found[1] for row in rows if (found := re.match('INSERT INTO "(.*?)" ', row)))
    counts = ", ".join(f"{count} in {table}" for table, count in tables.items()) or "none"
    return _of_bytes("a database", "\n".join(rows).encode(), stable_names)._replace(
        row_counts=counts
    )


def walk(folders: Iterable[str]) -> Iterator[str]:
    for top in folders:
        yield top
        for folder, subfolders, files in os.walk(top):
            yield from (os.path.join(folder, name) for name in (*subfolders, *files))


def changed_since(time: float, folders: Iterable[str]) -> Iterator[str]:
    for path in walk(folders):
        with suppress(OSError):
            if os.lstat(path).st_ctime >= time:
                yield path


def contrast(one: Contents | None, other: Contents | None) -> tuple[str, str]:
    """Describes each of two contents briefly, by what sets it apart from the other."""
    if one is None or other is None or one.kind != other.kind:
        return one.kind if one else "absent", other.kind if other else "absent"
    if one.text is None or other.text is None:
        return f"sha256 {one.digest[:12]}", f"sha256 {other.digest[:12]}"
    if one.row_counts and other.row_counts:
        ours, theirs = Counter(one.text.split("\n")), Counter(other.text.split("\n"))
        return _with_row(ours - theirs), _with_row(theirs - ours)
    same = sum(takewhile(bool, map(eq, one.text, other.text)))
    start = max(same - 30, 0) if max(len(one.text), len(other.text)) > 60 else 0
    return _excerpt(one.text, start), _excerpt(other.text, start)


def _with_row(rows: Counter[str]) -> str:
    return f"a database with {next(iter(rows))[:200]}" if rows else "a database without that row"


def _excerpt(text: str, start: int) -> str:
    before = "..." if start else ""
    after = "..." if len(text) > start + 60 else ""
    return f"{before}{text[start : start + 60]!r}{after}"
