"""Why a request is refused, decided from the records before anything is cancelled or changed."""

import os
from collections.abc import Iterable, Sequence

from revl.core.errors import RevlError, UsageError, check_names
from revl.decisions.boot_plan import check_not_emptied
from revl.host.files.folders import was_replaced
from revl.protocol import Boot, Emit, Request, Restart, Start, Stop, Teardown
from revl.state.journal.records import Phase, Records, State
from revl.state.locations.location import Location


def check_request(request: Request, records: Records, location: Location) -> None:
    """Raises RevlError."""
    if isinstance(request, Boot):
        check_not_emptied(records, request.manifest, request.owner)
    _check_names(request, records, ())
    if isinstance(request, Start | Stop | Restart):
        for name in meant_by(request, records):
            _check_target(request, records, name)
    if isinstance(request, Boot | Start | Restart | Emit):
        _check_folder(location, records)


def meant_by(request: Start | Stop | Restart, records: Records) -> list[str]:
    """A component with replicas stands for them, unless its own steps are due."""
    names: list[str] = []
    for name in request.names:
        record = records.components.get(name)
        replicas = record.declaration.replicas if record else ()
        if not replicas or (isinstance(request, Restart) and record and record.is_outdated):
            names.append(name)
        names += [one for one in replicas if one in records.components] or replicas
    return list(dict.fromkeys(names))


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


def _check_folder(location: Location, records: Records) -> None:
    if has_lost_its_folder(location, records):
        raise RevlError(
            f"the stack came up in an earlier {os.path.dirname(location.manifest)}, which was "
            "deleted since. Run `revl teardown --force` first; it runs each `down` in an empty "
            "folder, and leaves the new one's files alone"
        )
    if lost := lost_data(records):
        folders = (f"the data folder of {name}, {path}, was deleted" for name, path in lost.items())
        raise RevlError(
            f"{'; '.join(folders)}. Run `revl teardown {' '.join(lost)}` first; "
            "the next boot then starts with new data"
        )


def check_before_queueing(request: Request, records: Records, ahead: Sequence[Request]) -> None:
    """Only what the requests ahead of it cannot change. It is checked whole when its turn comes."""
    boots = (other for other in ahead if isinstance(other, Boot))
    _check_names(request, records, (name for boot in boots for name in boot.manifest.components))


def _check_names(request: Request, records: Records, coming: Iterable[str]) -> None:
    if isinstance(request, Teardown | Start | Stop | Restart) and request.names:
        check_names(request.names, [*records.components, *records.facts.declared, *coming])


def _check_target(request: Start | Stop | Restart, records: Records, name: str) -> None:
    record = records.components.get(name)
    if record is None:
        raise RevlError(f"{name} is not up; `revl boot {name}` starts it")
    if record.is_emitted:
        raise RevlError(
            f"{name} was emitted, and is never repeated; `revl teardown {name}` undoes it"
        )
    if isinstance(request, Stop) and not record.declaration.run:
        raise UsageError(
            f"{name} is a task, with no process to stop; `revl teardown {name}` undoes it"
        )
    is_cycled = isinstance(request, Restart) and not record.declaration.run
    if record.state is State.LEFT and not is_cycled:
        raise RevlError(f"{name} is half undone; `revl status` shows what to do")
