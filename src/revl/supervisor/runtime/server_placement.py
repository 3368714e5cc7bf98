"""The first step of a built-in server: its program, folders and variables, on record."""

import os
from functools import partial

from revl.core.engine import GaveUp
from revl.core.engine.flags import Flag, first
from revl.core.errors import RevlError
from revl.decisions.component_diff import Goal
from revl.decisions.record_updates import record_refresh
from revl.host.files.folder_swap import settle
from revl.host.process.spawner import Launch
from revl.packages.jobs import Answers, Job, Unavailable, check_online
from revl.packages.lock_file import this_platform
from revl.packages.store import Store
from revl.servers.data_home import DataHome
from revl.servers.folders import release
from revl.servers.instances import Placement
from revl.servers.variables import outputs_of
from revl.state.journal.records import Phase
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.server_data import occupy, placement_for, stop_server, with_progress
from revl.supervisor.runtime.stack import LiveStack


async def take_place(
    stack: LiveStack, change: Change, goal: Goal, home: DataHome, serial: int, reason: str
) -> Placement:
    """Stops the server if that has changed. Raises Failed, GaveUp, RevlError or OSError."""
    name, server = goal.declaration.name, goal.declaration.server
    assert server
    component, journal = stack.component(name), stack.journal
    earlier, owner = component.record.instance, component.record.owner

    on_disk = partial(with_progress, stack, change, f"moving the data of {name}")

    if earlier and not stack.service(name).is_running:
        await stop_server(stack, change, name)
        await on_disk(lambda _: settle(earlier.data))
    placement = await _placement_with_program(stack, change, goal, reason)
    done = component.record.steps.get(0)
    all_outputs = outputs_of(server, placement.instance, stack.records.facts.ports)
    outputs = {k: v for k, v in all_outputs.items() if k in component.declaration.outputs}
    is_placed = done and done.phase is Phase.UP_DONE and done.outputs == outputs
    if is_placed and placement.instance == earlier and os.path.isdir(placement.instance.data):
        return placement
    component.begin(reason)
    await stop_server(stack, change, name)
    if earlier and earlier.is_of_format_2:  # it may have written its data only just now
        placement = await _placement_with_program(stack, change, goal, reason)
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


async def _placement_with_program(
    stack: LiveStack, change: Change, goal: Goal, reason: str
) -> Placement:
    """Fetches that if need be, while the boot goes on. Raises RevlError, OSError or GaveUp."""
    component, tried = stack.component(goal.declaration.name), set()
    while True:
        placement = placement_for(stack, goal, component.record.owner)
        if not (key := placement.program.to_fetch):
            return placement
        if key in tried:
            raise RevlError(f"{key} was removed as soon as it was installed")
        tried.add(key)
        try:
            check_online(key, goal.context.caller.variables)
            if stack.transcript:
                stack.transcript.add(component.name, "fetch", key)
                return placement
            component.begin(reason, stays_up=True)
            await _fetch(stack, change, goal, key)
        except Unavailable as error:
            stack.supply.unavailable[key] = str(error)


async def _fetch(stack: LiveStack, change: Change, goal: Goal, key: str) -> None:
    component, caller = stack.component(goal.declaration.name), goal.context.caller
    job = Job(caller.cache_root, key, this_platform(), stack.supply.pins.get(key))
    answers = Answers(job, lambda progress: component.tell("starting", progress))
    launch = Launch(caller.variables, "/", None, caller.umask, stack.machine.open_files)
    # Not the mark of its probes, which end all that carries theirs.
    mark = component.mark(stack.journal.new_serials(1)[0])
    child = stack.machine.spawn_helper(job.command, launch, mark, answers.feed)
    await first(child.exited, change.waits_ended)
    if is_given_up := not child.exited:
        await component.end((mark,), Flag(is_set=True), child.pid)
    await stack.machine.in_thread(Store(caller.cache_root).sweep)
    if is_given_up:
        raise GaveUp
    child.drain()
    answers.files()
