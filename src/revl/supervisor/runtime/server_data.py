"""A live server's hold on its data: where that is, and how it is taken and given up."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from revl.core.engine import GaveUp
from revl.core.engine.flags import Flag, delay
from revl.core.engine.tasks import TaskGroup
from revl.core.errors import RevlError
from revl.decisions.component_diff import Goal
from revl.decisions.service_states import ServiceEvent
from revl.host.files.folder_swap import settle
from revl.host.files.tree_copy import Progress
from revl.protocol import Event
from revl.servers import folders
from revl.servers.data_folder import has_data
from revl.servers.data_home import DataHome, slot_of
from revl.servers.instances import Placement, has_data_to_rescue, place
from revl.servers.snapshots import BEFORE_MOVE, BEFORE_RESTORE, Snapshots
from revl.state.cache.entries import Cache
from revl.state.journal.records import Actual, Instance, Owner
from revl.supervisor.runtime.change import Change, Failed
from revl.supervisor.runtime.server_scripts import run_script, script_mark
from revl.supervisor.runtime.stack import LiveStack

T = TypeVar("T")
_SECONDS_BETWEEN_REPORTS = 1.0
_TIME_TO_RECOVER = 120.0


def home_of(stack: LiveStack, goal: Goal) -> DataHome:
    """A live server stays in its own, whatever REVL_DATA_DIR a later command has."""
    record = stack.records.components.get(goal.declaration.name)
    if record and record.instance and not record.instance.is_of_format_2:
        folder = os.path.dirname(os.path.dirname(record.instance.running))
        return DataHome(folder, stack.real_location)
    return DataHome.of(stack.real_location, goal.context.caller.variables)


def placement_for(
    stack: LiveStack, goal: Goal, owner: Owner, replacement: str | None = None
) -> Placement:
    """Raises RevlError or OSError."""
    component, record = goal.declaration, stack.records.components.get(goal.declaration.name)
    earlier = record.instance if record else None
    is_in_a_slot = earlier and not earlier.is_of_format_2
    if earlier and is_in_a_slot and os.path.basename(earlier.running) != slot_of(component):
        earlier = None  # it was another kind
    # What a run has started stays throwaway, and what a boot has started stays lasting.
    is_for_a_run = (record.owner if record else owner) is Owner.RUN
    inherited = stack.records.inherited_by(component)
    # Its `env` may mention its own variables, which are only now being chosen, and on a stack
    # that is down any port or output. Those stand for themselves.
    settings = goal.context.settings
    unknown = component.outputs if replacement is None else settings.outputs
    outputs = {name: name for name in unknown if not name.endswith("_BIN")}
    outputs.update(inherited.outputs)
    resolver = stack.resolver.with_ports_by_name(set(settings.ports) - stack.resolver.ports.keys())
    environment = resolver.for_service(component, goal.context, inherited._replace(outputs=outputs))
    home, salt = home_of(stack, goal), stack.records.facts.salt
    return place(
        component, environment, home, earlier, is_for_a_run, salt, stack.supply, replacement
    )


async def with_progress(
    stack: LiveStack, change: Change, doing: str, work: Callable[[Progress], T]
) -> T | None:
    """For long work on files, which a rehearsal skips. Raises OSError, or GaveUp if cancelled."""
    if stack.transcript:
        return None
    progress, is_over = Progress(), Flag()

    async def report() -> None:
        while not await delay(_SECONDS_BETWEEN_REPORTS, is_over, change.cancelled):
            if progress.total:
                share = f"{progress.done / 2**20:.0f} of {progress.total / 2**20:.0f} MiB"
                stack.tell(Event("", "notice", f"{doing}: {share}"))
        progress.is_cancelled = bool(change.cancelled)

    async with TaskGroup() as tasks:
        tasks.start_soon(report)
        try:
            return await stack.machine.in_thread(lambda: work(progress))
        except (OSError, RevlError) as error:
            failure = error  # raised outside, or the task group would wrap it
        finally:
            is_over.set()
    raise GaveUp if progress.is_cancelled else failure


async def stop_server(stack: LiveStack, change: Change, name: str) -> bool:
    """Tells whether it ended cleanly, as one that is not running has. Raises Failed."""
    component = stack.component(name)
    service, record = stack.service(name), component.record.service
    if 0 in component.record.steps:  # a script may have outlived a killed supervisor
        await component.end((script_mark(component),), Flag(is_set=True))
    if record.actual is Actual.IDLE:
        return True
    was_running = service.is_running
    reply = await service.ask(ServiceEvent.TAKE_DOWN, change.hurried)
    if reply.survivors:
        raise Failed(name, "its process cannot be ended")
    return reply.has_stopped_cleanly or not was_running


def occupy(
    placement: Placement, goal: Goal, home: DataHome, earlier: Instance | None, progress: Progress
) -> None:
    """Gives a stopped server the folders of its instance. Raises RevlError or OSError."""
    instance, server, slot = placement.instance, goal.declaration.server, slot_of(goal.declaration)
    assert server
    home.create()
    for folder in (os.path.dirname(instance.running), instance.running):
        os.makedirs(folder, 0o700, exist_ok=True)
    if server.data:
        folders.claim(instance, earlier)
    elif earlier:
        folders.release_claim(earlier)
    is_generated = "password" in instance.identity and "password" not in server.identity
    if instance.is_lasting and is_generated:
        home.keep_password(slot, instance.identity["password"])
    settle(instance.data)
    if placement.moved_from:
        if server.data:
            _leave_a_copy(placement.moved_from, home, slot, progress)
        _move(placement.moved_from, instance, home, slot, progress)
    if earlier and has_data_to_rescue(earlier):
        _rescue(earlier, home, slot, progress)
    if not os.path.lexists(instance.data):
        folders.make_folder(instance.data, instance)
    if instance.is_lasting or placement.left_behind:
        home.note_folder(slot, instance.data if instance.is_lasting else "")


def _leave_a_copy(source: str, home: DataHome, slot: str, progress: Progress) -> None:
    """A named folder is usually within the reach of `git clean`."""
    snapshots = Snapshots(home)
    settle(source)
    folder = snapshots.reserve(BEFORE_MOVE)
    try:
        snapshots.add_copy(folder, slot, source, progress)
    finally:
        snapshots.drop_if_unused(folder)


def _move(source: str, instance: Instance, home: DataHome, slot: str, progress: Progress) -> None:
    snapshots = Snapshots(home)
    settle(source)
    folder = snapshots.reserve(BEFORE_RESTORE) if has_data(instance.data) else ""
    folders.move_data(source, instance, progress, f"{folder}/{slot}")


def _rescue(old: Instance, home: DataHome, slot: str, progress: Progress) -> None:
    """Has the data and the password of a server that revl 0.2.0 started last from now on."""
    home.create()
    home.keep_password(slot, old.identity["password"])
    if has_data_to_rescue(old):
        home.note_folder(slot, home.own_data(slot))
        _move(old.data, old._replace(data=home.own_data(slot)), home, slot, progress)
    elif not old.data.startswith(f"{old.dir}/"):
        home.note_folder(slot, old.data)


async def release_server(
    stack: LiveStack, change: Change, name: str, keeps_throwaway_data: bool
) -> None:
    """Once its processes have ended, and just before it leaves the journal. Raises OSError."""
    component = stack.component(name)
    record = component.record
    server, instance = record.declaration.server, record.instance
    assert instance
    home = home_of(stack, Goal(record.declaration, record.context))
    can_recover = server and server.kind.recover and 0 in record.steps
    if server and can_recover and os.path.exists(f"{instance.data}/{server.kind.lock_file}"):
        with suppress(Failed, GaveUp, RevlError, OSError):  # its next start recovers it anyway
            folders.remove_stale_lock(server.kind, instance)
            await run_script(component, "recover", instance, change.abandoned, _TIME_TO_RECOVER)
    if server and instance.is_of_format_2 and instance.is_lasting:
        rescue = partial(_rescue, instance, home, slot_of(record.declaration))
        await with_progress(stack, change, f"moving the data of {name}", rescue)
    loan, component.loan = component.loan, None

    def release() -> None:
        if loan and not (instance.is_lasting or keeps_throwaway_data):
            caller = record.context.caller
            Cache(caller.cache_root).give_back(loan, instance.data, caller.cache_size)
        folders.release(instance, keeps_throwaway_data)

    await stack.machine.in_thread(release)
    home.remove_if_empty()
