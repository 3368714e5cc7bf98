"""Why a request is refused, decided from the records before anything is cancelled or changed."""

import os
from collections.abc import Iterable, Sequence

from revl.core.errors import RevlError, UsageError, check_names
from revl.decisions.boot_plan import check_not_emptied
from revl.protocol import Boot, Emit, Request, Restart, Start, Stop, Teardown
from revl.state.journal.records import Records, State
from revl.state.locations.location import Location
from revl.state.lost_folders import has_lost_its_folder, lost_data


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
