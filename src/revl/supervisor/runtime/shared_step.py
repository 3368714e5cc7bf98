"""A step with a `down`, which other stacks in the same folder may have up too."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from revl.core.engine import GaveUp
from revl.core.engine.flags import Flag, first
from revl.decisions.shared_steps import key_of, same_steps
from revl.state.journal.records import Owner, StepRecord
from revl.state.locations.neighbours import Neighbour
from revl.supervisor.runtime.component import LiveComponent

_PAUSE = 0.02


@asynccontextmanager
async def exclusive_turn(
    component: LiveComponent, position: int, record: StepRecord, give_up: Flag
) -> AsyncIterator[None]:
    """While one stack undoes it, or decides to, no other starts or undoes it. Raises GaveUp."""
    step = component.declaration.steps[position]
    if not step.down:
        yield
        return
    neighbours, root = component.stack.neighbours, component.record.context.caller.cache_root
    key = key_of(component.declaration, step, record)
    while not neighbours.try_turn(root, key):
        if await first(give_up, timeout=_PAUSE):
            raise GaveUp
    try:
        yield
    finally:
        neighbours.end_turn(root, key)


async def sharers_of(
    component: LiveComponent, position: int
) -> list[tuple[Neighbour, list[StepRecord]]]:
    """For a step of a private stack, or of `run --name`. Any other runs its `down` regardless."""
    record, stack = component.record, component.stack
    step = record.declaration.steps[position]
    is_named_run = record.owner is Owner.RUN and stack.location.name
    if not step.down or not (record.context.settings.is_private or is_named_run):
        return []
    root = record.context.caller.cache_root
    others = await stack.machine.in_thread(lambda: stack.neighbours.read(root))
    return [(one, same) for one in others if (same := same_steps(record, position, one.records))]
