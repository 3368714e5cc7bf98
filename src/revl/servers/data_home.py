"""The folder, outside the checkout, in which one stack keeps its servers' data and snapshots.

stack.json                  the manifest and the name of the stack
servers/NAME.KIND/          data/, password, and `folder`, a link to the data that it last used
running/NAME.KIND/          throwaway data, and all else that ends with a teardown
snapshots/SNAPSHOT/         snapshot.json, and NAME.KIND/ for each server
"""

import os
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, unquote

from revl.host.files.folder_swap import discard
from revl.host.files.small_files import write_whole
from revl.manifest.model import Component, Variables
from revl.servers.data_folder import holds_data, names_in_folder
from revl.state.locations.location import Location
from revl.state.locations.user_folders import data_root


def slot_of(component: Component) -> str:
    """A server that is renamed, or becomes another kind, has other data."""
    assert component.server
    name, kind = (quote(text, safe="") for text in (component.name, component.server.kind.name))
    return f"{name}.{kind.replace('.', '%2E')}"


def name_in(slot: str) -> str:
    return unquote(slot.rpartition(".")[0])


def kind_in(slot: str) -> str:
    return unquote(slot.rpartition(".")[2])


class DataHome(NamedTuple):
    folder: str
    location: Location

    @classmethod
    def of(cls, location: Location, environ: Variables) -> "DataHome":
        return cls(f"{data_root(location.state_root, environ)}/{location.id}", location)

    @property
    def snapshots(self) -> str:
        return f"{self.folder}/snapshots"

    def own_data(self, slot: str) -> str:
        return f"{self.folder}/servers/{slot}/data"

    def lasting_data(self, slot: str) -> str:
        return self.last_folder(slot) or self.own_data(slot)

    def running(self, slot: str) -> str:
        return f"{self.folder}/running/{slot}"

    def slots(self) -> list[str]:
        names = names_in_folder(f"{self.folder}/servers")
        return sorted(name for name in names if not name.endswith(".revl-old"))

    def create(self) -> None:
        """Raises OSError."""
        self.location._replace(state_root=os.path.dirname(self.folder)).make_folder()

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            for part in ("running", "servers", "snapshots"):
                with suppress(FileNotFoundError):
                    os.rmdir(f"{self.folder}/{part}")
            discard(self.folder)

    def last_folder(self, slot: str) -> str:
        """The lasting data that it last used. Empty if it had none, or throwaway data."""
        with suppress(OSError):
            return os.readlink(f"{self.folder}/servers/{slot}/folder")
        return ""

    def note_folder(self, slot: str, data: str) -> None:
        link = f"{self.folder}/servers/{slot}/folder"
        if data == self.last_folder(slot):
            return
        with suppress(FileNotFoundError):
            os.unlink(link)
        if data:
            os.makedirs(os.path.dirname(link), 0o700, exist_ok=True)
            os.symlink(data, link)

    def password(self, slot: str) -> str:
        with suppress(OSError), open(f"{self.folder}/servers/{slot}/password") as stream:
            return stream.read()
        return ""

    def keep_password(self, slot: str, password: str) -> None:
        if password != self.password(slot):
            os.makedirs(f"{self.folder}/servers/{slot}", 0o700, exist_ok=True)
            write_whole(f"{self.folder}/servers/{slot}/password", password.encode(), is_synced=True)

    def newly_left(self, declared: Collection[str]) -> dict[str, str]:
        """The data of each server that is no longer declared. Each is returned once."""
        found = {}
        for slot in self.slots():
            data, told = self.lasting_data(slot), f"{self.folder}/servers/{slot}/left"
            with suppress(OSError):
                if slot in declared:
                    os.unlink(told)
                elif holds_data(data):
                    open(told, "x").close()
                    found[name_in(slot)] = data
        return found
