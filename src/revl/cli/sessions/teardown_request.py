"""`revl teardown`, for one stack or for all of a user's."""

import os
from contextlib import suppress
from typing import Any, NamedTuple

from revl.cli.views.result import result_document
from revl.cli.views.status import title_of
from revl.cli.views.text import complain, safe, say
from revl.client.status import every_stack, read_status
from revl.client.target import Target
from revl.core.errors import RevlError, check_names
from revl.protocol import Result, Teardown
from revl.state.journal.file import JournalError
from revl.state.locations.location import Location
from revl.state.locations.ownership import OnAnotherMachine, supervisor_of
from revl.state.locations.stack_search import recorded_stacks, state_root

Ending = tuple[int, dict[str, Any]]  # the exit code, and what --json prints


def _is_down(location: Location) -> bool:
    if supervisor_of(location) is None:
        with suppress(JournalError):  # on a full disk, a supervisor can still make room to read it
            status = read_status(location)
            return status.state == "down" and status.supervisor is None
    return False


class TeardownCommand(NamedTuple):
    request: Teardown
    dry_run: bool
    as_json: bool
    quiet: bool
    state_dir: str | None

    def take_one(self, target: Target | None) -> Ending:
        if target and not _is_down(target.location):
            return self._take(target)
        if target and self.request.names and os.path.exists(target.location.source):
            known = target.declared_names()
            check_names(self.request.names, known or self.request.names)
        if not self.quiet:
            why = "" if target else ": there is no revl.toml here or above"
            say(f"Nothing is up{why}.")
        _point_to_others(target, self.state_dir)
        return self._nothing_done()

    def take_with_data(self, target: Target, yes: bool) -> Ending:
        from revl.cli.sessions.data_requests import DataCommand, confirm

        data, names = DataCommand(target, self.quiet, self.as_json), self.request.names
        doomed = data.doomed_data(names)
        if doomed and not self.dry_run:
            confirm("\n  ".join(["This deletes, for good:", *doomed]), yes)
        # A server that has left the manifest is known only by its data.
        known = {*target.declared_names(), *read_status(target.location).records.components}
        up = [name for name in names if name in known or not data.doomed_data([name])]
        code, document = self._nothing_done()
        if up or not names:
            teardown = self._replace(request=self.request._replace(names=up))
            code, document = teardown.take_one(target)
        if self.dry_run:
            document["actions"] += [
                {"action": "delete", "name": x, "reason": "", "commands": []} for x in doomed
            ]
            if not self.as_json:
                print(safe("".join(f"delete  {line}\n" for line in doomed)), end="")
        elif not code:
            code = data.delete_data(names)
            document["ok"] = not code
        return code, document

    def stack_with_only_data(self, file: str, name: str | None) -> Target | None:
        """Its checkout and its state may both be gone."""
        from revl.client.data import home_of, stack_at

        target = Target.of(stack_at(file, name or "", state_root(self.state_dir)), self.state_dir)
        return target if os.path.isdir(home_of(target).folder) else None

    def take_all(self) -> Ending:
        worst, documents = 0, []
        for target in every_stack(self.state_dir):
            location = target.location
            try:
                if _is_down(location):
                    continue
                if self.dry_run and not self.as_json:
                    print(safe(title_of(target)))
                elif not self.quiet:
                    say(safe(title_of(target)))
                code, document = self._take(target)
            except OnAnotherMachine:
                continue
            except RevlError as error:  # one damaged journal must not keep the others up
                complain(str(error))
                code, document = 1, result_document(Result(error=str(error)))
            worst = max(worst, code)
            documents.append({"manifest": location.manifest, "name": location.name, **document})
        if not documents and not self.quiet:
            say("Nothing is up.")
        return worst, {"stacks": documents}

    def _take(self, target: Target) -> Ending:
        if self.dry_run:
            from revl.cli.sessions.preview import preview

            return preview(target, self.request, self.as_json)
        from revl.cli.sessions.requests import result_of

        result, code = result_of(target, self.request, self.quiet)
        return code, result_document(result)

    def _nothing_done(self) -> Ending:
        return 0, {"actions": []} if self.dry_run else result_document(Result())


def _point_to_others(target: Target | None, state_dir: str | None) -> None:
    """The stack that was meant may have had its folder moved, or have another name."""
    for location in recorded_stacks(state_root(state_dir)):
        is_gone = not os.path.exists(location.source)
        if is_gone or (target and location.manifest == target.location.manifest):
            with suppress(RevlError):
                if not _is_down(location):
                    other = Target.of(location, state_dir)
                    why = "its folder was moved or deleted" if is_gone else "under another name"
                    say(safe(f"{title_of(other)} is still up ({why}). To take it down:"))
                    say(safe(f"  {other.command('teardown')}"))
