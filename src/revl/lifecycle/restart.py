"""`revl restart`: a service's process in place, or a task with all that needs it."""

from revl.engine import GaveUp
from revl.errors import RevlError, check_names
from revl.journal.records import ACTIVATED
from revl.lifecycle.activation import restart_in_place
from revl.lifecycle.change import Change, Failed
from revl.lifecycle.ordering import going_down, in_completion_order
from revl.lifecycle.stack import Stack
from revl.lifecycle.startup import Startup, check_services
from revl.lifecycle.teardown import take_down
from revl.manifest.model import graph_of
from revl.planner import plan_graph


async def restart(stack: Stack, change: Change) -> None:
    [name], records = change.request.names, stack.records
    check_names([name], [*records.entries, *records.facts.declared])
    entry = records.entries.get(name)
    if entry is None or entry.state not in ACTIVATED:
        raise RevlError(f"{name} is not up, so there is nothing to restart; `revl boot` starts it")
    if entry.is_emitted:
        raise RevlError(f"{name} was emitted, and an emission is never repeated")
    stack.prepare_to_start()
    stack.begin(change)
    if name not in stack.watchers:
        await _cycle(stack, change, name)
        return
    try:
        await restart_in_place(stack.watchers[name], change)
    except Failed as error:
        change.fail(error.failure)
    except GaveUp:
        return
    else:
        change.report.started.append(name)
        await check_services(stack, change, [name])


async def _cycle(stack: Stack, change: Change, name: str) -> None:
    """They come up again as they were recorded: only a boot reads the manifest."""
    names = going_down(stack.records, [name])
    entries = {
        entry.component.name: entry
        for entry in in_completion_order(stack.records.entries[name] for name in names)
        if entry.state in ACTIVATED and not entry.is_emitted
    }
    await take_down(stack, change, names)
    if change.report.left:
        raise RevlError("nothing was started, because something could not be undone")
    stack.prepare_to_start()
    components = [entry.component for entry in entries.values()]
    kept = {name for name, entry in entries.items() if entry.is_kept}
    startup = Startup(stack, change, components, lambda name: entries[name].context, kept)
    await startup.run(plan_graph(graph_of(components)))
