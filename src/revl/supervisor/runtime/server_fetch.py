"""Fetches a server's packages, while the rest of the boot goes on."""

from revl.core.engine import GaveUp
from revl.core.engine.flags import Flag, first
from revl.core.errors import RevlError
from revl.decisions.component_diff import Goal
from revl.host.process.spawner import Launch
from revl.packages.jobs import Answers, Job, Unavailable, check_online
from revl.packages.lock_file import this_platform
from revl.packages.store import Store
from revl.servers.instances import Placement
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.server_data import placement_for
from revl.supervisor.runtime.stack import LiveStack


async def placement_with_program(
    stack: LiveStack, change: Change, goal: Goal, reason: str
) -> Placement:
    """Raises RevlError, OSError or GaveUp."""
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
