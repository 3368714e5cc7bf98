"""The way back from a migration: the snapshot that is taken before `setup` runs on old data."""

import os
from functools import partial

from revl.host.files.tree_copy import can_clone, size_of_tree
from revl.manifest.model import Variables
from revl.servers.data_folder import ABOUT
from revl.servers.data_home import DataHome, slot_of
from revl.servers.snapshots import BEFORE_SETUP, Snapshots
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

    def name_the_way_back(self, inputs: Variables) -> None:
        """Tells the user of the newest snapshot that these inputs made, if there is one."""
        for snapshot in self._snapshots.automatic():
            if snapshot.has_inputs(self._slot, inputs):
                about = snapshot.servers[self._slot]
                on = f" on {about.branch}" if about and about.branch else ""
                command = self._stack.real_location.command("snapshot", "restore", snapshot.name)
                self._change.result.notes.append(
                    f"{self._name} last had these inputs{on}. `{command}` brings that data back"
                )
                self._change.spared_snapshots.add(snapshot.name)
                return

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
        name = os.path.basename(folder)
        self._change.result.snapshot = self._change.result.snapshot or name
        return name
