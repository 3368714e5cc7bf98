"""A boot: does the least that makes the stack match the manifest."""

import os

from revl.core.errors import RevlError
from revl.decisions.actions import Action
from revl.decisions.boot_plan import (
    NAMED_AGAIN,
    TAKEN_ALONG,
    BootPlan,
    correct_downs,
    first_obstacle,
    foreseen_obstacle,
    plan_boot,
)
from revl.decisions.precedents import Precedents
from revl.decisions.record_updates import accept_new_outputs
from revl.decisions.renames import renames_in
from revl.decisions.service_states import ServiceEvent
from revl.decisions.staleness import matches_manifest, stale_components
from revl.host.files.folders import folder_identity
from revl.manifest.model import Manifest
from revl.manifest.variables.environment import Context
from revl.protocol import Boot, Leftover
from revl.state.journal.records import Owner, State
from revl.state.locations.user_folders import data_root
from revl.supervisor.operations.bring_up import BringUp
from revl.supervisor.operations.teardown import TakeDown
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.stack import LiveStack


async def boot(stack: LiveStack, change: Change, request: Boot) -> None:
    manifest, journal, records = request.manifest, stack.journal, stack.records
    context = Context(manifest.settings, request.caller)
    if context == records.facts.context:
        context = records.facts.context
    is_resumed = stack.has_host_restarted and bool(records.components)
    if any(one.server for one in manifest.components.values()):
        from revl.supervisor.operations.server_checks import check_servers

        check_servers(stack, request, context)
    stack.prepare_to_start()
    stack.begin(change)
    journal.set_facts(folder_identity=folder_identity(manifest.settings.folder))
    stack.allocate_ports(manifest.settings, _published_ports(request))
    if manifest.settings.package_folder:  # so that `cache --clear` spares it
        stack.neighbours.introduce(request.caller.cache_root)
    _follow_renames(stack, change, request)
    is_named = request.names and request.owner is not Owner.RUN
    named = manifest.asked_for(request.names) if is_named else ()
    bring_up = BringUp(stack, change, request.owner, dict.fromkeys(named, ServiceEvent.START))
    names, graph, is_complete = request.names, None, False
    while not is_complete:
        plan = plan_boot(
            records, manifest, context, stack.resolver, names, request.owner, not graph
        )
        names = list(plan.goals) if names else names
        await _undo(stack, change, plan)
        if change.halted:
            break
        stack.prepare_to_start()
        _take_ownership(stack, plan, request.owner)
        declared = manifest.components
        descriptions = {name: one.description for name, one in declared.items() if one.description}
        journal.set_facts(
            context=plan.context, declared=list(declared), descriptions=descriptions, sources={}
        )
        change.precedents = Precedents(manifest)
        graph = manifest.plan([manifest.components[name] for name in plan.goals])
        is_complete = await bring_up.run(plan.goals, graph)
        # What needs a step whose inputs turned out to have changed is refreshed too.
        if names and not change.halted and (late := _newly_due(stack, change, plan, manifest)):
            names, is_complete = [*names, *late], False
    result = change.result
    result.ports = {name: records.facts.ports[name] for name in manifest.settings.ports}
    await bring_up.conclude()
    if request.owner is not Owner.RUN:
        journal.set_facts(unmet=[name for name in plan.goals if name not in records.components])
    data = data_root(stack.location.state_root, request.caller.variables)
    if not stack.transcript and os.path.isdir(f"{data}/{stack.location.id}"):
        from revl.supervisor.operations.server_checks import notes_on_data, prune_snapshots

        await prune_snapshots(stack, change)
        result.notes += notes_on_data(stack, request)
    if graph and (timings := bring_up.timings(graph)):
        timings.save(stack.location.timings)
    if matches_manifest(records, manifest):
        journal.set_facts(sources=manifest.sources)
    if result.is_success:
        result.urls = records.pages(stack.resolver)
        for name in plan.goals.keys() - result.urls.keys():
            if url := manifest.components[name].url:
                stack.notice(f"{name} has no page, as its `url` ({url}) is not an http address")
        result.stale = stale_components(records, manifest)
        if request.owner is Owner.RUN and (others := records.components.keys() - plan.goals):
            from revl.supervisor.runtime.edited_inputs import with_edited_inputs

            unread = [record for name, record in records.components.items() if name in others]
            result.stale += await stack.machine.in_thread(lambda: with_edited_inputs(unread))
        journal.commit()  # a boot that is not on record has not happened
    elif is_resumed and result.failures:
        result.error = (
            "the stack could not be resumed after the restart; `revl teardown` takes it down"
        )


def _published_ports(request: Boot) -> dict[str, str]:
    """Each with its server, for the servers that this boot asks for."""
    manifest, required = request.manifest, request.manifest.settings.required_ports
    chosen = manifest.select(manifest.asked_for(request.names)) if required else ()
    return {port: one.name for one in chosen for port in one.ports if port in required}


def _follow_renames(stack: LiveStack, change: Change, request: Boot) -> None:
    manifest = request.manifest
    wanted = manifest.select(request.names) if request.names else manifest.components.values()
    if renames := renames_in(stack.records, manifest, wanted):
        stack.rename(renames)
    for old, new in renames.items():
        stack.notice(f"{old} was renamed to {new}")
        if stack.transcript:
            stack.transcript.actions.append(Action("rename", new, f"it was {old}; nothing runs"))


def _newly_due(stack: LiveStack, change: Change, plan: BootPlan, manifest: Manifest) -> list[str]:
    live = stack.records.components
    others = manifest.components.keys() - plan.goals - plan.untouched
    above = {name for need in plan.goals for name in change.dependants.get(need, ())}
    return [name for name in above & others if name in live and live[name].is_refresh_due]


async def _undo(stack: LiveStack, change: Change, plan: BootPlan) -> None:
    """Raises RevlError if the boot cannot go on past what is left."""
    result, live = change.result, stack.records.components
    doubt = None if change.policy.forget else foreseen_obstacle(stack.records, plan, stack.resolver)
    if doubt:
        result.left.append(Leftover(doubt[0], "in doubt", doubt[1], []))
        raise RevlError("nothing was changed, because a step is in doubt")
    if plan.undo:
        for name, reason in plan.reasons.items():
            if reason not in (TAKEN_ALONG, NAMED_AGAIN, "unfinished"):
                stack.notice(f"{name} was removed" if reason == "removed" else f"{name}: {reason}")
        correct_downs(stack.journal, plan)
        coming_back = {
            name for name in plan.coming_back if name in live and live[name].state is not State.LEFT
        }
        await TakeDown(stack, change, plan.undo, coming_back, plan.reasons).run_with_consent()
    if change.halted:
        return
    is_stuck = any(leftover.kind == "still running" for leftover in result.left)
    if is_stuck or (result.left and first_obstacle(stack.records, plan, stack.resolver)):
        raise RevlError("nothing was started, because something could not be undone")
    for leftover in result.left:
        if leftover.kind != "held back":
            name = leftover.name
            stack.notice(f"cleanup of {name} failed; {name} is idempotent, so its `up` runs again")
    result.left.clear()
    accept_new_outputs(stack.journal, [name for name in plan.goals if name in live])


def _take_ownership(stack: LiveStack, plan: BootPlan, owner: Owner) -> None:
    """A boot keeps up what a `run` brought up. A live foreground boot keeps what is its own."""
    is_held = Owner.FOREGROUND in stack.leases
    for name in plan.goals.keys() & stack.records.components.keys():
        record = stack.records.components[name]
        is_loose = record.owner is Owner.RUN or (record.owner is Owner.FOREGROUND and not is_held)
        if record.owner is not owner and (
            record.state is State.LEFT or (is_loose and owner is not Owner.RUN)
        ):
            stack.journal.update(name, owner=owner)
