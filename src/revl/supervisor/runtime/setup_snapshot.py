"""The way back from a migration: the snapshot that is taken before `setup` runs on old data."""

import os
from functools import partial

from revl.host.files.tree_copy import can_clone, size_of_tree
from revl.manifest.model import Variables
from revl.servers.data_folder import ABOUT, About
from revl.servers.data_home import DataHome, slot_of
from revl.servers.snapshots import BEFORE_SETUP, Snapshot, Snapshots
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.server_data import with_progress
from revl.supervisor.runtime.stack import LiveStack

_MOST_BYTES_COPIED_UNASKED = 10**9


class SetupSnapshot:
    def __init__(
        self, stack: LiveStack, change: Change, name: str, home: DataHome, data: str
    ) -> None:
        self._stack = stack
        self._change = change
        self._name = name
        self._home = home
        self._data = data
        self._slot = slot_of(stack.component(name).declaration)
        self._snapshots = Snapshots(home)
        self._taken = ""
        self._named = ""  # the one that fits the present inputs

    def name_the_way_back(self, data: About, inputs: Variables, branch: str) -> None:
        """Tells the user of the newest snapshot that these inputs made, if the data has left them.

        Without inputs, the git branch stands in for them.
        """
        if not inputs and not data.inputs:
            if data.branch != branch and (found := self._way_back(inputs, branch)):
                self._tell(f"was last set up on {branch} with other data", found)
        elif (data.is_half_migrated or data.inputs != inputs) and (found := self._way_back(inputs)):
            about = found.servers[self._slot]
            on = f" on {about.branch}" if about and about.branch else ""
            self._tell(f"last had these inputs{on}", found)

    def advice_after_failure(self, before: About, otherwise: str) -> str:
        """`before` describes the data as it was before this attempt."""
        if self._named:
            return f"{self._restore(self._named)} brings back the data that fits this checkout"
        if not self._taken:
            return otherwise
        text = f"{self._restore(self._taken)} brings back the data from before this attempt"
        if before.is_half_migrated and before.setup and (found := self._way_back(before.inputs)):
            text += f", and {self._restore(found.name)} that from before the first failure"
        return f"{text}. {otherwise}"

    def _way_back(self, inputs: Variables, branch: str | None = None) -> Snapshot | None:
        for snapshot in self._snapshots.automatic():
            is_on_branch = branch in (None, snapshot.branch or None)
            if snapshot.has_inputs(self._slot, inputs) and is_on_branch:
                self._change.spared_snapshots.add(snapshot.name)
                return snapshot
        return None

    def _tell(self, fact: str, snapshot: Snapshot) -> None:
        self._named = snapshot.name
        self._change.result.notes.append(
            f"{self._name} {fact}. {self._restore(snapshot.name)} brings that data back"
        )

    def _restore(self, name: str) -> str:
        return f"`{self._stack.real_location.command('snapshot', 'restore', name)}`"

    async def is_too_large(self) -> bool:
        size = await self._stack.machine.in_thread(partial(size_of_tree, self._data))
        if size <= _MOST_BYTES_COPIED_UNASKED:
            return False
        return not can_clone(f"{self._data}/{ABOUT}", self._home.folder)

    async def take(self) -> str:
        """Of a stopped server. Returns its name. Raises OSError or GaveUp.

        The servers of one boot share a snapshot, so that one command brings all of them back.
        """
        if not self._change.setup_snapshot:
            self._snapshots.settle()
            self._change.setup_snapshot = self._snapshots.reserve(BEFORE_SETUP)
        folder = self._change.setup_snapshot
        if not os.path.exists(f"{folder}/{self._slot}"):
            copy = partial(self._snapshots.add_copy, folder, self._slot, self._data)
            await with_progress(self._stack, self._change, f"saving the data of {self._name}", copy)
        name = self._taken = os.path.basename(folder)
        self._change.result.snapshot = self._change.result.snapshot or name
        return name
