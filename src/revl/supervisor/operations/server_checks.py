"""What a boot checks of its servers before it stops anything, and says of their data afterwards."""

from revl.core.errors import RevlError, message_of
from revl.decisions.component_diff import Goal
from revl.manifest.variables.environment import Context
from revl.protocol import Boot
from revl.servers.data_folder import has_data
from revl.servers.data_home import DataHome, slot_of
from revl.servers.instances import UnresolvedServer, lasting_folder
from revl.state.journal.records import Owner, State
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
        if (
            record
            and is_of_a_run
            and record.instance
            and not record.instance.is_lasting
            and request.owner is not Owner.RUN
        ):
            raise RevlError(
                f"a `revl run` has started {component.name} with throwaway data, so nothing was "
                "changed. Boot once it has ended; `revl run --private` never holds up a boot"
            )
        if record and request.owner is Owner.RUN and not is_of_a_run:
            goal = Goal(component, context._replace(caller=record.context.caller))
        try:
            placement_for(stack, goal, request.owner)
        except UnresolvedServer:  # it uses a port or an output that this boot has yet to make
            continue
        except (RevlError, OSError) as error:
            raise RevlError(f"{message_of(error)}. Nothing was changed") from None


def notes_on_data(stack: LiveStack, request: Boot) -> list[str]:
    home = DataHome.of(stack.location, request.caller.variables)
    servers = [one for one in request.manifest.components.values() if one.server]
    if request.owner is not Owner.RUN:
        live = (
            one.declaration for one in stack.records.components.values() if one.declaration.server
        )
        left = home.newly_left({slot_of(one) for one in (*servers, *live)})
        return [
            f"{name} has left the manifest, and its data stays in {path}"
            for name, path in left.items()
        ]
    notes = []
    for component in servers:
        record, lasting = (
            stack.records.components.get(component.name),
            lasting_folder(component, home),
        )
        if record and record.instance and record.instance.is_lasting:
            notes.append(
                f"{component.name} uses your lasting data; "
                "`revl run --private` would start with clean data"
            )
        elif record and lasting and has_data(lasting):
            notes.append(
                f"{component.name} uses clean, throwaway data; "
                "`revl boot` starts it with your lasting data"
            )
    return notes
