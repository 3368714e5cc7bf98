"""Runs one `up` or one `down`, recorded before it starts and after it ends."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from revl.control.timings import Span
from revl.engine import GaveUp
from revl.errors import RevlError
from revl.host.capture import Sink
from revl.host.children import Child
from revl.host.spawning import Launch
from revl.host.waiting import first, now
from revl.journal.debts import Debt, Phase
from revl.lifecycle.change import Change, Failed
from revl.lifecycle.outputs import OutputFile
from revl.lifecycle.unit import Unit


async def run_up(unit: Unit, position: int, change: Change, sink: Sink) -> None:
    """Raises Failed, or GaveUp if the change was cancelled."""
    step, entry, journal = unit.component.steps[position], unit.entry, unit.runtime.journal
    label, mark = unit.component.step_label(position), unit.up_mark(position)
    began = change.elapsed()
    earlier_debt = entry.debt(position)
    if earlier_debt is Debt.NONE:
        for name in step.outputs:
            entry.outputs.pop(name, None)
    outputs = OutputFile(unit, position)
    try:
        with _recorded(unit, position, Phase.UP_RUNNING):
            launch = unit.launch(REVL_OUTPUT=outputs.path)
            outputs.prepare(launch.account)
            child, capture = unit.spawn(step.up, launch, mark, sink)
    except RevlError as error:
        outputs.remove()
        raise Failed(label, f"`up` did not start: {error}") from None

    deadline = None if step.timeout is None else now() + step.timeout
    await first(child.exited, change.cancelled, timeout=step.timeout)
    if not child.exited and change.cancelled and step.down:
        await _let_finish(unit, position, child, change, deadline)
    is_cut_off, is_cancelled = not child.exited, bool(change.cancelled)
    if is_cut_off:
        await unit.stop(mark, change.hurried, child.pid)
    capture.drain()

    fault = outputs.collect(is_cut_off)
    phase = Phase.UP_CUT if is_cut_off else Phase.UP_FAILED if child.status else Phase.UP_DONE
    journal.set_phase(entry, position, phase)
    outputs.discard()
    unit.spans.append(Span(label.removeprefix(unit.name) or "up", began, change.elapsed()))
    if is_cut_off and is_cancelled:
        raise GaveUp
    if is_cut_off:
        fault = f"`up` was stopped at its time limit of {step.timeout:g}s"
    elif child.status:
        fault = f"`up` {child.ending}"
    if fault:
        raise Failed(label, fault, capture.last_lines())


async def _let_finish(
    unit: Unit, position: int, child: Child, change: Change, deadline: float | None
) -> None:
    """A cancelled step that would end in doubt gets time to end by itself."""
    step = unit.component.steps[position]
    if step.idempotent and not step.outputs:
        return
    patience = unit.component.stop_timeout
    if deadline is not None:
        patience = min(patience, deadline - now())
    if step.idempotent:  # it is in doubt only for as long as an output is missing
        give_up = now() + patience
        outputs = OutputFile(unit, position)
        while outputs.collect(is_cut_off=True) and now() < give_up:
            if await first(child.exited, change.hurried, timeout=0.02):
                return
        return
    unit.tell("starting", f"has up to {patience:.3g}s to finish, or its `down` is in doubt")
    await first(child.exited, change.hurried, timeout=patience)


async def run_down(unit: Unit, position: int, change: Change) -> None:
    """Raises Failed. The journal then tells whether it is still owed, or in doubt."""
    step, entry, journal = unit.component.steps[position], unit.entry, unit.runtime.journal
    label, mark = unit.component.step_label(position), unit.down_mark(position)
    assert step.down
    with ExitStack() as cleanup:
        try:
            launch = _launch_for_down(unit, change.request.force, cleanup)
            with _recorded(unit, position, Phase.DOWN_RUNNING):
                child, capture = unit.spawn(step.down, launch, mark, unit.log.write)
        except RevlError as error:
            mark_failed_to_undo(unit, position)
            raise Failed(label, f"`down` did not start: {error}") from None
        await first(child.exited, change.abandoned, timeout=step.down_timeout)
        is_cut_off = not child.exited
        if is_cut_off:
            await unit.stop(mark, change.hurried, child.pid)
    capture.drain()
    unit.log.end_line()
    phase = Phase.DOWN_CUT if is_cut_off else Phase.DOWN_FAILED if child.status else Phase.UNDONE
    journal.set_phase(entry, position, phase)
    if phase is not Phase.UNDONE:
        why = "on request" if change.abandoned else f"at its time limit of {step.down_timeout:g}s"
        ending = f"was stopped {why}" if is_cut_off else child.ending
        raise Failed(label, f"`down` {ending}", capture.last_lines())


def _launch_for_down(unit: Unit, force: bool, cleanup: ExitStack) -> Launch:
    launch = unit.launch()
    if os.path.isdir(launch.cwd):
        return launch
    if not force:  # a relative path in the command would mean something else anywhere else
        raise RevlError(f"its folder {launch.cwd} is gone; --force runs it in an empty one")
    try:
        empty = tempfile.TemporaryDirectory(prefix="revl-empty.", ignore_cleanup_errors=True)
        folder = cleanup.enter_context(empty)
        if launch.account:
            os.chown(folder, launch.account.uid, launch.account.gid)
    except OSError as error:
        raise RevlError(f"no empty folder can be made for it: {error.strerror}") from None
    return launch._replace(cwd=folder, variables={**launch.variables, "PWD": folder})


def mark_failed_to_undo(unit: Unit, position: int) -> None:
    """For a `down` that could not start. A doubt is not settled by that."""
    if unit.entry.debt(position) is Debt.OWED:
        unit.runtime.journal.set_phase(unit.entry, position, Phase.DOWN_FAILED)


@contextmanager
def _recorded(unit: Unit, position: int, phase: Phase) -> Iterator[None]:
    """Write ahead, and take the record back if the command then does not start."""
    journal, before = unit.runtime.journal, unit.entry.phases.get(position)
    journal.set_phase(unit.entry, position, phase)
    try:
        journal.commit(sync=unit.component.steps[position].down is not None)
        yield
    except RevlError:
        journal.set_phase(unit.entry, position, before)
        raise
