"""Tells whether a folder that a live stack relies on has been deleted."""

import os

from revl.host.files.folders import was_replaced
from revl.state.journal.records import Records, State
from revl.state.locations.location import Location


def has_lost_its_folder(location: Location, records: Records) -> bool:
    """Whether the folder that the stack came up in was deleted, and made again."""
    is_up = any(record.state is not State.LEFT for record in records.components.values())
    return is_up and was_replaced(os.path.dirname(location.manifest), records.facts.folder_identity)


def named_data(records: Records) -> dict[str, str]:
    """The `data` folder of each built-in server that is using one."""
    return {
        name: record.instance.data
        for name, record in records.components.items()
        if record.instance and record.state in (State.UP, State.FAILED)
        if (server := record.declaration.server) and server.data == record.instance.data
    }


def lost_data(records: Records) -> dict[str, str]:
    """Those that were deleted, as by `git clean -fdx`, and are not just being replaced."""
    return {name: path for name, path in named_data(records).items() if _is_lost(path)}


def _is_lost(folder: str) -> bool:
    if os.path.lexists(folder):
        return False
    from revl.host.files.folder_swap import ready_copy_of  # too slow to load for every status

    return not os.path.lexists(ready_copy_of(folder))
