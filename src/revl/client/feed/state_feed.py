"""Follows a stack's state for a viewer, which sleeps until something changes.

One background thread iterates over a `Feed`, whose first update comes at once. Any thread may call
`close`, which ends the loop.

A live supervisor reports its events and each commit of the journal. File notifications tell of a
supervisor that appears, and of edits to the manifest's files. A feed changes nothing in the stack.
"""

import os
import select
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from revl.client.feed.subscription import Subscription
from revl.client.manifests import load_stack, read_loosely
from revl.client.status import Status, read_status, stale_against
from revl.client.target import Target
from revl.core.errors import RevlError
from revl.decisions.staleness import Stale
from revl.host.files.lock import lock_holder
from revl.host.files.path_changes import PathChanges
from revl.host.files.small_files import Signature, signature_of
from revl.manifest.model import Manifest, Variables
from revl.manifest.syntax.errors import ManifestError
from revl.manifest.syntax.sources import are_unedited
from revl.packages.lock_file import lock_path
from revl.protocol import Event, Result
from revl.state.journal.records import Records
from revl.state.locations.location import Location
from revl.state.lost_folders import named_data

_SECONDS_BETWEEN_UPDATES = 0.1
_SECONDS_BETWEEN_LOCK_CHECKS = 0.25


class Update(NamedTuple):
    status: Status
    progress: Mapping[str, Event]  # each component's latest, in the change under way or last made
    stale: Sequence[Stale]  # empty during a change
    problem: str  # why the journal or the manifest cannot be read; it may have several lines
    change: str = ""  # the kind under way, such as "boot", "restart" or "teardown"
    waits_for: Mapping[str, Sequence[str]] = {}  # by each component whose stage is "waiting"
    notice: str = ""  # the latest about the whole change
    result: Result | None = None  # of the last change, without its outputs
    manifest: Manifest | None = None  # as it is on disk, or as it last was without errors


class Feed:
    def __init__(self, target: Target) -> None:
        self._location = location = target.location
        self._changes = PathChanges()
        self._subscription = Subscription(location)
        self._manifest = _ManifestOnDisk(target)
        self._status = Status("down", None, Records(), False)
        self._state_files = [location.socket, location.progress, location.journal]
        self._seen: dict[str, Signature] = {}
        self._is_due = True

    def refresh(self) -> None:
        """Look again now, from any thread. Steps' `inputs` are not watched, and this reads them."""
        self._is_due = True
        self._changes.wake()

    def close(self) -> None:
        self._changes.stop()

    def __iter__(self) -> Iterator[Update]:
        changes, subscription, shown = self._changes, self._subscription, None
        try:
            while not changes.stopped.is_set():
                if self._has_news():
                    update = self._read()
                    if (contents := _contents_of(update)) != shown:
                        shown = contents
                        yield update
                    changes.stopped.wait(_SECONDS_BETWEEN_UPDATES)
                    continue
                channel = subscription.channel
                # The death of a supervisor that is not connected changes no file.
                is_unheard = self._status.supervisor is not None and not channel
                changes.wait(
                    _SECONDS_BETWEEN_LOCK_CHECKS if is_unheard else None,
                    [(channel.fileno(), select.POLLIN)] if channel else [],
                )
                changes.stopped.wait(_SECONDS_BETWEEN_UPDATES / 5)  # an editor's save has steps
        finally:
            subscription.close()
            changes.close()

    def _has_news(self) -> bool:
        location, subscription = self._location, self._subscription
        has_news = subscription.receive()
        paths = [*self._manifest.paths, *self._state_files]
        paths += named_data(self._status.records).values()
        paths += [] if subscription.is_accepted else [f"{location.journal}-wal"]
        self._changes.watch(paths)
        before, self._seen = self._seen, {path: signature_of(path) for path in paths}
        # A write is noticed before SQLite shows it to readers, so one more look follows.
        has_news, self._is_due = has_news or self._is_due, self._seen != before
        if not subscription.channel:
            try:
                location.check_owner()
                supervisor = lock_holder(location.lock)
            except (RevlError, OSError):  # which the read reports
                return has_news or self._is_due
            if supervisor != self._status.supervisor:
                has_news, subscription.is_refused = True, False
            if supervisor is not None and not subscription.is_refused:
                subscription.connect()
        return has_news or self._is_due

    def _read(self) -> Update:
        subscription, manifest = self._subscription, self._manifest
        stale: Sequence[Stale] = ()
        try:
            status = self._status = read_status(self._location)
            if status.supervisor is None:
                subscription.read_saved()
            manifest.update(status.records)
            if not status.is_busy:
                stale = stale_against(status.records, manifest.if_edited(status.records))
            problem = manifest.problem
        except (RevlError, OSError) as error:
            problem = str(error)
        progress = dict(subscription.events)
        notice = progress.pop("", None)
        return Update(
            self._status,
            progress,
            stale,
            problem,
            subscription.change,
            subscription.waits(),
            notice.detail if notice else "",
            subscription.result,
            manifest.loaded,
        )


class _ManifestOnDisk:
    """Parsed again only after an edit, or a boot with other variables."""

    def __init__(self, target: Target) -> None:
        self.loaded: Manifest | None = None
        self.problem = ""
        self.paths = [target.location.manifest]
        self._target = target
        self._basis: tuple[Variables, list[Signature]] | None = None

    def update(self, records: Records) -> None:
        context, location = records.facts.context, self._target.location
        variables = {**os.environ, **context.caller.variables} if context else {}
        basis = (variables, [signature_of(one) for one in self.paths])
        if basis == self._basis:
            return
        self._basis = basis
        try:
            self.loaded = load_stack(location, variables or self._target.variables())
            self.paths, self.problem = [*self.loaded.sources, lock_path(location.manifest)], ""
        except ManifestError as error:
            # The file that will mend it may be one that no good manifest has named yet.
            named = (*self.paths, *records.facts.sources, *_files_named_by(location))
            self.paths, self.problem = list(dict.fromkeys(named)), str(error)

    def if_edited(self, records: Records) -> Manifest | None:
        is_comparable = records.facts.context and not self.problem
        return self.loaded if is_comparable and not are_unedited(records.facts.sources) else None


def _files_named_by(location: Location) -> Iterator[str]:
    """As far as a manifest with errors tells."""
    files, _ = read_loosely(location)
    yield from files.sources
    tables = [(part, part.table) for part in files.parts.values()]
    tables += [(files.homes[name], table) for name, table in files.components.items()]
    for part, table in tables:
        written = table.get("env_file") if isinstance(table, dict) else None
        entries = written if isinstance(written, list) else [written]
        for entry in entries:
            file = entry.get("path") if isinstance(entry, dict) else entry
            if isinstance(file, str) and "\0" not in file:
                yield os.path.join(os.path.dirname(part.path), file)


def _contents_of(update: Update) -> object:
    """Records and results compare by identity."""
    records, result = update.status.records, update.result
    status = (update.status.state, update.status.supervisor, records.facts, records.components)
    return status, update[1:7], result and vars(result), update.manifest
