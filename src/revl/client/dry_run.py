"""`--dry-run`: rehearses a request in this process, so it needs no supervisor."""

import asyncio

from revl.client.packages import packages_to_fetch
from revl.client.status import read_status
from revl.decisions.actions import Action
from revl.host.processes import host_identity
from revl.protocol import Boot, Request
from revl.state.locations.location import Location
from revl.supervisor.operations.checks import check_request
from revl.supervisor.operations.rehearsal import rehearse


def dry_run(request: Request, location: Location) -> list[Action]:
    """Raises RevlError for a request that would be refused before it began."""
    status = read_status(location)
    check_request(request, status.records, location)
    is_orphaned = status.state == "orphaned"
    records, host = status.records, host_identity()
    actions = asyncio.run(rehearse(request, location, records, host, is_orphaned)).actions
    if isinstance(request, Boot) and (key := packages_to_fetch(request.manifest)):
        actions.insert(0, Action("fetch", "packages", key))
    return actions
