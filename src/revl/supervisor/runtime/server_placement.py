"""The first step of a built-in server: its program, folders and variables, on record."""

import os
from collections.abc import Callable
from functools import partial

from revl.decisions.component_diff import Goal
from revl.decisions.record_updates import record_refresh
from revl.host.files.folder_swap import settle
from revl.host.files.tree_copy import Progress
from revl.servers.data_home import DataHome
from revl.servers.folders import release
from revl.servers.instances import Placement
from revl.servers.variables import outputs_of
from revl.state.journal.records import Phase
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.server_data import occupy, placement_for, stop_server, with_progress
from revl.supervisor.runtime.server_fetch import placement_with_program
from revl.supervisor.runtime.stack import LiveStack


async def take_place(
    stack: LiveStack, change: Change, goal: Goal, home: DataHome, serial: int, reason: str
) -> Placement:
    """Stops the server if that has changed. Raises Failed, GaveUp, RevlError or OSError."""
    name, server = goal.declaration.name, goal.declaration.server
    assert server
    component, journal = stack.component(name), stack.journal
    earlier, owner = component.record.instance, component.record.owner

    async def on_disk(work: Callable[[Progress], object]) -> None:
        if not stack.transcript:
            await with_progress(stack, change, f"moving the data of {name}", work)

    if earlier and not stack.service(name).is_running:
        await stop_server(stack, change, name)
        await on_disk(lambda _: settle(earlier.data))
    placement = await placement_with_program(stack, change, goal, reason)
    done = component.record.steps.get(0)
    all_outputs = outputs_of(server, placement.instance, stack.records.facts.ports)
    outputs = {k: v for k, v in all_outputs.items() if k in component.declaration.outputs}
    is_placed = done and done.phase is Phase.UP_DONE and done.outputs == outputs
    if is_placed and placement.instance == earlier and os.path.isdir(placement.instance.data):
        return placement
    component.begin(reason)
    await stop_server(stack, change, name)
    if earlier and earlier.is_of_format_2:  # it may have written its data only just now
        placement = await placement_with_program(stack, change, goal, reason)
    instance = placement.instance
    if earlier is None:  # so that a teardown finds its folders, whatever happens next
        journal.update(name, instance=instance._replace(data=placement.moved_from or instance.data))
        journal.commit()
    await on_disk(partial(occupy, placement, goal, home, earlier))
    journal.update(name, instance=instance)
    if not stack.transcript:
        stack.machine.hide(component.record.generated_password)
    stack.step(name, 0, change).count_as_done(serial, {})
    journal.update_step(name, 0, outputs=outputs)
    if earlier:
        record_refresh(journal, change.dependants.get(name, ()))
    journal.commit(sync=instance.is_lasting)
    if earlier and earlier.running != instance.running:
        await on_disk(lambda _: release(earlier, keeps_throwaway_data=True))
    if remark := placement.program.remark:
        change.result.notes.append(f"{remark}, so {name} runs the installed {instance.version}")
    change.result.notes += _notes_on(name, placement, bool(server.data))
    if stack.transcript:
        return placement
    if instance.package_folder:  # so that `cache --clear` spares it
        stack.neighbours.introduce(goal.context.caller.cache_root)
    # Only now, with the folder claimed and settled, is it certain what that holds.
    return placement._replace(about=placement_for(stack, goal, owner).about)


def _notes_on(name: str, placement: Placement, is_named: bool) -> list[str]:
    instance, left = placement.instance, placement.left_behind
    if placement.moved_from:
        copy = ", and an automatic snapshot keeps a copy" if is_named else ""
        return [f"the data of {name} has moved to {instance.data}{copy}"]
    if left:
        until = " until the teardown" if left.startswith(f"{instance.running}/") else ""
        return [f"{name} has other data now. What it had stays in {left}{until}"]
    return []
