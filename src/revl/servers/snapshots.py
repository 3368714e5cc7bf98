"""The snapshots of one stack. Each appears and disappears by one rename."""

import json
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from revl.core.errors import RevlError, UsageError, did_you_mean
from revl.host.files.file_trees import remove_tree
from revl.host.files.folder_swap import commit, discard, draft_of, settle
from revl.host.files.git_branch import branch_at
from revl.host.files.small_files import write_whole
from revl.host.files.tree_copy import Progress, copy_tree, sync_path
from revl.manifest.model import Variables
from revl.servers.data_folder import About, read_note
from revl.servers.data_home import DataHome

_AUTOMATIC = "auto-"
_NOTE = "snapshot.json"
_MOST_AUTOMATIC = 10
_SECONDS_KEPT = 7 * 24 * 3600  # of one that holds data which was replaced
SAVED, BEFORE_SETUP, BEFORE_RESTORE, BEFORE_RESET = "saved", "setup", "restore", "reset"


class Snapshot(NamedTuple):
    name: str
    folder: str
    time: float
    cause: str
    branch: str
    servers: Mapping[str, About | None]  # by slot

    def has_inputs(self, slot: str, inputs: Variables) -> bool:
        """Whether `setup` last succeeded on that data with these."""
        about = self.servers.get(slot)
        return slot in self.servers and dict(about.inputs if about else {}) == dict(inputs)


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.+@-]{0,99}", name) or ".revl-" in name:
        raise UsageError(f"'{name}' cannot name a snapshot; use letters, digits, _, . and -")


def check_name_to_save(name: str) -> None:
    check_name(name)
    if name.startswith(_AUTOMATIC):
        raise UsageError(f"names that start with {_AUTOMATIC} are those of automatic snapshots")


class Snapshots:
    def __init__(self, home: DataHome) -> None:
        self._home = home

    def all(self) -> list[Snapshot]:
        """The newest first."""
        found = (self._read(name) for name in self._names() if ".revl-" not in name)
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

    def save(self, name: str, cause: str, data: Mapping[str, str], progress: Progress) -> None:
        """`data` has the folder of each slot, which nothing may be using. Raises OSError."""
        folder = f"{self._home.snapshots}/{name}"
        settle(folder)
        try:
            self._begin(draft_of(folder), cause)
            for slot, source in data.items():
                copy_tree(source, f"{draft_of(folder)}/{slot}", progress)
            sync_path(draft_of(folder))
            commit(folder)
        finally:
            settle(folder)

    def reserve(self, cause: str) -> str:
        """The folder of a new automatic one, into which data can then be moved."""
        self._begin(folder := f"{self._home.snapshots}/{self.next_name()}", cause)
        return folder

    def next_name(self) -> str:
        taken = (re.match(rf"{_AUTOMATIC}(\d+)", name) for name in self._names())
        return f"{_AUTOMATIC}{max((int(match[1]) for match in taken if match), default=0) + 1}"

    def delete(self, name: str) -> None:
        discard(self.named(name).folder)

    def settle(self) -> None:
        """After a kill. The data folders come first, as one may be on its way here."""
        for name in self._names():
            if ".revl-" in name:
                settle(f"{self._home.snapshots}/{name.partition('.revl-')[0]}")

    def prune(self) -> None:
        for snapshot in self.automatic()[_MOST_AUTOMATIC:]:
            if snapshot.cause == BEFORE_SETUP or snapshot.time < time.time() - _SECONDS_KEPT:
                discard(snapshot.folder)
        for name in self._names():
            if (reserved := self._read(name)) and not reserved.servers:
                remove_tree(reserved.folder)

    def _begin(self, folder: str, cause: str) -> None:
        self._home.create()
        os.makedirs(folder, 0o700)
        branch = branch_at(os.path.dirname(self._home.location.manifest))
        write_whole(
            f"{folder}/{_NOTE}", json.dumps([time.time(), cause, branch]).encode(), is_synced=True
        )

    def _names(self) -> list[str]:
        with suppress(FileNotFoundError):
            return os.listdir(self._home.snapshots)
        return []

    def _read(self, name: str) -> Snapshot | None:
        folder = f"{self._home.snapshots}/{name}"
        with suppress(OSError, ValueError, TypeError), open(f"{folder}/{_NOTE}") as stream:
            when, cause, branch = json.load(stream)
            slots = (x for x in sorted(os.listdir(folder)) if x != _NOTE and ".revl-" not in x)
            servers = {slot: read_note(f"{folder}/{slot}") for slot in slots}
            if (
                cause != SAVED
            ):  # it is taken after a switch, and holds the data of the branch before
                branch = next((x.branch for x in servers.values() if x and x.branch), branch)
            return Snapshot(name, folder, float(when), str(cause), str(branch), servers)
        return None
