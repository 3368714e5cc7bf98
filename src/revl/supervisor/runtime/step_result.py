"""Gets a step's result by the cheapest way: it is there, it is in the cache, or `up` makes it."""

import os
import shlex
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from revl.core.engine import GaveUp
from revl.core.engine.flags import first
from revl.core.errors import RevlError
from revl.decisions.component_diff import is_done
from revl.decisions.fingerprints import DOUBT, digest
from revl.decisions.record_updates import record_outdated
from revl.host.output.capture import Sink
from revl.host.process.accounts import find_account
from revl.manifest.model import Variables
from revl.state.cache.entries import remove_unfinished_restores
from revl.state.cache.step_stamps import NO_SUCCESS
from revl.state.journal.records import Phase
from revl.supervisor.runtime.change import Failed
from revl.supervisor.runtime.reuse import FRESH, RESTARTED, Reuse, Source
from revl.supervisor.runtime.step import LiveStep

T = TypeVar("T")
_PAUSE_FOR_A_LOCK = 0.02


class StepResult:
    def __init__(self, step: LiveStep, serial: int) -> None:
        self.step = step
        self.position = step.position
        self._component = step.component
        self._change = step.change
        self._serial = serial

    async def obtain(self, sink: Sink, reason: str = "") -> None:
        """Does nothing for a step that is done and up to date. Raises Failed or GaveUp."""
        component, declared = self._component, self.step.declaration
        was_done = is_done(declared, component.record.steps.get(self.position))
        if declared.inputs or declared.creates:
            await self._obtain_by_inputs(was_done, sink, reason)
        elif not was_done:
            component.begin(reason)
            await self.step.up(self._serial, sink)

    async def adopt(self) -> None:
        """An `up` that outlived its supervisor is not repeated, but nobody watched its inputs."""
        was_up = self.step.record.phase is Phase.UP_RUNNING
        await self.step.adopt()
        done = self._component.record.steps.get(self.position)
        declared = self.step.declaration
        if was_up and done and declared.creates and is_done(declared, done):
            success = self.reuse().success
            if success.try_lock() and success.last()[1] == NO_SUCCESS:
                success.write({**done.basis, DOUBT: ""})
            success.unlock()

    def reuse(self) -> Reuse:
        component, waited_for = self._component, self._change.waited_for(self._component.name)
        records, environment = component.stack.records, self.step.environment()
        return Reuse(records, component.record, self.position, environment, waited_for)

    async def read(self, work: Callable[[], T]) -> T:
        try:
            return await self._component.machine.in_thread(work)
        except RevlError as error:
            raise Failed(self.step.label, f"`up` did not start: {error}") from None

    def note(self, source: Source, reason: str) -> None:
        words = {
            Source.SKIPPED: "skipped, as it is up to date",
            Source.RESTORED: "restored from the cache",
        }
        if text := words.get(source, reason and f"ran, as {reason}"):
            own = self.step.label.removeprefix(self._component.name)
            self._component.notes.append(f"{own} {text}".strip())
        if source is not Source.RUN:
            self._change.result.reused[self.step.label] = source.value

    async def store(self, reuse: Reuse, key: str, paths: Sequence[str]) -> None:
        """A boot does not fail for want of a copy."""
        stack, label = self._component.stack, self.step.label
        limit, manifest = self._component.record.context.caller.cache_size, stack.location.manifest
        try:
            await stack.machine.in_thread(
                lambda: reuse.cache.store(key, paths, label, manifest, limit)
            )
        except OSError as error:
            stack.notice(f"{label} was not stored in the cache: {error.strerror}")

    async def restore(
        self, reuse: Reuse, key: str, paths: Sequence[str], user: str, record: Callable[[], None]
    ) -> bool:
        """The journal has it before the paths appear, so no kill hides a `down` that is owed."""
        account = find_account(user)
        owner = (account.uid, account.gid) if account else None
        copies = await self._component.machine.in_thread(
            lambda: reuse.cache.copy_out(key, paths, owner)
        )
        if copies is None:
            return False
        journal, before = self._component.journal, self._component.record.steps.get(self.position)
        try:
            record()
            self._update(is_due=True)  # so that after a kill, the next boot finishes it
            journal.commit(sync=self.step.declaration.down is not None)
            copies.put_in_place()
            self._update(is_due=False)
        except (RevlError, OSError) as error:
            journal.set_step(self._component.name, self.position, before)
            if isinstance(error, FileExistsError) and not reuse.step.role:
                return False
            raise Failed(self.step.label, f"its result could not be restored: {error}") from None
        finally:
            copies.discard()
        return True

    async def _obtain_by_inputs(self, was_done: bool, sink: Sink, reason: str) -> None:
        component, reuse, change = self._component, self.reuse(), self._change
        async with self._locked(reuse):
            cause = await self._why_due_again(reuse) if was_done else ""
            if was_done and not cause:
                return
            basis = await self.read(reuse.read_basis)
            forced_by = FRESH if change.is_fresh else ""
            forced_by = RESTARTED if component.name in change.restarted else forced_by
            source, why = reuse.verdict(basis, forced_by)
            recorded = reuse.to_record(basis)
            if change.cancelled:
                raise GaveUp
            if source is Source.SKIPPED:
                component.begin(is_told=False)
                self.step.count_as_done(self._serial, recorded, is_skipped=True)
                self.note(source, "")
                return
            component.begin(cause or why or reason)
            await self._rebuild(reuse, basis, source, cause or why, sink)

    async def _rebuild(
        self, reuse: Reuse, basis: Variables, source: Source, why: str, sink: Sink
    ) -> None:
        last = reuse.success.last()[0] if reuse.paths else {}
        await self.read(reuse.success.erase)
        if await self._restore_or_run(reuse, basis, source, why, sink) is Source.RESTORED:
            reuse.success.write(self.step.record.basis)
        else:
            await self._keep(reuse, basis, last)

    async def _restore_or_run(
        self, reuse: Reuse, basis: Variables, source: Source, why: str, sink: Sink
    ) -> Source:
        recorded = reuse.to_record(basis)
        if source is Source.RESTORED and not await self._restore_own(reuse, recorded):
            source = Source.RUN
        self.note(source, why)
        if source is Source.RUN:
            await self.step.up(self._serial, sink, recorded)
        return source

    async def _why_due_again(self, reuse: Reuse) -> str:
        """Empty if it stays as it is. The boot fails if only a `down` could make it current."""
        component, done, change = self._component, self.step.record, self._change
        if not change.reads_inputs:
            return ""
        cause = await self.read(lambda: reuse.why_outdated(done, change.is_fresh))
        if record_outdated(
            component.journal, component.name, self.position, cause, change.dependants
        ):
            return cause
        if cause:
            change.result.error = (
                f"{self.step.label} is stale, as {cause}. It has a `down` and is not "
                f"idempotent, so it was kept; `revl restart {shlex.quote(component.name)}` "
                "undoes it and runs it again"
            )
        return ""

    async def _restore_own(self, reuse: Reuse, fingerprint: Variables) -> bool:
        key, user = digest(fingerprint), self.step.environment().user
        return await self.restore(
            reuse,
            key,
            reuse.paths,
            user,
            lambda: self.step.count_as_done(self._serial, fingerprint),
        )

    async def _keep(self, reuse: Reuse, basis: Variables, last: Variables) -> None:
        """After its `up`. `last` is the success that was on record before."""
        stamps, recorded = reuse.stamps, self.step.record.basis
        if changed := await self._changed(reuse, basis):
            # Nobody knows what it read, so neither its result nor one made from that may match.
            unknown = {part: os.urandom(16).hex() for part in changed}
            self._update(basis={**recorded, **unknown})
        elif reuse.stamps != stamps and last != {**recorded, DOUBT: ""}:  # twice is its own doing
            self._update(basis={**recorded, DOUBT: os.urandom(16).hex()})
            reuse.success.write({**recorded, DOUBT: ""})
        elif reuse.paths:
            reuse.success.write(recorded)
            if reuse.step.cache:
                await self.store(reuse, digest(recorded), reuse.paths)

    async def _changed(self, reuse: Reuse, basis: Variables) -> list[str]:
        try:
            now = await self.read(reuse.read_basis)
        except Failed:
            now = {}
        return [part for part in basis if now.get(part) != basis[part]]

    def _update(self, **changes: Any) -> None:
        self._component.journal.update_step(self._component.name, self.position, **changes)

    async def has_same_inputs(self, reuse: Reuse, basis: Variables) -> bool:
        return not await self._changed(reuse, basis)

    @asynccontextmanager
    async def _locked(self, reuse: Reuse) -> AsyncIterator[None]:
        if not reuse.success.try_lock():
            self._component.stack.notice(
                f"{self.step.label} waits for another that creates the same"
            )
            while not reuse.success.try_lock():
                if await first(self._change.cancelled, timeout=_PAUSE_FOR_A_LOCK):
                    raise GaveUp
        try:
            remove_unfinished_restores(reuse.paths)
            if reuse.step.cache:
                reuse.cache.remove_abandoned_drafts()
            yield
        finally:
            reuse.success.unlock()
