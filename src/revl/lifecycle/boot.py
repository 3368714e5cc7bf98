"""A boot: takes down what has changed, and brings up what is missing."""

from collections.abc import Collection

from revl.control.messages import Event
from revl.errors import RevlError
from revl.journal.records import State
from revl.lifecycle.change import Change
from revl.lifecycle.convergence import can_resume, compare, what_changed
from revl.lifecycle.recovery import recover
from revl.lifecycle.stack import Stack
from revl.lifecycle.startup import Startup, is_up
from revl.lifecycle.teardown import take_down


async def boot(stack: Stack, change: Change) -> None:
    request, report, records = change.request, change.report, stack.records
    manifest, caller = request.manifest, request.caller
    assert manifest and caller
    was_orphaned = stack.is_orphaned
    if was_orphaned:
        stack.begin(change)
        await recover(stack, change)
    is_from_nothing = not records.entries
    kept = {name for name, entry in records.entries.items() if entry.is_kept}
    going_down, wanted = compare(records, manifest, request.names)
    if going_down and not was_orphaned and not change.halted:
        stack.begin(change)
        for name, reason in going_down.items():
            if reason in ("changed", "removed"):
                old, new = records.entries[name].component, manifest.components.get(name)
                where = f", in {what_changed(old, new)}" if new else ""
                stack.runtime.tell(Event("", "notice", f"{name} was {reason}{where}"))
        await take_down(stack, change, going_down)
    if change.halted:
        return
    _check_resumable(stack, change, list(records.entries) if was_orphaned else going_down)

    if not request.lease:
        kept.update(
            component.name for component in manifest.select(request.names or manifest.components)
        )
    if all(is_up(stack, component.name) for component in wanted):
        report.unchanged = [component.name for component in wanted]
        report.fixed = stack.allocate_ports(manifest.settings)
    else:
        stack.prepare_to_start(is_from_nothing)
        stack.begin(change)
        report.fixed = stack.allocate_ports(manifest.settings)
        context = stack.add_context(manifest.settings, caller, report.fixed)
        stack.journal.set_facts(context=context, declared=list(manifest.components))
        timings = await Startup(stack, change, wanted, lambda _: context, kept).run(
            manifest.plan(wanted)
        )
        if any(timing.end for timing in timings.components):
            timings.save(stack.runtime.location.timings)
    if report.is_success:
        _record_success(stack, change, kept)


def _check_resumable(stack: Stack, change: Change, names: Collection[str]) -> None:
    request, records = change.request, stack.records
    assert request.manifest and request.caller
    left = [records.entries[name] for name in names if name in records.entries]
    is_stuck = any(leftover.kind == "still running" for leftover in change.report.left)
    if is_stuck or not all(can_resume(e, records, request.manifest, request.caller) for e in left):
        raise RevlError(
            "nothing was started, because something could not be undone. An edit does not change "
            "a recorded `down`; once you have done its work by hand, boot with --forget"
        )
    for leftover in change.report.left:
        if leftover.kind != "held back":
            notice = (
                f"{leftover.name} could not be undone, and is idempotent: `up` replaces the debt"
            )
            stack.runtime.tell(Event("", "notice", notice))
    change.report.left.clear()


def _record_success(stack: Stack, change: Change, kept: Collection[str]) -> None:
    manifest, caller, records = change.request.manifest, change.request.caller, stack.records
    assert manifest and caller
    for name, entry in records.entries.items():
        if name in kept and not entry.is_kept and entry.state is State.UP:
            entry.is_kept = True
            stack.journal.update(entry)
    stack.journal.set_facts(declared=list(manifest.components))
    # Settings that no component depends on, such as the way to tear down, may have changed.
    latest = records.contexts.get(records.facts.context)
    if latest and latest.settings != manifest.settings:
        context = stack.add_context(manifest.settings, caller, change.report.fixed)
        stack.journal.set_facts(context=context)
    change.report.outputs = records.outputs()
    stack.journal.commit()  # a boot that is not on record has not happened
