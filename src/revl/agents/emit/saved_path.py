"""The state of a file, link or folder before a call changed it, and how to put that back."""

import hashlib
import logging
import os
import shutil
import stat
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import PurePath
from typing import NamedTuple

_PREFIX = "revl-undo-"
_CHUNK = 1 << 18

_Mark = tuple[int, object]  # an entry's mode, and what tells its contents apart


class _State(NamedTuple):
    status: os.stat_result
    target: str = ""  # of a link
    copy: str = ""  # of a file
    pin: str = ""  # another name for a file that has hard links
    children: dict[str, "_State"] = {}  # noqa: RUF012


class _Parent(NamedTuple):
    path: str
    mode: int | None  # None if it was missing
    makers: tuple["Maker", ...]  # the calls that had found it missing


class Maker:
    """A call that found a parent folder missing, and so may have made it."""

    is_undone = False


# Shared by the calls of one emit. Overlapping calls can make a parent in any order, so the one
# that found it missing may be undone while another still has a file in it.
Makers = dict[str, list[Maker]]


class Saving:
    """What the saved paths of one emit share."""

    def __init__(self) -> None:
        self.makers: Makers = {}
        self.is_undo_due = False


class _Copies:
    """A private temporary folder, made when it is first needed."""

    def __init__(self) -> None:
        self._folder = ""
        self._numbers = count()
        self._owner = os.getpid()

    def name_for_copy(self, path: str) -> str:
        """It repeats the file's path, so that a person can find it."""
        name = self._made() + "/files" + path
        os.makedirs(os.path.dirname(name), exist_ok=True)
        return name

    def name_for_pin(self) -> str:
        return os.path.join(self._made(), str(next(self._numbers)))

    def discard(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def abandon(self, path: str, saving: Saving) -> None:
        """Nothing can restore the path any more. If that was due, these may be its only copies."""
        if os.getpid() != self._owner:  # a forked child runs finalizers too
            return
        if not saving.is_undo_due:
            self.discard()
            return
        kept = f"; the earlier contents are kept in {self._folder}/files" if self._folder else ""
        logging.getLogger("revl").error("the undo did not restore %s%s", path, kept)

    def _made(self) -> str:
        self._folder = self._folder or tempfile.mkdtemp(prefix=_PREFIX)
        return self._folder


class SavedPath:
    """Its copies last until it is restored, or is dropped while no undo is due."""

    def __init__(self, path: str, follow_symlinks: bool, saving: Saving) -> None:
        self._maker = Maker()
        self._copies = _Copies()
        self._states: dict[str, _State | None] = {}
        self._parents: dict[str, _Parent] = {}
        self._left: dict[str, _Mark] | None = None  # by path, when the call ended
        try:
            self._save_all(path, follow_symlinks, saving.makers)
        except BaseException:
            self._copies.discard()
            raise
        self._on_drop = weakref.finalize(self, self._copies.abandon, path, saving)

    def _save_all(self, path: str, follow_symlinks: bool, makers: Makers) -> None:
        while (name := self._locate(path, makers)) not in self._states:
            state = self._states[name] = self._save(name)
            if not (follow_symlinks and state and state.target):
                break
            path = os.path.join(os.path.dirname(name), state.target)

    def note_as_left(self) -> None:
        self._left = self._marks()

    def check_unchanged(self) -> None:
        """Raises OSError if a restore would destroy a change that was made after the call."""
        if self._left is None:
            return
        for path in self._states:
            _check_folder_of(path)
        now, earlier = self._marks(), dict(_flattened(self._states))
        for path in sorted(now.keys() | self._left.keys()):
            mark = now.get(path)
            if mark != self._left.get(path) and mark != _saved_mark(earlier.get(path)):
                raise OSError(
                    f"{path} has changed since the call, and the undo would destroy that change; "
                    "take it back, or use report.undo(force=True)"
                )

    def _marks(self) -> dict[str, _Mark]:
        return {name: mark for path in self._states for name, mark in _marks_beneath(path)}

    def restore(self) -> None:
        """Safe to repeat, also after a failure half way."""
        for path, state in reversed(self._states.items()):
            _check_folder_of(path)
            if state and not os.path.isdir(os.path.dirname(path)):
                self._make_parents_of(path)
            _restore(path, state)
        self._states.clear()
        self._on_drop.detach()
        self._copies.discard()
        self._maker.is_undone = True
        for parent in sorted(self._parents.values(), reverse=True):
            if any(maker.is_undone for maker in parent.makers):
                with suppress(OSError):  # already gone, or it holds another call's file
                    os.rmdir(parent.path)

    def _locate(self, path: str, makers: Makers) -> str:
        """The path with its folders resolved. Notes each folder on the way to it."""
        folder, *parts = PurePath(path).parts
        name = parts.pop() if parts and parts[-1] != os.pardir else ""
        for part in parts:
            folder = os.path.realpath(os.path.join(folder, part))
            status = _status(folder)
            if status is None:
                makers.setdefault(folder, []).append(self._maker)
            mode = stat.S_IMODE(status.st_mode) if status else None
            self._parents[folder] = _Parent(folder, mode, tuple(makers.get(folder, ())))
        return os.path.join(folder, name) if name else folder

    def _make_parents_of(self, path: str) -> None:
        for folder in map(str, reversed(PurePath(path).parents)):
            if not os.path.isdir(folder):
                os.mkdir(folder)
                if (parent := self._parents.get(folder)) and parent.mode is not None:
                    os.chmod(folder, parent.mode)

    def _save(self, path: str) -> _State | None:
        status = _status(path)
        if status is None:
            return None
        if stat.S_ISLNK(status.st_mode):
            return _State(status, target=os.readlink(path))
        if stat.S_ISDIR(status.st_mode):
            found = ((name, self._save(os.path.join(path, name))) for name in _names(path))
            return _State(status, children={name: state for name, state in found if state})
        if not stat.S_ISREG(status.st_mode):
            return _State(status)
        copy, pin = shutil.copy2(path, self._copies.name_for_copy(path)), ""
        if status.st_nlink > 1:
            with suppress(OSError):  # such as across file systems; the contents are still saved
                os.link(path, name := self._copies.name_for_pin())
                pin = name
        return _State(status, copy=copy, pin=pin)


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _names(folder: str) -> list[str]:
    """Without the saved copies, as the temporary folder can be inside what is saved."""
    names = os.listdir(folder)
    if os.path.samefile(folder, tempfile.gettempdir()):
        return [name for name in names if not name.startswith(_PREFIX)]
    return names


def _check_folder_of(path: str) -> None:
    folder = os.path.dirname(path)
    if os.path.realpath(folder) != folder:
        raise OSError(f"cannot restore {path}: one of its folders is now a link")


def _marks_beneath(path: str) -> Iterator[tuple[str, _Mark]]:
    with suppress(OSError):  # it is absent, or a folder that we may not list
        status = os.lstat(path)
        yield path, _mark(path, status)
        if stat.S_ISDIR(status.st_mode):
            for name in _names(path):
                yield from _marks_beneath(os.path.join(path, name))


def _mark(path: str, status: os.stat_result) -> _Mark:
    """By contents, as an edit may keep the size and time, and a later call's undo may not."""
    if stat.S_ISLNK(status.st_mode):
        return status.st_mode, os.readlink(path)
    if not stat.S_ISREG(status.st_mode):
        return status.st_mode, None
    try:
        with open(path, "rb") as file:
            return status.st_mode, hashlib.file_digest(file, "sha256").digest()
    except OSError:
        return status.st_mode, (status.st_size, status.st_mtime_ns)


def _saved_mark(state: _State | None) -> _Mark | None:
    if state is None:
        return None
    return (state.status.st_mode, state.target) if state.target else _mark(state.copy, state.status)


def _flattened(
    states: Mapping[str, _State | None], folder: str = ""
) -> Iterator[tuple[str, _State]]:
    for name, state in states.items():
        if state:
            yield (path := os.path.join(folder, name)), state
            yield from _flattened(state.children, path)


def _restore(path: str, state: _State | None) -> None:
    now = _status(path)
    if now and not (state and _can_stay(path, now, state)):
        _remove(path)
        now = None
    if state is None:
        return
    if now is None:
        _create(path, state)
    if stat.S_ISDIR(state.status.st_mode):
        _restore_children(path, state)
    elif state.copy and not _has_contents(path, state.copy):
        # In place, so that the file's other hard links get the old contents too.
        _permit(path, os.W_OK)
        shutil.copyfile(state.copy, path)
        with suppress(PermissionError):
            shutil.copystat(state.copy, path)  # for extended attributes
    _restore_status(path, state.status)


def _can_stay(path: str, now: os.stat_result, state: _State) -> bool:
    if stat.S_IFMT(now.st_mode) != stat.S_IFMT(state.status.st_mode):
        return False
    if state.target:
        return os.readlink(path) == state.target
    # Another file in its place may have other names, which must keep their contents.
    return not state.copy or os.path.samestat(now, state.status)


def _create(path: str, state: _State) -> None:
    if state.target:
        os.symlink(state.target, path)
    elif state.pin:
        os.link(state.pin, path)
    elif state.copy:
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))  # private until its mode is set
    elif stat.S_ISDIR(state.status.st_mode):
        os.mkdir(path, 0o700)
    elif stat.S_ISFIFO(state.status.st_mode):
        os.mkfifo(path, 0o600)
    else:
        os.mknod(path, state.status.st_mode, state.status.st_rdev)


def _restore_children(folder: str, state: _State) -> None:
    with suppress(PermissionError):  # another user's folder may need no change
        _permit(folder, os.R_OK | os.W_OK | os.X_OK)
    for name in set(_names(folder)) - state.children.keys():
        _remove(os.path.join(folder, name))
    for name, child in state.children.items():
        _restore(os.path.join(folder, name), child)


def _restore_status(path: str, saved: os.stat_result) -> None:
    now = os.lstat(path)
    # Only root may give a file away, and only its owner may set its times.
    if (now.st_uid, now.st_gid) != (saved.st_uid, saved.st_gid):
        with suppress(PermissionError):
            os.lchown(path, saved.st_uid, saved.st_gid)
        now = os.lstat(path)
    if now.st_mode != saved.st_mode and not stat.S_ISLNK(saved.st_mode):
        os.chmod(path, stat.S_IMODE(saved.st_mode))
    if now.st_mtime_ns != saved.st_mtime_ns:
        with suppress(PermissionError):
            os.utime(path, ns=(saved.st_atime_ns, saved.st_mtime_ns), follow_symlinks=False)


def _has_contents(path: str, copy: str) -> bool:
    if os.path.getsize(path) != os.path.getsize(copy):
        return False
    _permit(path, os.R_OK)
    # Not filecmp, whose cache trusts sizes and times.
    with open(path, "rb") as ours, open(copy, "rb") as theirs:
        while chunk := ours.read(_CHUNK):
            if chunk != theirs.read(_CHUNK):
                return False
    return True


def _permit(path: str, access: int) -> None:
    if not os.access(path, access):
        os.chmod(path, stat.S_IMODE(os.lstat(path).st_mode) | access << 6)


def _remove(path: str) -> None:
    """Unlike shutil.rmtree, this also takes a folder that is read-only."""
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.unlink(path)
        return
    _permit(path, os.R_OK | os.W_OK | os.X_OK)
    for name in os.listdir(path):
        _remove(os.path.join(path, name))
    os.rmdir(path)
