"""`revl emit`: a list of steps that joins the stack, so that its teardown undoes them."""

import os
from contextlib import suppress
from itertools import count

from revl.core.engine import GaveUp
from revl.core.errors import RevlError, UsageError
from revl.decisions.component_diff import Goal
from revl.decisions.precedents import Precedents
from revl.manifest.model import Manifest
from revl.manifest.variables.environment import Context
from revl.protocol import Emit
from revl.state.journal.records import Owner, State
from revl.supervisor.operations.activation import Activation
from revl.supervisor.operations.teardown import TakeDown
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.stack import LiveStack


async def emit(stack: LiveStack, change: Change, request: Emit) -> None:
    goal = _join(stack, change, request)
    name, activation = goal.declaration.name, Activation(stack, change, goal)
    activation.create(Owner.BOOT, is_emitted=True)
    with open(request.output, "ab", buffering=0) as output:
        os.unlink(request.output)  # the client holds it open

        def echo(data: bytes) -> None:
            with suppress(OSError):
                output.write(data)

        with suppress(GaveUp):
            await activation.run(echo=echo)
            change.result.started.append(name)
    if change.halted and name in stack.records.components:
        await TakeDown(stack, change, {name: None}).run()


def _join(stack: LiveStack, change: Change, request: Emit) -> Goal:
    records = stack.records
    up = [one.declaration for one in records.components.values() if one.state is State.UP]
    for record in reversed(records.components.values()):
        if record.state not in (State.UP, State.PENDING):
            raise RevlError(
                f"nothing was run, because {record.name} is half done or half undone; "
                "`revl status` shows what to do"
            )
    latest = records.facts.context if records.components else None
    settings = latest.settings if latest else request.settings
    for name in request.steps.outputs:
        if name in settings.outputs or name in settings.ports:
            raise UsageError(f"the output {name} is already declared in the manifest")
    stack.prepare_to_start()
    stack.begin(change)
    if not latest:
        stack.allocate_ports(settings)
    context = Context(settings, request.caller)
    taken = {*records.components, *records.facts.declared}
    number = next(n for n in count(records.facts.emits + 1) if f"emit-{n}" not in taken)
    stack.journal.set_facts(emits=number, context=latest or context)
    # It needs all that is up. Naming those that nothing else needs is enough for that.
    covered = {need for component in up for need in component.needs}
    needs = tuple(component.name for component in up if component.name not in covered)
    emitted = request.steps._replace(name=f"emit-{number}", needs=needs)
    declared = (one for one in up if not records.components[one.name].is_emitted)
    booted = {one.name: one._replace(after=()) for one in declared}
    on_top = {emitted.name: emitted._replace(needs=tuple(booted))}
    change.precedents = Precedents(Manifest(settings, booted | on_top))
    return Goal(emitted, context)
