"""What a boot checks of its servers before it stops anything, and says of their data afterwards."""

import os
from contextlib import suppress
from functools import partial

from revl.core.errors import RevlError, message_of
from revl.decisions.component_diff import Goal
from revl.manifest.variables.environment import Context
from revl.protocol import Boot
from revl.servers.data_folder import holds_data
from revl.servers.data_home import DataHome, slot_of
from revl.servers.instances import UnresolvedServer, lasting_folder
from revl.servers.snapshots import Snapshots
from revl.state.journal.records import Owner, State
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.server_data import placement_for
from revl.supervisor.runtime.stack import LiveStack


def check_servers(stack: LiveStack, request: Boot, context: Context) -> None:
    """Raises RevlError."""
    manifest, live = request.manifest, stack.records.components
    if not live:
        return
    for component in manifest.select(manifest.asked_for(request.names)):
        if not component.server:
            continue
        record, goal = live.get(component.name), Goal(component, context)
        is_of_a_run = record and record.owner is Owner.RUN and record.state is not State.LEFT
        instance = record.instance if record else None
        if is_of_a_run and instance and not instance.is_lasting and request.owner is not Owner.RUN:
            raise RevlError(
                f"a `revl run` has started {component.name} with throwaway data, so nothing was "
                "changed. Boot once it has ended; `revl run --private` never holds up a boot"
            )
        is_of_format_2 = instance and instance.is_of_format_2
        if record and is_of_format_2 and slot_of(record.declaration) != slot_of(component):
            command = stack.real_location.command("teardown", component.name)
            raise RevlError(
                f"an older revl started {component.name} as another kind of server, so nothing was "
                f"changed. Run `{command}` first, which keeps its data"
            )
        if record and request.owner is Owner.RUN and not is_of_a_run:
            goal = Goal(component, context._replace(caller=record.context.caller))
        try:
            placement_for(stack, goal, request.owner)
        except UnresolvedServer:  # it uses a port or an output that this boot has yet to make
            continue
        except (RevlError, OSError) as error:
            raise RevlError(f"{message_of(error)}. Nothing was changed") from None


async def prune_snapshots(stack: LiveStack, change: Change) -> None:
    """Last of all, when every server has said which snapshot is its way back."""
    if not change.setup_snapshot:
        return
    home = os.path.dirname(os.path.dirname(change.setup_snapshot))
    snapshots = Snapshots(DataHome(home, stack.location))
    with suppress(OSError):  # the next one tries again
        snapshots.drop_if_unused(change.setup_snapshot)
        await stack.machine.in_thread(partial(snapshots.prune, change.spared_snapshots))


def notes_on_data(stack: LiveStack, request: Boot) -> list[str]:
    home, live = DataHome.of(stack.location, request.caller.variables), stack.records.components
    servers = [one for one in request.manifest.components.values() if one.server]
    if request.owner is not Owner.RUN:
        declared = (*servers, *(record.declaration for record in live.values()))
        left = home.newly_left({slot_of(one) for one in declared if one.server})
        return [
            f"{name} is no longer in the stack, and its data stays in {path}"
            for name, path in left.items()
        ]
    notes = []
    for component in servers:
        record, lasting = live.get(component.name), lasting_folder(component, home)
        if record and record.instance and component.server and component.server.data:
            notes.append(f"{component.name} uses your lasting data in {record.instance.data}")
        elif record and record.instance and record.instance.is_lasting:
            notes.append(
                f"{component.name} uses your lasting data; "
                "`revl run --private` would start with clean data"
            )
        elif record and lasting and holds_data(lasting):
            notes.append(
                f"{component.name} uses clean, throwaway data; "
                "`revl boot` starts it with your lasting data"
            )
    return notes
