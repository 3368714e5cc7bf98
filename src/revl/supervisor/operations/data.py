"""`revl snapshot`, `revl reset` and `teardown --delete-data`, on a stack that is up or down."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from revl.core.engine import GaveUp
from revl.core.errors import RevlError, UsageError, check_names, message_of
from revl.decisions.component_diff import Goal, is_done, is_refreshable
from revl.decisions.service_states import ServiceEvent
from revl.decisions.staleness import stale_components
from revl.decisions.teardown_order import all_dependants, among_all_in_order, dependants_of
from revl.host.files.file_trees import remove_tree
from revl.host.files.folder_swap import commit, discard, draft_of, once_settled, settle
from revl.host.files.tree_copy import Progress, copy_tree
from revl.manifest.variables.environment import Context
from revl.protocol import DataRequest, Delete, Reset, Restore, Save
from revl.servers.data_folder import has_data, read_about, read_note
from revl.servers.data_home import DataHome, name_in, slot_of
from revl.servers.folders import check_unclaimed, make_folder, owner_of, remove_stale_lock
from revl.servers.instances import check_throwaway
from revl.servers.snapshots import BEFORE_RESET, BEFORE_RESTORE, Snapshots, inputs_in
from revl.state.journal.records import ComponentRecord, Instance, Owner, Phase, State, Wanted
from revl.supervisor.operations.bring_up import BringUp, recorded_manifest
from revl.supervisor.runtime.change import Change, Failed
from revl.supervisor.runtime.server_data import placement_for, stop_server, with_progress
from revl.supervisor.runtime.stack import LiveStack


class _Chosen(NamedTuple):
    goal: Goal
    slot: str
    instance: Instance  # with the data that is copied or replaced
    is_live: bool

    @property
    def name(self) -> str:
        return self.goal.declaration.name


async def change_data(stack: LiveStack, change: Change, request: DataRequest) -> None:
    """Raises RevlError."""
    home = DataHome.of(stack.location, request.caller.variables)
    try:
        if isinstance(request, Delete):
            await stack.machine.in_thread(partial(_delete, stack, home, request))
        else:
            await _DataChange(stack, change, request, home).run()
    except OSError as error:
        raise RevlError(message_of(error)) from None


def _delete(stack: LiveStack, home: DataHome, request: Delete) -> None:
    live = stack.records.components
    up = [name for name in live if live[name].instance and name in (request.names or live)]
    if request.snapshot:
        Snapshots(home).delete(request.snapshot)
    elif up:
        raise RevlError(f"{up[0]} is up, so no data was deleted")
    else:
        for slot in home.slots():
            if not request.names or name_in(slot) in request.names:
                _delete_data_of(home, slot)
        if not request.names:
            discard(home.snapshots)
            discard(f"{home.folder}/running")
    home.remove_if_empty()


def _delete_data_of(home: DataHome, slot: str) -> None:
    """A named folder stays, and so does its password."""
    own, last = home.own_data(slot), home.lasting_data(slot)
    for folder in {own, last}:
        if once_settled(folder) != folder:
            settle(folder)
    discard(own)
    if not has_data(last):
        remove_tree(os.path.dirname(own))


def _check_settled(record: ComponentRecord, is_for_tests: bool) -> None:
    is_of_a_run = record.owner is Owner.RUN and not record.context.settings.is_private
    if is_of_a_run and not is_for_tests:
        raise RevlError(f"a `revl run` is using {record.name}; try again when it has ended")
    if record.state is State.LEFT or (record.instance and record.instance.is_of_format_2):
        name = record.name
        raise RevlError(f"{name} is half undone, or from an older revl; run `revl boot` first")


class _DataChange:
    def __init__(
        self, stack: LiveStack, change: Change, request: Save | Restore | Reset, home: DataHome
    ) -> None:
        self._stack = stack
        self._change = change
        self._request = request
        self._snapshots = Snapshots(home)
        self._home = home
        self._stopped: list[str] = []  # by this change, and so to be started again

    async def run(self) -> None:
        stack, request = self._stack, self._request
        servers = self._choose()
        stack.journal.prepare_to_start()
        stack.begin(self._change)
        live = stack.records.components
        names = [server.name for server in servers if server.is_live]
        above = all_dependants(dependants_of(stack.records), names)
        services = (live[name] for name in above if live[name].declaration.run)
        running = [one.name for one in services if one.service.wanted is Wanted.UP]
        self._change.result.ports = dict(stack.records.facts.ports)
        try:
            await self._stop(servers, () if isinstance(request, Save) else running)
            await self._on_disk("settling", partial(self._settle, servers))
            if isinstance(request, Save):
                await self._save(request, servers)
            else:
                await self._replace(servers, above)
        except Failed as error:
            self._change.result.failures.append(error.failure)
        except GaveUp:
            pass
        finally:
            await self._start_again(servers, [*self._stopped, *running])

    def _choose(self) -> list[_Chosen]:
        """Raises RevlError before anything has stopped."""
        request, live = self._request, self._stack.records.components
        declared = [name for name, one in request.manifest.components.items() if one.server]
        for name in request.names:
            if name in request.manifest.components and name not in declared:
                raise UsageError(f"{name} is not a built-in server, so revl has no data of it")
        check_names(request.names, declared)
        is_for_tests = isinstance(request, Reset) and request.is_for_tests
        chosen = []
        for name in request.names or declared:
            component, record = request.manifest.components[name], live.get(name)
            slot = slot_of(component)
            if isinstance(request, Restore) and slot not in request.folders:
                continue
            goal = Goal(component, Context(request.manifest.settings, request.caller))
            running = None
            is_server = record and record.instance and record.declaration.server
            if record and is_server and slot_of(record.declaration) == slot:
                _check_settled(record, is_for_tests)
                goal, running = self._live_goal(goal, record), record.instance
            if instance := self._instance_for(goal, running, slot):
                if is_for_tests:
                    check_throwaway(name, instance)
                chosen.append(_Chosen(goal, slot, instance, is_live=bool(running)))
        if not declared:
            raise RevlError("the manifest has no built-in server")
        if not chosen:
            raise RevlError("there is no server with data")
        return chosen

    def _live_goal(self, declared: Goal, record: ComponentRecord) -> Goal:
        """A reset is the way to new credentials, so the manifest's settings count."""
        old, new = record.declaration, declared.declaration
        if isinstance(self._request, Save) or set(new.ports) != set(old.ports):
            return Goal(old, record.context)
        new = new._replace(needs=old.needs, needed_replicas=old.needed_replicas, after=())
        return Goal(new, declared.context._replace(caller=record.context.caller))

    def _instance_for(self, goal: Goal, live: Instance | None, slot: str) -> Instance | None:
        """None for throwaway data that is not there."""
        request, server = self._request, goal.declaration.server
        assert server
        if live and isinstance(request, Save):
            return live
        source = request.folders[slot] if isinstance(request, Restore) else ""
        if isinstance(request, Save):  # any installed version will do for a copy
            goal = Goal(goal.declaration._replace(server=server._replace(version="")), goal.context)
        placement = placement_for(self._stack, goal, Owner.BOOT, source)
        instance = placement.instance._replace(data=placement.moved_from or placement.instance.data)
        if live and live.data != instance.data:
            raise RevlError(
                f"the `data` of {goal.declaration.name} was edited; run `revl boot` first"
            )
        check_unclaimed(instance.data, instance.running)
        if not isinstance(request, Save):
            read_about(instance.data, server.kind)  # which refuses a folder of other files
        return instance if live or instance.is_lasting else None

    async def _stop(self, servers: Sequence[_Chosen], dependants: Sequence[str]) -> None:
        stack, names = self._stack, {server.name for server in servers if server.is_live}
        is_saving = isinstance(self._request, Save)
        for record in reversed(among_all_in_order(stack.records, {*names, *dependants})):
            if record.service.wanted is Wanted.UP:
                self._stopped.append(record.name)
            if record.name not in names:
                await stack.service(record.name).ask(ServiceEvent.TAKE_DOWN, self._change.hurried)
            elif not await stop_server(stack, self._change, record.name) and is_saving:
                raise Failed(record.name, "it did not stop cleanly, so no snapshot was taken")

    def _settle(self, servers: Sequence[_Chosen], _: Progress) -> None:
        for server in servers:
            assert server.goal.declaration.server
            settle(server.instance.data)
            remove_stale_lock(server.goal.declaration.server.kind, server.instance)

    async def _save(self, request: Save, servers: Sequence[_Chosen]) -> None:
        data = {one.slot: one.instance.data for one in servers if has_data(one.instance.data)}
        if not data:
            raise RevlError("there is no data to save yet; `revl boot` makes it")
        if not request.replaces and request.snapshot in (one.name for one in self._snapshots.all()):
            raise RevlError(f"a snapshot is named '{request.snapshot}' already; --yes replaces it")
        await self._stack.machine.in_thread(self._snapshots.settle)
        await self._on_disk("saving", partial(self._snapshots.save, request.snapshot, data))
        self._change.result.snapshot = request.snapshot
        self._change.result.servers = [name_in(slot) for slot in data]

    async def _replace(self, servers: Sequence[_Chosen], above: Sequence[str]) -> None:
        request, result = self._request, self._change.result
        sources = request.folders if isinstance(request, Restore) else {}
        self._home.create()
        kept = [one for one in servers if one.instance.is_lasting and has_data(one.instance.data)]
        folder = ""
        try:
            await self._on_disk("restoring", partial(_draft, servers, sources))
            if kept:  # the old data becomes the automatic snapshot, so it is not copied
                is_rejected = bool(sources) and all(
                    inputs_in(read_note(one.instance.data))
                    == inputs_in(read_note(sources[one.slot]))
                    for one in kept
                )
                cause = BEFORE_RESTORE if sources else BEFORE_RESET
                folder = self._snapshots.reserve(cause, is_rejected)
            # What follows from new data is on record first, so that a kill loses none of it.
            self._record_replacement(servers, above)
            self._stack.journal.commit(sync=True)
            for server in servers:
                if server.instance.is_lasting and not self._home.last_folder(server.slot):
                    self._home.note_folder(server.slot, server.instance.data)
            for server in servers:
                commit(server.instance.data, f"{folder}/{server.slot}" if server in kept else "")
        finally:
            await self._stack.machine.in_thread(partial(self._settle, servers, Progress()))
            self._snapshots.drop_if_unused(folder)
        result.snapshot = os.path.basename(folder)
        result.servers = [server.name for server in servers]
        await self._stack.machine.in_thread(self._snapshots.settle)
        await self._stack.machine.in_thread(self._snapshots.prune)

    def _record_replacement(self, servers: Sequence[_Chosen], above: Sequence[str]) -> None:
        journal, live = self._stack.journal, self._stack.records.components
        names = [server.name for server in servers if server.is_live]
        for name in names:
            for position in live[name].steps.keys() - {0}:
                journal.update_step(name, position, phase=Phase.UNDONE, is_due=False)
        if not isinstance(self._request, Reset):
            return
        cause = f"the data of {', '.join(names)}"
        for record in (live[name] for name in above):
            for position, done in list(record.steps.items()):
                step = record.declaration.steps[position]
                if record.is_one_off or step.creates or step.role or not is_done(step, done):
                    continue
                if is_refreshable(step):
                    journal.update_step(record.name, position, is_due=True, is_lost=True)
                else:
                    journal.update_step(record.name, position, stale_by=cause)
                    journal.update(record.name, stale=cause)

    async def _start_again(self, servers: Sequence[_Chosen], stopped: Sequence[str]) -> None:
        """Also after a failure, so that what was up is up again."""
        stack, live = self._stack, self._stack.records.components
        goals = {server.name: server.goal for server in servers if server.is_live}
        if not goals:
            return
        above = all_dependants(dependants_of(stack.records), goals)
        due = [name for name in above if live[name].has_work_due]
        # One that was down is tried too if its data is new, as that may be what it lacked.
        result = self._change.result
        has_new_data = result.servers and not isinstance(self._request, Save)
        anew = [name for name in goals if has_new_data and not live[name].is_stopped]
        recorded = recorded_manifest(stack.records, next(iter(goals)))
        if not result.servers:  # the data is as it was, and so are its settings
            goals = {}
        change = Change(self._request)  # which no earlier failure or cancellation has halted
        change.result, change.hurried, change.rollback = result, self._change.hurried, False
        stack.begin(change)
        bring_up = BringUp(stack, change, Owner.BOOT, {})
        await bring_up.run_recorded(recorded, {*stopped, *due, *anew}, edited=goals)
        change.result.stale = stale_components(stack.records, None)

    async def _on_disk(self, doing: str, work: "partial[None]") -> None:
        await with_progress(self._stack, self._change, doing, work)


def _draft(servers: Sequence[_Chosen], sources: Mapping[str, str], progress: Progress) -> None:
    """New data is an empty folder, which the server's next start fills."""
    for server in servers:
        draft = draft_of(server.instance.data)
        if sources:
            os.makedirs(os.path.dirname(draft), 0o700, exist_ok=True)
            copy_tree(sources[server.slot], draft, progress, owner_of(server.instance))
        else:
            make_folder(draft, server.instance)
