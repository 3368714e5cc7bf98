"""Tells whether a folder that a live stack relies on has been deleted."""

import os

from revl.host.files.folders import was_replaced
from revl.state.journal.records import Phase, Records, State
from revl.state.locations.location import Location


def has_lost_its_folder(location: Location, records: Records) -> bool:
    """Whether the folder that the stack came up in was deleted, and made again."""
    is_up = any(record.state is not State.LEFT for record in records.components.values())
    return is_up and was_replaced(os.path.dirname(location.manifest), records.facts.folder_identity)


def data_markers(records: Records) -> dict[str, str]:
    """For each built-in server that has set up its `data` folder, a path that shows it is there."""
    markers = {}
    for name, record in records.components.items():
        server, steps = record.declaration.server, record.declaration.steps
        if server and server.data and record.state is not State.LEFT:
            from revl.manifest.kinds.server_kinds import SERVERS

            done = (n for n, step in record.steps.items() if step.phase is Phase.UP_DONE)
            if any(steps[position].role == "place" for position in done):
                markers[name] = os.path.normpath(f"{server.data}/{SERVERS[server.kind].marker}")
    return markers


def lost_data(records: Records) -> dict[str, str]:
    """The `data` folder of each built-in server that has lost it, as to `git clean -fdx`."""
    lost = {}
    for name, marker in data_markers(records).items():
        try:
            os.stat(marker)
        except (FileNotFoundError, NotADirectoryError):
            server = records.components[name].declaration.server
            lost[name] = server.data if server else marker
        except OSError:  # it may be there, for the server's own user
            continue
    return lost
