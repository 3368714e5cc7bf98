"""`revl emit`: a list of steps that joins the stack, so that its teardown undoes them."""

import os
from contextlib import suppress
from itertools import count

from revl.engine import GaveUp
from revl.errors import RevlError, UsageError
from revl.journal.records import ACTIVATED
from revl.lifecycle.activation import activate
from revl.lifecycle.change import Change
from revl.lifecycle.stack import Stack
from revl.lifecycle.teardown import take_down
from revl.lifecycle.unit import Unit


async def emit(stack: Stack, change: Change) -> None:
    unit = _join(stack, change)
    with open(change.request.output, "ab", buffering=0) as output:
        os.unlink(change.request.output)  # the client holds it open

        def echo(data: bytes) -> None:
            with suppress(OSError):
                output.write(data)

        with suppress(GaveUp):
            await activate(stack, unit, change, echo)
            change.report.started.append(unit.name)
    if change.halted and unit.name in stack.units:
        await take_down(stack, change, [unit.name])


def _join(stack: Stack, change: Change) -> Unit:
    manifest, caller, records = change.request.manifest, change.request.caller, stack.records
    assert manifest and caller
    [steps] = manifest.components.values()
    if unsettled := [name for name, one in records.entries.items() if one.state not in ACTIVATED]:
        raise RevlError(
            f"nothing was run, because {unsettled[-1]} is half done or half undone; "
            "`revl status` tells how to settle it"
        )
    latest = records.contexts.get(records.facts.context) if records.entries else None
    settings = latest.settings if latest else manifest.settings
    for name in steps.outputs:
        if name in settings.outputs or name in settings.ports:
            raise UsageError(f"the output {name} is already declared in the manifest")
    stack.prepare_to_start(is_from_nothing=not records.entries)
    stack.begin(change)
    fixed = latest.fixed if latest else stack.allocate_ports(settings)
    context = stack.add_context(settings, caller, fixed)
    taken = {*records.entries, *records.facts.declared}
    number = next(n for n in count(records.facts.emits + 1) if f"emit-{n}" not in taken)
    stack.journal.set_facts(emits=number, context=records.facts.context if latest else context)
    # It needs all that is up. Naming those that nothing else needs is enough for that.
    up = [entry.component for entry in records.entries.values() if entry.state in ACTIVATED]
    covered = {need for component in up for need in component.needs}
    needs = tuple(component.name for component in up if component.name not in covered)
    unit = stack.new_unit(steps._replace(name=f"emit-{number}", needs=needs), context)
    unit.entry.is_emitted = unit.entry.is_kept = True
    return unit
