"""Gets a step's result by the cheapest way: it is there, it is in the cache, or `up` makes it."""

import os
import shlex
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import Any, TypeVar

from revl.core.engine import GaveUp
from revl.core.engine.flags import first
from revl.core.errors import RevlError
from revl.decisions.component_diff import is_done
from revl.decisions.fingerprints import DOUBT, digest
from revl.decisions.record_updates import record_outdated
from revl.host.output.capture import Sink
from revl.host.process.accounts import find_account
from revl.state.cache.entries import Origin, remove_unfinished_restores
from revl.state.cache.result_files import OldFiles, paths_in, scan
from revl.state.cache.step_stamps import NO_SUCCESS, LastRun
from revl.state.journal.records import Flaw, Phase
from revl.supervisor.runtime.change import Failed
from revl.supervisor.runtime.reuse import FRESH, NO_INPUT_FILES, RESTARTED, Reuse, Source, Verdict
from revl.supervisor.runtime.rivals import Rival, rival_for
from revl.supervisor.runtime.shared_step import sharers_of
from revl.supervisor.runtime.step import LiveStep

T = TypeVar("T")
_PAUSE_FOR_A_LOCK = 0.02
_PAUSE_FOR_A_RIVAL = 0.1


class UnreadableInput(Failed):
    pass


class StepResult:
    def __init__(self, step: LiveStep, serial: int) -> None:
        self.step = step
        self.position = step.position
        self._component = step.component
        self._change = step.change
        self._serial = serial

    async def obtain(self, sink: Sink, reason: str = "") -> None:
        """For a step with `inputs` or `creates`. Raises Failed or GaveUp."""
        component, change, cause = self._component, self._change, ""
        if self._is_done and not change.reads_inputs:
            return
        reuse, forced_by = self.reuse(), FRESH if change.is_fresh else ""
        forced_by = RESTARTED if component.name in change.restarted else forced_by
        while True:
            async with self._locked(reuse):
                earlier = component.record.steps.get(self.position)
                if self._is_done or (earlier and earlier.is_lost):
                    cause = await self._why_due_again(reuse)
                if self._is_done:
                    return
                verdict = await self.read(partial(reuse.verdict, forced_by))
                if change.cancelled:
                    raise GaveUp
                if verdict.source is Source.SKIPPED:
                    await self._skip(reuse, verdict)
                    return
                if not (rival := await self._rival(reuse, verdict)):
                    cause = cause or verdict.reason
                    if verdict.last.edited and not forced_by:
                        edited = os.path.relpath(verdict.last.edited, reuse.folder)
                        cause += f" (`up` may overwrite the edit of {edited})"
                        await self._save_edits(reuse, verdict.last)
                    component.begin(cause or reason)
                    verdict = verdict._replace(reason=cause)
                    await self._rebuild(reuse, verdict, sink)
                    return
            await self._outwait(rival, reuse, verdict)  # unlocked, as its `down` takes the lock

    async def adopt(self) -> None:
        """An `up` that outlived its supervisor is not repeated, but nobody watched its inputs."""
        was_up = self.step.record.phase is Phase.UP_RUNNING
        await self.step.adopt()
        if was_up and self.step.declaration.creates and self._is_done:
            reuse = self.reuse()
            if reuse.stamp.try_lock() and reuse.stamp.last().problem == NO_SUCCESS:
                run = LastRun({**self.step.record.basis, DOUBT: ""}, Flaw.MIXED)
                await self.read(lambda: reuse.stamp.write(run, scan(reuse.paths)))
            reuse.stamp.unlock()

    def reuse(self) -> Reuse:
        component, environment = self._component, self.step.environment()
        records, precedents = component.stack.records, self._change.precedents
        return Reuse(records, component.record, self.position, environment, precedents)

    async def read(self, work: Callable[[], T]) -> T:
        try:
            return await self._component.machine.in_thread(work)
        except RevlError as error:
            raise UnreadableInput(self.step.label, f"`up` did not start: {error}") from None

    def note(self, source: Source, reason: str) -> None:
        if source is Source.SKIPPED:
            text = f"skipped, {reason or 'as it is up to date'}"
        elif source is Source.RESTORED:
            text = "restored from the cache"
        else:
            text = f"ran, as {reason}" if reason else ""
        if text:
            self._component.notes.append(self.step.remark(text))
        if source is not Source.RUN:
            self._change.result.reused[self.step.label] = source.value

    async def _store(self, reuse: Reuse, key: str) -> None:
        """A boot does not fail for want of a copy."""
        stack, limit = self._component.stack, self._component.record.context.caller.cache_size
        origin = Origin(self.step.label, stack.location.manifest, reuse.checkout)
        self._change.caches_to_trim[reuse.root] = limit
        try:
            await stack.machine.in_thread(
                lambda: reuse.cache.store(key, reuse.paths, origin, limit)
            )
        except OSError as error:
            self._tell_not_stored(str(error.strerror))

    def _tell_not_stored(self, why: str) -> None:
        self._component.stack.notice(f"{self.step.label} was not stored in the cache: {why}")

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
            if isinstance(error, FileExistsError):
                return False
            raise Failed(self.step.label, f"its result could not be restored: {error}") from None
        finally:
            copies.discard()
        return True

    @property
    def _is_done(self) -> bool:
        return is_done(self.step.declaration, self._component.record.steps.get(self.position))

    async def _why_due_again(self, reuse: Reuse) -> str:
        """Empty if it stays as it is. The boot fails if only a `down` could make it current."""
        component, done, change = self._component, self.step.record, self._change
        now = await self.read(reuse.verdict)
        cause = reuse.why_outdated(done, now, change.is_fresh)
        if record_outdated(
            component.journal, component.name, self.position, cause, change.dependants
        ):
            return cause
        if cause:
            change.result.error = (
                f"{self.step.label} is stale, as {cause}. It has a `down` and is not "
                f"idempotent, so it was kept; {self._restart_command} undoes it and runs it again"
            )
        elif now.last.edited:
            component.stack.notice(f"{self.step.label} is kept, {self._despite(reuse, now.last)}")
        if now.last.flaw != done.flaw:
            self._update(flaw=now.last.flaw)
        return ""

    @property
    def _restart_command(self) -> str:
        return f"`revl restart {shlex.quote(self._component.name)}`"

    def _despite(self, reuse: Reuse, last: LastRun) -> str:
        edited = os.path.relpath(last.edited, reuse.folder)
        damage = f" and {last.problem}" if last.problem else ""
        return f"although {edited} was edited{damage}; {self._restart_command} makes it anew"

    async def _save_edits(self, reuse: Reuse, last: LastRun) -> None:
        from revl.state.cache.saved_edits import save_edits

        try:
            folder = await self.read(partial(save_edits, reuse.root, last.edits))
        except OSError as error:
            cause = f"`up` did not start, as the edits to its result cannot be copied: {error}"
            raise Failed(self.step.label, cause) from None
        self._component.stack.notice(f"{self.step.label}: your edits are copied to {folder}")

    async def _skip(self, reuse: Reuse, verdict: Verdict) -> None:
        self._component.begin(is_told=False)
        self.step.count_as_done(self._serial, verdict.recorded, is_skipped=True)
        self._update(flaw=verdict.last.flaw)
        # The private stack that made it may end first, and then leaves its `down` to this one.
        for other, theirs in await sharers_of(self._component, self.position):
            if other.is_private and not all(step.is_skipped for step in theirs):
                self._update(is_skipped=False)
        self.note(Source.SKIPPED, self._despite(reuse, verdict.last) if verdict.last.edited else "")

    async def _rival(self, reuse: Reuse, verdict: Verdict) -> Rival | None:
        """Raises Failed for one that will not end by itself."""
        if not reuse.paths:
            return None
        stack = self._component.stack
        is_private = self._component.record.context.settings.is_private

        def find() -> Rival | None:
            others, host = stack.neighbours.read(reuse.root), stack.machine.identity
            return rival_for(reuse.paths, verdict.recorded, others, host, is_private)

        rival = await self.read(find)
        if rival and not rival.will_end:
            raise Failed(self.step.label, f"{rival.cause}. {rival.advice}")
        return rival

    async def _outwait(self, rival: Rival, reuse: Reuse, verdict: Verdict) -> None:
        self._component.stack.notice(f"{self.step.label} waits, as {rival.cause}")
        while await self._rival(reuse, verdict):
            if await first(self._change.halted, timeout=_PAUSE_FOR_A_RIVAL):
                raise GaveUp

    async def _rebuild(self, reuse: Reuse, verdict: Verdict, sink: Sink) -> None:
        if not reuse.paths:
            await self._restore_or_run(reuse, verdict, sink)
            await self._has_trusted_inputs(reuse, verdict)
            return
        await self.read(reuse.stamp.erase)
        with closing(await self.read(lambda: OldFiles(reuse.paths, reuse.step.cache))) as old:
            if await self._restore_or_run(reuse, verdict, sink) is Source.RESTORED:
                run = LastRun(verdict.recorded)
                await self.read(lambda: reuse.stamp.write(run, scan(reuse.paths)))
            else:
                await self._keep(reuse, verdict, old)

    async def _restore_or_run(self, reuse: Reuse, verdict: Verdict, sink: Sink) -> Source:
        source, key = verdict.source, digest(verdict.recorded)
        if source is Source.RESTORED:
            key, user = reuse.cache.find(key, reuse.checkout) or key, self.step.environment().user
            record = partial(self.step.count_as_done, self._serial, verdict.recorded)
            if not await self.restore(reuse, key, reuse.paths, user, record):
                source = Source.RUN
        self.note(source, verdict.reason)
        if source is Source.RUN:
            await self.step.up(self._serial, sink, verdict.recorded)
        return source

    async def _keep(self, reuse: Reuse, verdict: Verdict, old: OldFiles) -> None:
        """After its `up`: record the files of the result, and store it if it is fit for others."""
        is_trusted = await self._has_trusted_inputs(reuse, verdict)
        if not is_trusted and DOUBT not in self.step.record.basis:
            return
        fingerprint = verdict.recorded if is_trusted else {**verdict.recorded, DOUBT: ""}

        def write_stamp() -> tuple[LastRun, str]:
            found = scan(reuse.paths)
            untouched = old.untouched(found)
            remnant = old.remnant_in(found, untouched)
            if verdict.last.files and untouched:  # what others added is no part of the result
                for path in set(untouched) - paths_in(verdict.last.files):
                    del found[path]
            run = LastRun(fingerprint, Flaw.MIXED if remnant else Flaw.NONE, reuse.precedent.flaw)
            reuse.stamp.write(run, found)
            return run, remnant

        run, remnant = await self.read(write_stamp)
        self._update(flaw=run.flaw)
        if reuse.lacks_input_files:
            label = self.step.label
            self._component.stack.notice(f"{label} is never skipped or cached, as {NO_INPUT_FILES}")
        elif not (reuse.step.cache and is_trusted):
            return
        elif remnant:
            shown = os.path.relpath(remnant, reuse.folder)
            self._tell_not_stored(f"{shown} may hold something from an earlier run")
        elif run.flaw:
            self._tell_not_stored("it was built on a result that a clean checkout would not have")
        else:
            await self._store(reuse, digest(fingerprint))

    async def _has_trusted_inputs(self, reuse: Reuse, verdict: Verdict) -> bool:
        """Whether they held still while it ran. If not, its record is made to match nothing."""
        versions, recorded = reuse.versions, self.step.record.basis
        try:
            now = await self.read(reuse.read_basis)
        except Failed:
            now = {}
        if changed := [part for part, found in verdict.basis.items() if now.get(part) != found]:
            # Nobody knows what it read, so neither its result nor one made from that may match.
            self._update(basis={**recorded, **{part: os.urandom(16).hex() for part in changed}})
            return False
        is_own_doing = verdict.last.fingerprint == {**recorded, DOUBT: ""}  # as it happened twice
        if reuse.versions != versions and not is_own_doing:
            self._update(basis={**recorded, DOUBT: os.urandom(16).hex()})
            return False
        return True

    def _update(self, **changes: Any) -> None:
        self._component.journal.update_step(self._component.name, self.position, **changes)

    @asynccontextmanager
    async def _locked(self, reuse: Reuse) -> AsyncIterator[None]:
        stack = self._component.stack
        if not reuse.paths:
            yield
            return
        stack.neighbours.introduce(reuse.root)
        if not reuse.stamp.try_lock():
            stack.notice(f"{self.step.label} waits for another that creates the same")
            while not reuse.stamp.try_lock():
                if await first(self._change.cancelled, timeout=_PAUSE_FOR_A_LOCK):
                    raise GaveUp
        try:
            remove_unfinished_restores(reuse.paths)
            if reuse.step.cache and not self._change.has_swept_drafts:
                self._change.has_swept_drafts = True
                reuse.cache.remove_abandoned_drafts()  # they may be what fills the disk
            yield
        finally:
            stack.journal.try_commit()  # so that the next to lock it sees that it is in use
            reuse.stamp.unlock()
