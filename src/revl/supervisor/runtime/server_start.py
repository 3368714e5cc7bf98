"""The one sequence of every built-in server: place it, make its data, start it, and set it up.

It goes by the note in the data more than by the journal, so it is right after any kill or restore.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from revl.core.engine import GaveUp
from revl.core.errors import RevlError, message_of
from revl.decisions.component_diff import Goal, is_done
from revl.decisions.fingerprints import digest
from revl.decisions.record_updates import record_refresh
from revl.host.files.folder_swap import commit, draft_of, settle
from revl.host.files.git_branch import branch_at
from revl.host.files.tree_copy import Progress, sync_tree
from revl.servers.data_folder import About, write_about
from revl.servers.earlier_data import notes_on_earlier_data
from revl.servers.folders import make_folder, owner_of
from revl.servers.instances import fixed_in
from revl.state.cache.entries import Origin
from revl.state.cache.spares import Original, lend
from revl.state.journal.records import Instance
from revl.supervisor.runtime.change import Change, Failed, NotStarted
from revl.supervisor.runtime.reuse import Source
from revl.supervisor.runtime.server_data import home_of, stop_server, with_progress
from revl.supervisor.runtime.server_placement import take_place
from revl.supervisor.runtime.server_scripts import run_script
from revl.supervisor.runtime.server_setup import SetupBasis
from revl.supervisor.runtime.setup_snapshot import SetupSnapshot
from revl.supervisor.runtime.stack import LiveStack

_NOT_SET_UP = "its data"  # in the basis of a `setup` that has yet to run on restored data


class ServerStart:
    _instance: Instance
    _about: About
    _snapshot: SetupSnapshot | None = None

    def __init__(
        self,
        stack: LiveStack,
        name: str,
        change: Change,
        reason: str,
        start: Callable[[], Awaitable[None]],
    ) -> None:
        """`start` has the service running, unless the user has stopped it."""
        component = self._component = stack.component(name)
        assert component.declaration.server
        self._server = component.declaration.server
        self._goal = Goal(component.declaration, component.record.context)
        self._stack = stack
        self._name = name
        self._change = change
        self._reason = reason
        self._start_service = start
        self._home = home_of(stack, self._goal)
        self._serials = stack.journal.new_serials(len(component.declaration.steps))
        self._init = component.declaration.position_of("init")
        self._setup = component.declaration.position_of("setup")

    async def run(self) -> None:
        """Raises Failed or GaveUp."""
        try:
            placement = await take_place(
                self._stack, self._change, self._goal, self._home, self._serials[0], self._reason
            )
            self._instance, about = placement.instance, placement.about
            basis = SetupBasis(self._stack, self._name, self._change)
            if about and not about.is_initialising:
                self._about = about
                await self._start_on_old_data(basis)
            else:
                await self._start_on_new_data(basis)
                await self._keep_original()
        except (RevlError, OSError) as error:
            raise Failed(self._name, message_of(error)) from None
        if self._component.began is not None and self._instance.version:
            self._component.notes.insert(0, f"{self._server.kind.name} {self._instance.version}")

    async def _start_on_new_data(self, basis: SetupBasis) -> None:
        self._begin()
        await self._stop()
        await basis.read()
        if self._instance.is_lasting and not self._change.is_replacing_data:
            self._change.result.notes += notes_on_earlier_data(self._goal.declaration, self._home)
        self._refresh_dependants()
        key = basis.key_in_cache(self._instance)
        self._about = About(
            self._server.kind.name,
            self._instance.version,
            is_of_fetched=bool(self._instance.package_folder),
            is_initialising=True,
            fixed=fixed_in(self._server.kind, self._instance.identity),
            init=self._digest_of_init(),
        )
        if key and not self._change.is_fresh and await self._restore(basis, key):
            await self._start()
            return
        await self._initialise()
        try:
            await self._start()
            if self._init is not None:
                await self._run_step(self._init, basis)
            self._note(is_initialising=False)
        except (Failed, GaveUp, OSError, RevlError):
            await self._stop()  # or someone could write to data that the next boot discards
            raise
        if self._setup is not None:
            await self._run_setup(basis, is_on_old_data=False)
        if key and await basis.has_held_still():
            await self._store(basis, key)

    async def _keep_original(self) -> None:
        """Now, before anything that needs the server can write to it."""
        if self._goal.context.settings.keeps_originals and self._server.kind.keep_original:
            with suppress(Failed):  # only a test that asks for a copy fails, and the log says why
                await self._run_script("keep_original", self._instance)

    async def _start_on_old_data(self, basis: SetupBasis) -> None:
        if self._init is not None:
            self._count_as_done(self._init, basis)
            if self._about.init != self._digest_of_init():
                self._note(init=self._digest_of_init())
                self._tell(
                    f"the new `init` of {self._name} runs only on new data, "
                    f"which {self._reset} makes"
                )
        if await self._puts_off_setup(basis):
            await self._start()
            return
        is_due = await self._is_setup_due(basis)
        if self._setup is not None and self._server.kind.in_memory and not is_due:
            await basis.read()  # any start repeats `setup`, and its inputs may have changed
            is_due = basis.is_of_other_inputs(self._about)
        if is_due and self._instance.is_lasting:
            await self._guard_old_data(basis)
        await self._start()
        is_lost = self._server.kind.in_memory and self._about.process != self._process
        if self._setup is not None and (is_due or (is_lost and self._is_running)):
            await basis.read()
            await self._run_setup(basis, is_on_old_data=True)

    async def _puts_off_setup(self, basis: SetupBasis) -> bool:
        """A migration might destroy the very rows that a restore is for. The next boot runs it."""
        if self._setup is None or not self._change.is_restoring:
            return False
        about, record = self._about, self._component.record
        if is_done(record.declaration.steps[self._setup], record.steps.get(self._setup)):
            return False  # its data was not replaced
        if self._server.kind.in_memory:
            await basis.read()
            if not basis.is_of_other_inputs(about):
                return False
        is_set_up = about.setup == basis.text and not about.has_setup_failed
        inputs = about.inputs if is_set_up else {_NOT_SET_UP: "restored"}
        step = self._stack.step(self._name, self._setup, self._change)
        step.count_as_done(self._serials[self._setup], inputs)
        return True

    async def _is_setup_due(self, basis: SetupBasis) -> bool:
        if self._setup is None:
            return False
        record, about, change = self._component.record, self._about, self._change
        done = record.steps.get(self._setup)
        if done and is_done(record.declaration.steps[self._setup], done):
            # The journal is ahead of the note after a kill, and after an upgrade.
            if (not about.setup or about.has_setup_failed) and _NOT_SET_UP not in done.basis:
                self._note(
                    setup=basis.text,
                    inputs=done.basis,
                    branch=self._branch,
                    has_setup_failed=False,
                    is_half_migrated=False,
                )
            if change.reads_inputs:
                await basis.read()
            is_due = change.is_fresh or (change.reads_inputs and basis.inputs != dict(done.basis))
        else:
            await basis.read()
            is_due = (
                change.is_fresh or self._server.kind.in_memory or not basis.is_applied_to(about)
            )
            if not is_due:
                self._begin()
                self._count_as_done(self._setup, basis)
                self._stack.result(self._name, self._setup, 0, change).note(Source.SKIPPED, "")
            return is_due
        if is_due:
            self._stack.journal.update_step(self._name, self._setup, is_due=True)
            self._refresh_dependants()
            self._reason = self._reason or basis.difference_from(done.basis)
            if self._stack.transcript:
                self._stack.transcript.causes.setdefault(self._name, self._reason)
        return is_due

    async def _guard_old_data(self, basis: SetupBasis) -> None:
        """Before a migration: take a snapshot, and name one that these inputs have had."""
        name, about = self._name, self._about
        snapshot = SetupSnapshot(self._stack, self._change, name, self._home, self._instance.data)
        self._snapshot = snapshot
        snapshot.name_the_way_back(about, basis.inputs, self._branch)
        if basis.is_applied_to(about) or self._stack.transcript:
            return
        is_repeat = basis.is_same_as(about) and about.branch == self._branch
        if is_repeat and await snapshot.is_too_large():
            self._tell(f"no snapshot of {name} was taken before `setup`, as it has more than 1 GB")
            return
        self._begin()
        await self._stop_cleanly()
        try:
            self._component.notes.append(f"snapshot {await snapshot.take()} taken")
        except (OSError, GaveUp) as error:
            await self._start_service()  # what needs it can go on with the old data
            if isinstance(error, GaveUp):
                raise
            raise RevlError(
                f"`setup` did not run, as no snapshot could be taken: {message_of(error)}"
            ) from None

    async def _initialise(self) -> None:
        draft, kind = draft_of(self._instance.data), self._server.kind
        try:
            await self._on_disk(lambda _: make_folder(draft, self._instance))
            if kind.initialise:
                await self._run_script("initialise", self._instance._replace(data=draft))
            await self._on_disk(lambda _: self._put_in_place(draft))
        finally:
            await self._on_disk(lambda _: settle(self._instance.data))

    async def _restore(self, basis: SetupBasis, key: str) -> bool:
        draft, cache = draft_of(self._instance.data), basis.cache
        if not cache.has(key):
            return False
        initialising = self._about
        self._about = self._set_up(initialising, basis)._replace(is_initialising=False)

        def restore(_: Progress) -> bool:
            try:
                if copies := cache.copy_out(key, [draft], owner_of(self._instance)):
                    copies.put_in_place()
                    self._borrow(copies.original, draft)
                    self._put_in_place(draft)
                return copies is not None
            finally:
                settle(self._instance.data)

        if not (self._stack.transcript or await self._on_disk(restore)):
            self._about = initialising
            return False
        for position in filter(None, (self._init, self._setup)):
            self._count_as_done(position, basis)
            self._stack.result(self._name, position, 0, self._change).note(Source.RESTORED, "")
        return True

    def _borrow(self, original: Original | None, data: str) -> None:
        if original and not self._instance.is_lasting:
            self._component.loan = lend(original, data, owner_of(self._instance))

    def _put_in_place(self, draft: str) -> None:
        write_about(draft, self._about, is_lasting=False)
        if self._instance.is_lasting:
            sync_tree(draft)
        commit(self._instance.data)

    async def _store(self, basis: SetupBasis, key: str) -> None:
        if self._stack.transcript:
            return
        await self._stop_cleanly()
        change, caller = self._change, self._goal.context.caller
        origin = Origin(self._goal.declaration.step_label(-1), self._stack.location.manifest, "")
        change.caches_to_trim[caller.cache_root] = caller.cache_size
        data = self._instance.data

        def store(_: Progress) -> None:
            self._borrow(basis.cache.store(key, [data], origin, caller.cache_size), data)

        try:
            await self._on_disk(store)
        except OSError as error:
            self._stack.notice(f"{origin.step} was not stored in the cache: {error.strerror}")
        await self._start_service()

    async def _start(self) -> None:
        await self._start_service()
        admitted = digest({**self._instance.identity, **self._server.lists})
        if not self._is_running:
            return
        if self._server.kind.admit and self._about.admitted != admitted:
            await self._run_script("admit", self._instance)
        self._note(admitted=admitted, version=self._instance.version or self._about.version)
        if added := set(self._server.added_packages).difference(self._about.packages):
            self._note(packages=sorted(added.union(self._about.packages)))

    async def _run_setup(self, basis: SetupBasis, is_on_old_data: bool) -> None:
        assert self._setup is not None
        if self._setup in self._component.record.steps:
            self._stack.journal.update_step(self._name, self._setup, is_due=True)
        self._stack.journal.commit()
        before = self._about
        is_half_migrated = before.is_half_migrated or basis.may_migrate(before)
        self._note(has_setup_failed=True, is_half_migrated=is_half_migrated)
        try:
            await self._run_step(self._setup, basis)
        except Failed as error:
            name, cause, log = error.failure
            if is_on_old_data and not isinstance(error, NotStarted):
                advice = f"Put what must run only once in `init`, or start anew with {self._reset}"
                if self._snapshot:
                    advice = self._snapshot.advice_after_failure(before, advice)
                cause += f". It ran on existing data. {advice}"
            raise Failed(name, cause, log) from None
        self._about = self._set_up(self._about, basis)
        self._note(has_setup_failed=False, is_half_migrated=False)

    def _set_up(self, about: About, basis: SetupBasis) -> About:
        return about._replace(
            setup=basis.text, inputs=basis.inputs, branch=self._branch, process=self._process
        )

    async def _run_step(self, position: int, basis: SetupBasis) -> None:
        step, process = self._stack.step(self._name, position, self._change), self._process
        role = step.declaration.role
        if not self._is_running:
            advice = f"run `revl start {self._name}`"
            raise Failed(step.label, f"`{role}` cannot run while it is stopped; {advice}")
        async with self._change.slots:
            if self._change.halted:
                raise GaveUp
            self._begin()
            self._component.tell("starting", f"running `{role}`")
            inputs = basis.inputs if role == "setup" else {}
            await step.up(self._serials[position], self._component.log.write, inputs)
        self._component.log.end_line()
        if not self._is_running or self._process != process:
            self._stack.journal.update_step(self._name, position, is_due=True)
            raise Failed(step.label, f"the server ended during `{role}`")

    async def _run_script(self, key: str, instance: Instance) -> None:
        if self._stack.transcript:
            self._stack.transcript.add(self._name, "up", f"({key}, built in)")
        else:
            await run_script(self._component, key, instance, self._change.cancelled)

    def _note(self, **changes: object) -> None:
        """Has the note in its data say so."""
        about = self._about._replace(**changes)  # type: ignore[arg-type]
        if about != self._about and not self._stack.transcript:
            write_about(self._instance.data, about, self._instance.is_lasting)
        self._about = about

    async def _on_disk(self, work: Callable[[Progress], object]) -> object:
        return await with_progress(self._stack, self._change, f"the data of {self._name}", work)

    async def _stop(self) -> bool:
        return await stop_server(self._stack, self._change, self._name)

    async def _stop_cleanly(self) -> None:
        if not await self._stop():
            raise Failed(self._name, "it did not stop cleanly, so its data may be incomplete")

    def _begin(self) -> None:
        self._component.begin(self._reason)

    def _tell(self, text: str) -> None:
        self._change.result.notes.append(text)

    def _refresh_dependants(self) -> None:
        if not self._change.is_replacing_data:  # which has its own rules for them
            record_refresh(self._stack.journal, self._change.dependants.get(self._name, ()))

    def _count_as_done(self, position: int, basis: SetupBasis) -> None:
        step = self._stack.step(self._name, position, self._change)
        done = self._component.record.steps.get(position)
        inputs = basis.inputs if position == self._setup else {}
        if not (done and is_done(step.declaration, done) and done.basis == inputs):
            step.count_as_done(self._serials[position], inputs)

    def _digest_of_init(self) -> str:
        return "" if self._init is None else digest(self._goal.declaration.steps[self._init].up)

    @property
    def _is_running(self) -> bool:
        return self._stack.service(self._name).is_running

    @property
    def _process(self) -> str:
        """Differs for each start of the server."""
        return str(self._component.record.service.began)

    @property
    def _branch(self) -> str:
        return branch_at(self._goal.context.settings.folder)

    @property
    def _reset(self) -> str:
        return f"`{self._stack.real_location.command('reset', self._name)}`"
