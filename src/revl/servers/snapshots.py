"""The snapshots of one stack. Each appears and disappears by one rename."""

import json
import os
import re
import time
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from revl.core.errors import RevlError, UsageError, did_you_mean
from revl.host.files.file_trees import remove_tree
from revl.host.files.folder_swap import commit, discard, draft_of, once_settled, settle
from revl.host.files.git_branch import branch_at
from revl.host.files.small_files import write_whole
from revl.host.files.tree_copy import Progress, copy_tree, sync_path
from revl.manifest.model import Variables
from revl.servers.data_folder import About, names_in_folder, read_note
from revl.servers.data_home import DataHome

_AUTOMATIC = "auto-"
_NOTE = "snapshot.json"
_MOST_AUTOMATIC = 10
_SECONDS_KEPT = 7 * 24 * 3600  # of one that holds data which was replaced, or a branch's last
SAVED, BEFORE_SETUP, BEFORE_RESTORE, BEFORE_RESET = "saved", "setup", "restore", "reset"
BEFORE_MOVE = "move"


class Snapshot(NamedTuple):
    name: str
    folder: str
    time: float
    cause: str
    branch: str
    servers: Mapping[str, About | None]  # by slot
    is_rejected: bool  # a restore replaced it with data of the same inputs

    def has_inputs(self, slot: str, inputs: Variables) -> bool:
        """Whether that data is the one to go back to with these: `setup` last ran with them."""
        about = self.servers.get(slot)
        if slot not in self.servers or self.is_rejected or (about and about.is_half_migrated):
            return False
        return inputs_in(about) == dict(inputs)


def inputs_in(about: About | None) -> dict[str, str]:
    return dict(about.inputs) if about else {}


def check_name_to_save(name: str) -> None:
    if not re.fullmatch(r"\w[\w.+@-]{0,99}", name) or ".revl-" in name:
        raise UsageError(f"'{name}' cannot name a snapshot; use letters, digits, _, . and -")
    if name.startswith(_AUTOMATIC):
        raise UsageError(f"names that start with {_AUTOMATIC} are those of automatic snapshots")


class Snapshots:
    def __init__(self, home: DataHome) -> None:
        self._home = home

    def all(self) -> list[Snapshot]:
        """The newest first."""
        found = map(self._read, self._names())
        return sorted((one for one in found if one and one.servers), key=lambda one: -one.time)

    def automatic(self) -> list[Snapshot]:
        return [snapshot for snapshot in self.all() if snapshot.cause != SAVED]

    def named(self, name: str) -> Snapshot:
        """Raises RevlError."""
        known = {snapshot.name: snapshot for snapshot in self.all()}
        if name not in known:
            hint = did_you_mean(name, known) or "; `revl snapshot list` shows those that there are"
            raise RevlError(f"no snapshot is named '{name}'{hint}")
        return known[name]

    def save(self, name: str, data: Mapping[str, str], progress: Progress) -> None:
        """`data` has the folder of each slot, which nothing may be using. Raises OSError."""
        folder = f"{self._home.snapshots}/{name}"
        settle(folder)
        try:
            self._begin(draft_of(folder), SAVED)
            for slot, source in data.items():
                copy_tree(source, f"{draft_of(folder)}/{slot}", progress)
            sync_path(draft_of(folder))
            commit(folder)
        finally:
            settle(folder)

    def reserve(self, cause: str, is_rejected: bool = False) -> str:
        """The folder of a new automatic one, which is listed once it has some server's data."""
        self._home.create()
        os.makedirs(self._home.snapshots, 0o700, exist_ok=True)
        taken = (re.match(rf"{_AUTOMATIC}(\d+)", name) for name in self._names())
        number = max((int(match[1]) for match in taken if match), default=0)
        while True:
            number += 1
            with suppress(FileExistsError):  # servers start at the same time
                folder = f"{self._home.snapshots}/{_AUTOMATIC}{number}"
                self._begin(folder, cause, is_rejected)
                sync_path(self._home.snapshots)
                return folder

    def add_copy(self, folder: str, slot: str, data: str, progress: Progress) -> None:
        """To a reserved one. Nothing may be using `data`. Raises OSError."""
        try:
            copy_tree(data, draft_of(f"{folder}/{slot}"), progress)
            os.rename(draft_of(f"{folder}/{slot}"), f"{folder}/{slot}")
            sync_path(folder)
        finally:
            remove_tree(draft_of(f"{folder}/{slot}"))

    def drop_if_unused(self, folder: str) -> None:
        """Only for whoever reserved it: after a kill, data may still be on its way there."""
        with suppress(FileNotFoundError):
            if os.listdir(folder) == [_NOTE]:
                discard(folder)

    def delete(self, name: str) -> None:
        self.settle()
        discard(self.named(name).folder)

    def settle(self) -> None:
        """After a kill, and while nothing is being copied."""
        for name in self._names():
            settle(folder := f"{self._home.snapshots}/{name}")
            with suppress(FileNotFoundError, NotADirectoryError):
                for inner in os.listdir(folder):
                    if inner.endswith(draft_of("")):
                        remove_tree(f"{folder}/{inner}")

    def prune(self, spared: Collection[str] = ()) -> None:
        """Those of data whose `setup` stood failed count apart, so retries push out no other.

        Each branch's newest is the way back to it, so it stays as long as replaced data does.
        """
        seen, branches = Counter[tuple[str, bool]](), set[tuple[str, str]]()
        for snapshot in self.automatic():
            rows = [(k, bool(v and v.has_setup_failed)) for k, v in snapshot.servers.items()]
            seen.update(rows)
            on_branch = {(slot, snapshot.branch) for slot in snapshot.servers}
            is_way_back = not on_branch <= branches
            branches |= on_branch
            if any(seen[row] <= _MOST_AUTOMATIC for row in rows):
                continue
            is_routine = snapshot.cause == BEFORE_SETUP and not is_way_back
            is_due = is_routine or snapshot.time < time.time() - _SECONDS_KEPT
            if is_due and snapshot.name not in spared:
                discard(snapshot.folder)

    def _begin(self, folder: str, cause: str, is_rejected: bool = False) -> None:
        self._home.create()
        os.makedirs(folder, 0o700)
        branch = branch_at(os.path.dirname(self._home.location.manifest))
        note = json.dumps([time.time(), cause, branch, is_rejected])
        write_whole(f"{folder}/{_NOTE}", note.encode(), is_synced=True)
        sync_path(folder)

    def _names(self) -> set[str]:
        """Also of those that are being made or removed."""
        return {name.partition(".revl-")[0] for name in names_in_folder(self._home.snapshots)}

    def _read(self, name: str) -> Snapshot | None:
        folder = once_settled(f"{self._home.snapshots}/{name}")
        with suppress(OSError, ValueError, TypeError), open(f"{folder}/{_NOTE}") as stream:
            when, cause, branch, *marks = json.load(stream)
            slots = (x for x in sorted(os.listdir(folder)) if x != _NOTE and ".revl-" not in x)
            servers = {slot: read_note(f"{folder}/{slot}") for slot in slots}
            # An automatic one is taken after a switch, and holds the data of the branch before.
            if cause != SAVED:
                branch = next((x.branch for x in servers.values() if x and x.branch), branch)
            return Snapshot(name, folder, float(when), str(cause), str(branch), servers, any(marks))
        return None
