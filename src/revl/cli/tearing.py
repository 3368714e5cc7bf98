"""`revl teardown`, for one stack or for all of a user's."""

import os
from contextlib import suppress
from typing import Any, NamedTuple

from revl.cli.outcome import report_document, summary_of_teardown
from revl.cli.status_view import title_of
from revl.cli.target import Target, component_names
from revl.cli.text import complain, safe, say
from revl.control.location import Location, recorded_stacks, state_root
from revl.control.messages import Report, Request
from revl.control.status import read_status
from revl.errors import RevlError, check_names
from revl.host.lock import lock_holder
from revl.journal.format import JournalError

Result = tuple[int, dict[str, Any]]  # the exit code, and what --json prints


def _is_down(location: Location) -> bool:
    location.check_owner()
    if lock_holder(location.lock) is None:
        with suppress(JournalError):  # on a full disk, a supervisor can still make room to read it
            status = read_status(location)
            return status.state == "down" and status.supervisor is None
    return False


class Teardown(NamedTuple):
    names: list[str]
    parallel: bool
    force: bool
    forget: bool
    dry_run: bool
    as_json: bool
    quiet: bool

    def take_one(self, target: Target | None, state_dir: str | None) -> Result:
        if target and not _is_down(target.location):
            return self._take(target)
        if target and self.names and os.path.exists(target.location.manifest):
            known = component_names({"file": target.location.manifest})
            check_names(self.names, known or self.names)
        if not self.quiet:
            say(
                "Nothing is up."
                if target
                else "Nothing is up: there is no revl.toml here or above."
            )
        _point_to_others(target, state_dir)
        return 0, {"actions": []} if self.dry_run else report_document(Report())

    def take_all(self, state_dir: str | None) -> Result:
        worst, documents = 0, []
        for location in recorded_stacks(state_root(state_dir)):
            target = Target.of(location, state_dir)
            try:
                if _is_down(location):
                    continue
                if self.dry_run and not self.as_json:
                    print(safe(title_of(target)))
                elif not self.quiet:
                    say(safe(title_of(target)))
                code, document = self._take(target)
            except RevlError as error:  # one damaged journal must not keep the others up
                complain(str(error))
                code, document = 1, report_document(Report(error=str(error)))
            worst = max(worst, code)
            documents.append({"manifest": location.manifest, "name": location.name, **document})
        if not documents and not self.quiet:
            say("Nothing is up.")
        return worst, {"stacks": documents}

    def _take(self, target: Target) -> Result:
        from revl.cli.changing import carry_out, progress_for

        if self.dry_run:
            return 0, self._preview(target)
        request = Request("teardown", target.location, self.names)
        request.parallel, request.force, request.forget = self.parallel, self.force, self.forget
        progress = progress_for(target, self.quiet)
        report, code = carry_out(target, request, progress, summary_of_teardown)
        return code, report_document(report)

    def _preview(self, target: Target) -> dict[str, Any]:
        from revl.cli.previews import actions_document, preview_teardown, show_actions
        from revl.lifecycle.ordering import going_down

        status = read_status(target.location)
        check_names(self.names, [*status.records.entries, *status.records.facts.declared])
        reasons = {
            name: "taken along" if self.names and name not in self.names else ""
            for name in going_down(status.records, self.names)
        }
        actions = preview_teardown(status, reasons, self.force, self.forget)
        if not self.as_json:
            show_actions(actions)
        return actions_document(actions)


def _point_to_others(target: Target | None, state_dir: str | None) -> None:
    """The stack that was meant may have had its folder moved, or have another name."""
    for location in recorded_stacks(state_root(state_dir)):
        is_gone = not os.path.exists(location.manifest)
        if is_gone or (target and location.manifest == target.location.manifest):
            with suppress(RevlError):
                if not _is_down(location):
                    other = Target.of(location, state_dir)
                    why = "its folder was moved or deleted" if is_gone else "under another name"
                    say(safe(f"{title_of(other)} is still up ({why}). To take it down:"))
                    say(safe(f"  {other.command('teardown')}"))
