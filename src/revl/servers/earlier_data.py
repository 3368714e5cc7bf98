"""Where the rows may be that a user expects in a server which has just got new data."""

import os
from contextlib import suppress

from revl.manifest.model import Component
from revl.servers.data_folder import holds_data
from revl.servers.data_home import DataHome, slot_of
from revl.servers.snapshots import Snapshots
from revl.state.locations.stack_search import recorded_stacks


def notes_on_earlier_data(component: Component, home: DataHome) -> list[str]:
    assert component.server
    slot, location = slot_of(component), home.location
    start = f"{component.name} starts with new data"
    own = [one for one in Snapshots(home).all() if slot in one.servers]
    if own and component.server.data:  # its folder may have gone with a `git clean`
        command = location.command("snapshot", "restore", own[0].name, "--only", component.name)
        return [f"{start}. `{command}` brings back its newest snapshot"]
    if not own and (manifest := _newest_without_manifest(slot, home)):
        command = location.command("snapshot", "restore", "--from", manifest)
        folder = os.path.dirname(manifest)
        return [f"{start}. If this checkout was {folder}, `{command}` brings its data back"]
    return []


def _newest_without_manifest(slot: str, home: DataHome) -> str:
    found = []
    for stack in recorded_stacks(os.path.dirname(home.folder)):
        source = stack._replace(state_root=home.location.state_root).source
        if not stack.name and not os.path.exists(source):
            data = DataHome(stack.folder, stack).lasting_data(slot)
            with suppress(OSError):
                if holds_data(data):
                    found.append((os.stat(data).st_mtime, stack.manifest))
    return max(found)[1] if found else ""
