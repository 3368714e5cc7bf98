"""Brings one component up: its steps, then its `run`, then its `ready` probe."""

import time
from contextlib import suppress

from revl.control.timings import Span
from revl.engine import GaveUp
from revl.errors import RevlError
from revl.host.capture import Sink
from revl.journal.records import State
from revl.lifecycle.change import Change, Failed
from revl.lifecycle.readiness import Readiness
from revl.lifecycle.stack import Stack
from revl.lifecycle.step_lists import run_steps
from revl.lifecycle.unit import Unit
from revl.lifecycle.watcher import Watcher


async def activate(stack: Stack, unit: Unit, change: Change, echo: Sink | None = None) -> None:
    """Raises GaveUp unless it is up. A failure is first given to the change."""
    try:
        await _stages(stack, unit, change, echo)
    except Failed as error:
        change.fail(error.failure)
        unit.set_state(State.FAILED, error.failure.cause)
        unit.tell("failed", error.failure.cause)
        raise GaveUp from None
    except GaveUp:
        if unit.began is not None:
            unit.set_state(State.FAILED, "the boot ended before it was up")
        elif unit.name not in stack.records.entries:
            stack.remove(unit)
        raise
    unit.entry.completed = next(stack.completions)
    unit.set_state(State.UP)
    unit.tell("up", "", time.monotonic() - (unit.began or 0))
    if unit.component.run:
        stack.watchers[unit.name].watch()


async def _stages(stack: Stack, unit: Unit, change: Change, echo: Sink | None) -> None:
    component, readiness = unit.component, None
    if component.ready and component.steps and not component.run:
        with suppress(RevlError):  # a probe that uses the steps' outputs is made after them
            readiness = Readiness(unit, component.ready)
            readiness.check.ignore_old_file()
    if component.steps:
        await run_steps(unit, change, echo)
    if not (component.run or component.ready):
        unit.begin()
        return
    if change.halted:
        raise GaveUp
    unit.begin()
    began = change.elapsed()
    try:
        if component.run:
            await stack.watchers[unit.name].service.start(change.waits_ended)
        else:
            await _await_outside(unit, change, None if component.outputs else readiness)
    finally:
        unit.spans.append(Span("until ready", began, change.elapsed()))


async def _await_outside(unit: Unit, change: Change, readiness: Readiness | None) -> None:
    assert unit.component.ready
    try:
        unit.runtime.journal.commit()  # a probe's command is a process of the stack too
        readiness = readiness or Readiness(unit, unit.component.ready)
    except RevlError as error:
        raise Failed(unit.name, str(error)) from None
    unit.tell("starting", f"waiting for {readiness.check}")
    if await readiness.wait(change.waits_ended):
        return
    if change.waits_ended:
        raise GaveUp
    raise Failed(unit.name, readiness.timed_out(), readiness.check.last_output)


async def restart_in_place(watcher: Watcher, change: Change) -> None:
    """A new process for a service whose steps stand. Raises Failed or GaveUp."""
    unit = watcher.unit
    unit.began = time.monotonic()
    unit.tell("starting", "restarting its process")
    began = change.elapsed()
    try:
        await watcher.dismiss()
        unit.set_state(State.RESTARTING)
        if await watcher.stop(change.hurried):
            raise Failed(unit.name, "its old process cannot be ended")
        await watcher.service.start(change.waits_ended)
    except (Failed, GaveUp) as error:
        await watcher.stop(change.hurried)
        unit.set_state(State.CRASHED, str(error) or "its restart was cancelled")
        unit.tell("failed", unit.entry.note)
        raise
    finally:
        unit.spans = [Span("until ready", began, change.elapsed())]
    unit.entry.restarts += 1
    unit.set_state(State.UP)
    unit.tell("up", "restarted", time.monotonic() - unit.began)
    watcher.watch()
