"""`revl snapshot`, `revl reset` and `teardown --delete-data`."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from revl.cli.sessions.questions import can_ask, is_agreed
from revl.cli.sessions.requests import carry_out
from revl.cli.views.notices import teller
from revl.cli.views.text import print_json, safe, say, size, table
from revl.client import data
from revl.client.status import read_status
from revl.client.target import Target
from revl.core.errors import RevlError, check_names
from revl.host.files.tree_copy import size_of_tree
from revl.manifest.model import Component
from revl.protocol import Delete, Request, Reset, Restore, Save
from revl.servers.data_folder import holds_data
from revl.servers.data_home import DataHome, name_in
from revl.servers.instances import lasting_folder
from revl.servers.snapshots import Snapshots, check_name_to_save


def confirm(warning: str, yes: bool) -> None:
    """REVL_YES does not answer this. Raises RevlError."""
    if yes:
        return
    if not can_ask():
        raise RevlError(f"{warning}\nNothing was changed. To go on, pass --yes")
    if not is_agreed(f"{safe(warning)}\nGo on?"):
        raise RevlError("nothing was changed")


def _taken_at(when: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(when))


def _slots_of(home: DataHome, names: Sequence[str]) -> list[str]:
    return [slot for slot in home.slots() if not names or name_in(slot) in names]


class DataCommand(NamedTuple):
    target: Target
    quiet: bool
    as_json: bool

    def save(self, name: str, only: Sequence[str], yes: bool) -> int:
        check_name_to_save(name)
        if not yes and any(one.name == name for one in Snapshots(data.home_of(self.target)).all()):
            raise RevlError(f"a snapshot is named '{name}' already; --yes replaces it")
        return self._send(Save(self.target.manifest(), self.target.caller(), only, name, yes))

    def restore(self, name: str | None, only: Sequence[str], folder: str | None) -> int:
        manifest, other = self.target.manifest(), data.other_stack(self.target, folder)
        check_names(only, manifest.components)
        slots, caller = data.slots_in(manifest, only), self.target.caller()
        if name is None and folder:
            with self._present_data(other, slots) as source:
                return self._send(Restore(manifest, caller, only, source.folders, source.title))
        if name is None:
            snapshot = data.snapshot_for_today(self.target, manifest, slots)
        else:
            snapshot = Snapshots(data.home_of(other)).named(name)
        others = data.slots_in(manifest, ()).keys() - slots.keys()  # which were not renamed
        source = data.source_in(snapshot, slots, bool(only), others)
        if name is None:
            why = f"taken {_taken_at(snapshot.time)}, before a {snapshot.cause}"
            source = source._replace(title=f"{source.title} ({why})")
        return self._send(Restore(manifest, caller, only, source.folders, source.title))

    def reset(self, names: Sequence[str], yes: bool) -> int:
        manifest, home = self.target.manifest(), data.home_of(self.target)
        check_names(names, manifest.components)
        live = read_status(self.target.location).records.components
        losing = [
            one.name
            for one in data.slots_in(manifest, names).values()
            if one.name in live or holds_data(lasting_folder(one, home))
        ]
        if losing:
            confirm(" ".join(data.replacement_warning(losing)), yes)
        return self._send(Reset(manifest, self.target.caller(), names))

    def delete(self, name: str) -> int:
        Snapshots(data.home_of(self.target)).named(name)
        return self._send(Delete(self.target.caller(), snapshot=name))

    def show_list(self, folder: str | None) -> int:
        found = Snapshots(data.home_of(data.other_stack(self.target, folder))).all()
        documents = [data.snapshot_document(snapshot) for snapshot in found]
        rows = [("NAME", "TAKEN", "SIZE", "SERVERS", "BRANCH", "BEFORE")]
        for one in documents:
            servers = (
                f"{name} ({x['kind']} {x['version']})".replace(" )", ")")
                for name, x in one["servers"].items()
            )
            figures = (_taken_at(one["time"]), size(one["size"]), ", ".join(servers))
            rows.append((one["name"], *figures, one["branch"] or "-", one["before"] or "-"))
        if self.as_json:
            print_json({"snapshots": documents})
        else:
            print(safe("\n".join(table(rows, widest=60))) if found else "There are no snapshots.")
        return 0

    def doomed_data(self, names: Sequence[str]) -> list[str]:
        """A line for each thing that `--delete-data` would delete."""
        home = data.home_of(self.target)
        slots = _slots_of(home, names)
        folders = {f"the data of {name_in(slot)}": home.own_data(slot) for slot in slots}
        if not names:
            folders |= {f"the snapshot '{one.name}'": one.folder for one in Snapshots(home).all()}
        folders = {what: path for what, path in folders.items() if holds_data(path)}
        for name, record in read_status(self.target.location).records.components.items():
            old = record.instance
            # The teardown moves this into revl's own place. Until then it may be only in memory.
            is_moved = old and old.is_of_format_2 and old.data.startswith(f"{old.dir}/")
            if old and is_moved and old.is_lasting and (name in names or not names):
                folders[f"the data of {name}"] = old.data
        return [f"{what} ({size(size_of_tree(path))})" for what, path in folders.items()]

    def delete_data(self, names: Sequence[str]) -> int:
        home, doomed = data.home_of(self.target), self.doomed_data(names)
        slots = _slots_of(home, names)
        named = [path for x in slots if (path := home.last_folder(x)) not in ("", home.own_data(x))]
        request = Delete(self.target.caller(), names)
        code = carry_out(self.target, request, is_quiet=True) if os.path.isdir(home.folder) else 0
        if not code and not self.quiet:
            say(safe(f"Deleted {', '.join(doomed)}." if doomed else "There was no data to delete."))
        for path in filter(holds_data, named):
            say(safe(f"note: revl never deletes a folder that `data` names, so {path} stays"))
        return code

    def _send(self, request: Request) -> int:
        if isinstance(request, Restore | Reset):
            pinned = self.target.pin(request.manifest, teller(self.quiet))
            request = request._replace(manifest=pinned)
        return carry_out(self.target, request, self.quiet, self.as_json)

    @contextmanager
    def _present_data(self, other: Target, slots: Mapping[str, Component]) -> Iterator[data.Source]:
        """That stack's own supervisor copies it first, as only that can stop its servers."""
        title, home = f"the data of {other.location.manifest}", data.home_of(other)
        if other.location.id == self.target.location.id:
            raise RevlError("--from names this very stack; name a snapshot, or another checkout")
        if not os.path.exists(other.location.source):
            if read_status(other.location).state != "down":
                raise RevlError(f"that stack is still up; run `{other.command('teardown')}` first")
            if not (folders := data.present_data(home, slots)):
                raise RevlError(
                    f"the stack of {other.location.manifest} has no data of these servers"
                )
            yield data.Source(title, folders)
            return
        manifest, name = other.manifest(), f"copy-for-{self.target.location.id}"
        names = [one.name for slot, one in data.slots_in(manifest, ()).items() if slot in slots]
        if not names:
            wanted = ", ".join(one.name for one in slots.values()) or "this stack runs none"
            raise RevlError(
                f"{other.location.manifest} has no server in common with this stack ({wanted})"
            )
        try:
            if carry_out(other, Save(manifest, other.caller(), names, name, True), is_quiet=True):
                raise RevlError(f"{title} could not be copied, so nothing was restored")
            yield data.source_in(Snapshots(home).named(name), slots)._replace(title=title)
        finally:
            if any(one.name == name for one in Snapshots(home).all()):
                carry_out(other, Delete(other.caller(), snapshot=name), is_quiet=True)
