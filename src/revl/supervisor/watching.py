"""Keeps a watch on the files that the records name, and acts once no change is under way."""

import os
import time
from asyncio import sleep
from collections.abc import Callable, Iterator
from contextlib import suppress

from revl.core.engine.flags import first
from revl.decisions.self_triggers import Reaction, SelfTriggers
from revl.decisions.service_states import ServiceEvent
from revl.host.files.file_watcher import FileWatcher
from revl.host.files.folder_swap import companions_of
from revl.host.files.watched_files import FileChange, Watch, WatchedFiles
from revl.host.output.lines import visible
from revl.manifest.syntax.path_patterns import with_exclusions
from revl.manifest.templates import expand
from revl.protocol import Refresh
from revl.servers.folders import claim_link
from revl.state.cache.step_stamps import real_paths
from revl.state.journal.records import Actual, ComponentRecord, State, Wanted
from revl.state.lost_folders import has_lost_its_folder
from revl.supervisor.operations.env_reload import reload_env_files
from revl.supervisor.runtime.change import Change
from revl.supervisor.runtime.component import real_folder
from revl.supervisor.runtime.stack import LiveStack

_PATIENCE_WITH_A_WALK = 5.0  # a boot then returns, and the walk goes on


class _Watched:
    """What is known of one component."""

    def __init__(self) -> None:
        self.watches: list[Watch] = []
        self.unjudged: list[FileChange] = []
        self.held: list[FileChange] = []  # until the files are quiet
        self.is_waited_for = False
        self.triggers = SelfTriggers()
        self.refreshed = 0.0  # when its steps last ran again

    def follow(self, watches: list[Watch]) -> None:
        """A save that is still to be acted on stays so, unless its pattern is gone."""
        self.watches = watches
        self.unjudged = [change for change in self.unjudged if self.covers(change)]
        self.held = [change for change in self.held if self.covers(change)]

    def covers(self, change: FileChange) -> bool:
        return any(one.key == change.watch.key for one in self.watches)


class Watching:
    def __init__(self, stack: LiveStack, wake: Callable[[], None]) -> None:
        """`wake` asks for a call of `act`."""
        self.disturbed: set[str] = set()  # a save has given each a new process
        self._stack = stack
        self._wake = wake
        self._watched: dict[str, _Watched] = {}
        self._watcher: FileWatcher | None = None
        self._unchecked: set[str] = set()  # their inputs may have changed unseen
        self._files_at_start: dict[str, WatchedFiles] = {}  # of services that are not yet watched
        self._problem = ""

    async def list_files(self, name: str) -> None:
        """Before a service starts, as a file that is deleted during the boot leaves no trace."""
        if name not in self._watched:
            record = self._stack.records.components[name]
            watches = list(self._watches_of(record, self._own_files()))
            with suppress(OSError):  # the watcher reports it
                files = await self._stack.machine.in_thread(lambda: WatchedFiles(watches))
                self._files_at_start[name] = files

    async def follow_records(self, change: Change) -> None:
        """After each change. A problem is known on return, so its client hears of it."""
        stack, live = self._stack, self._stack.records.components
        if isinstance(change.request, Refresh):
            self._conclude(change, change.request)
        records = [
            record
            for record in live.values()
            if record.declaration.watch or record.declaration.watches_inputs
            if record.follows_files and not stack.is_orphaned
        ]
        own = self._own_files() if records else ()
        wanted = {record.name: list(self._watches_of(record, own)) for record in records}
        before = {name: watched.watches for name, watched in self._watched.items()}
        earlier, self._files_at_start = list(self._files_at_start.values()), {}
        if wanted == before:
            return
        for name in wanted.keys() | before.keys():
            self._note(name, "")
            if name not in wanted:
                del self._watched[name]
        for name, watches in wanted.items():
            self._watched.setdefault(name, _Watched()).follow(watches)
        if self._watcher:
            self._watcher.close()
        stack.is_watching, self._problem = bool(wanted), ""
        if wanted:
            everything = [watch for watches in wanted.values() for watch in watches]
            self._watcher = FileWatcher(
                everything, self._catch_up, self._hear, self._on_problem, self._watcher, earlier
            )
            await first(self._watcher.has_begun, timeout=_PATIENCE_WITH_A_WALK)

    def act(self) -> Refresh | None:
        """Restarts services as a crash would, outside any change, so that the next save can too.

        Returns the change that steps need, if any.
        """
        stack, names = self._stack, []
        for name, watched in self._watched.items():
            if not (watched.unjudged or watched.held):
                continue
            record = stack.records.components[name]
            if not (changes := self._take_due(record, watched)):
                continue
            is_gone = not os.path.isdir(record.context.settings.folder)
            if is_gone or has_lost_its_folder(stack.location, stack.records):
                continue
            component, cause = stack.component(name), _described(changes)
            self._note(name, self._problem)
            has_new_values = reload_env_files(stack, name, [one.path for one in changes])
            is_serving = record.declaration.watch and record.service.wanted is Wanted.UP
            if is_serving and not has_new_values:
                component.log.note(f"{cause}; restarting")
                component.tell("restarting", cause)
                self.disturbed.add(name)
                stack.service(name).post(ServiceEvent.RESTART)
            else:
                component.log.note(cause)
                watched.refreshed = time.time()
                names.append(name)
        names += self._unchecked.intersection(self._watched).difference(names)
        self._unchecked.clear()
        return Refresh(names) if names else None

    def _own_files(self) -> tuple[str, ...]:
        """What revl writes, or has a service write, is never a change."""
        stack = self._stack
        paths = {stack.location.state_root}
        for name, record in stack.records.components.items():
            paths.add(record.context.caller.cache_root)
            if record.instance:
                paths.update((record.instance.data, *companions_of(record.instance.data)))
                paths.add(claim_link(record.instance.data))
            declaration = record.declaration
            for template in filter(None, (declaration.log_file, declaration.pid_file)):
                environment = stack.component(name).environment()
                with suppress(ValueError):  # which its start has reported
                    if path := expand(template, environment.variables.get):
                        paths.add(os.path.join(environment.cwd, path))
        paths.discard("")
        return tuple(sorted([*map(os.path.realpath, paths), *map(os.path.normpath, paths)]))

    def _watches_of(self, record: ComponentRecord, own: tuple[str, ...]) -> Iterator[Watch]:
        declaration, root = record.declaration, record.context.settings.folder
        folder = real_folder(self._stack.component(record.name).environment())
        for pattern, excluded in with_exclusions(declaration.watch).items():
            yield Watch(record.name, pattern, folder, root, own, excluded, skips_git_ignored=True)
        if not declaration.watches_inputs:
            return
        for step in declaration.steps:
            left_out = (*own, *real_paths(folder, step.creates))
            for pattern, excluded in with_exclusions(step.inputs).items():
                yield Watch(record.name, pattern, folder, root, left_out, excluded)

    def _catch_up(self, newest: list[FileChange]) -> None:
        """With what was saved during the boot, or while no supervisor was alive."""
        live = self._stack.records.components
        records = [live[name] for name in self._watched if name in live]
        services = {one.name for one in records if one.declaration.watch and one.service.began}
        self._unchecked.update(
            one.name
            for one in records
            if one.declaration.watches_inputs and one.state is State.UP and not one.is_outdated
        )
        self._hear([change for change in newest if change.watch.name in services])

    def _hear(self, changes: list[FileChange]) -> None:
        for change in changes:
            if (watched := self._watched.get(change.watch.name)) and watched.covers(change):
                watched.unjudged.append(change)
        self._wake()

    def _take_due(self, record: ComponentRecord, watched: _Watched) -> list[FileChange]:
        service, is_service = record.service, bool(record.declaration.watch)
        # The user's stop holds, and a service that is stopping has its next process yet to come.
        if is_service and (record.is_stopped or service.actual is Actual.STOPPING):
            watched.unjudged, watched.held = [], []
            return []
        began = service.began if is_service else watched.refreshed
        # A step's inputs are compared by content, so none of their changes is too old to count.
        unseen = [one for one in watched.unjudged if one.when > began or not is_service]
        watched.unjudged = []
        watched.held = [one for one in watched.held if one.when > began or not is_service]
        if unseen:
            paths = {change.path for change in unseen}
            edited = paths - {change.path for change in unseen if not change.is_edit}
            verdict = watched.triggers.judge(began, max(one.when for one in unseen), paths, edited)
            if verdict is Reaction.FOLLOW:
                watched.held = []
                return unseen
            self._tell_of_loop(record, unseen, verdict)
            watched.held = unseen if verdict is Reaction.WAIT else []
        if watched.held and time.time() >= watched.triggers.quiet_at:
            held, watched.held = watched.held, []
            return held
        if watched.held and not watched.is_waited_for:
            watched.is_waited_for = True
            self._stack.tasks.start_soon(self._wake_when_quiet, watched)
        return []

    async def _wake_when_quiet(self, watched: _Watched) -> None:
        await sleep(max(watched.triggers.quiet_at - time.time(), 0))
        watched.is_waited_for = False
        self._wake()

    def _tell_of_loop(
        self, record: ComponentRecord, changes: list[FileChange], verdict: Reaction
    ) -> None:
        if record.watch_note == self._problem:  # once for each start
            does = "seems to trigger" if verdict is Reaction.WAIT else "triggers"
            so = "waits until that is quiet" if verdict is Reaction.WAIT else "ignores that"
            key = "watch" if record.declaration.watch else "inputs"
            self._announce(
                record.name,
                f"it {does} itself: {_described(changes)} after each of its last starts, so the "
                f"watch {so}. Write such files elsewhere, or narrow `{key}`",
            )

    def _conclude(self, change: Change, request: Refresh) -> None:
        live, result = self._stack.records.components, change.result
        self.disturbed.update(result.started, (failure.name for failure in result.failures))
        if result.cancelled:  # for another request, after which they are looked at again
            self._unchecked.update(request.names)
        if result.error:
            self._stack.notice(result.error)
            names = [name for name in request.names if name in live]
            for name in [name for name in names if live[name].is_outdated] or names:
                self._stack.component(name).log.note(result.error)

    def _on_problem(self, problem: str) -> None:
        self._problem = problem and f"its files are not watched: {problem}"
        for name in self._watched:
            self._announce(name, self._problem)

    def _announce(self, name: str, text: str) -> None:
        if self._note(name, text) and text:
            self._stack.component(name).log.note(text)
            self._stack.notice(f"{name}: {text}")

    def _note(self, name: str, text: str) -> bool:
        """For `revl status`. Tells whether that is news."""
        record = self._stack.records.components.get(name)
        if is_news := bool(record and record.watch_note != text):
            self._stack.journal.update(name, watch_note=text)
        return is_news


def _described(changes: list[FileChange]) -> str:
    shown = min(changes, key=lambda change: (not change.is_edit, change.path))
    others = len({change.path for change in changes}) - 1
    path = visible(os.path.relpath(shown.path, shown.watch.folder))
    return f"{path} and {others} more changed" if others else f"{path} changed"
