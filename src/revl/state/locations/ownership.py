"""Which supervisor, and which machine, has a stack. This holds even if its folder is deleted."""

import json
import os
from contextlib import suppress

from revl.core.errors import RevlError
from revl.host.files.lock import lock_holder
from revl.host.files.small_files import write_json
from revl.host.platform import files, system
from revl.host.processes import wait_until
from revl.host.recovery.supervisor_locator import (
    ask_to_repair,
    locate_supervisor,
    supervisors_under,
)
from revl.state.locations.location import Location


class OnAnotherMachine(RevlError):
    pass


def supervisor_of(location: Location) -> int | None:
    """Its pid, or 0 in another pid namespace. If its files are gone, it remakes them."""
    location.check_owner()
    _check_machine(location)
    root, stack_id = location.state_root, location.id
    if (pid := locate_supervisor(root, stack_id)) and not _is_whole(location, pid):
        ask_to_repair(pid)
        wait_until(lambda: _is_whole(location, pid) or not locate_supervisor(root, stack_id))
    return lock_holder(location.lock)


def recall_supervisors(root: str) -> None:
    """Have those whose folders were deleted make them again, so that their stacks are listed."""
    missing = {pid: name for pid, name in supervisors_under(root) if not _has_folder(root, name)}
    for pid in missing:
        ask_to_repair(pid)
    wait_until(lambda: all(_has_folder(root, name) for name in missing.values()))


def note_machine(location: Location, is_up: bool) -> None:
    """A container is left out, as it has another name each time that it starts."""
    with suppress(OSError):
        if not is_up or files.is_in_container():
            os.unlink(location.machine)
        elif not os.path.exists(location.machine):
            write_json(location.machine, [system.machine_id(), os.uname().nodename])


def _check_machine(location: Location) -> None:
    with suppress(OSError, ValueError, TypeError), open(location.machine) as stream:
        machine, host_name = json.load(stream)
        if machine != system.machine_id():
            raise OnAnotherMachine(
                f"this stack is up on another machine, {host_name}, which shares the state folder. "
                "Tear it down there, or use another --name here. If that machine is gone for good, "
                f"delete {location.machine}"
            )


def _has_folder(root: str, prefix: str) -> bool:
    names = os.listdir(root) if os.path.isdir(root) else ()
    return any(
        os.path.exists(f"{root}/{name}/stack.json") for name in names if name.startswith(prefix)
    )


def _is_whole(location: Location, pid: int) -> bool:
    has_files = os.path.exists(location.journal) and os.path.exists(location.socket)
    return has_files and location.is_recorded and lock_holder(location.lock) == pid
