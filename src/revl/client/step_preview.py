"""`--dry-run` for the steps of one component: which run, and which are skipped or restored."""

from collections.abc import Callable, Mapping, Sequence

from revl.core.errors import RevlError
from revl.decisions.component_diff import is_done
from revl.decisions.record_updates import record_outdated
from revl.manifest.model import NO_VARIABLES, Variables
from revl.manifest.variables.environment import Resolver
from revl.state.journal.journal import Journal
from revl.state.journal.records import Phase, StepRecord
from revl.supervisor.runtime.reuse import (
    FRESH,
    NO_SUCH_DATA,
    Reuse,
    Source,
    Verdict,
    has_cached_data,
)

_NOT_YET = "its inputs do not all exist yet"


class StepPreview:
    def __init__(
        self,
        journal: Journal,
        resolver: Resolver,
        dependants: Mapping[str, Sequence[str]],
        waited_for: Callable[[str], Sequence[str]],
        is_fresh: bool,
    ) -> None:
        self._journal = journal
        self._resolver = resolver
        self._dependants = dependants
        self._waited_for = waited_for
        self._is_fresh = is_fresh
        self._may_make_inputs = False  # true once an earlier step is due

    def of(self, name: str) -> tuple[dict[int, Verdict], str]:
        """A verdict on each step that is due, and why one cannot be brought up to date, if so."""
        verdicts, obstacle = {}, ""
        component = self._journal.records.components[name].declaration
        is_clean = not self._journal.records.components[name].steps
        for position, step in enumerate(component.steps):
            record, cause = self._journal.records.components[name], ""
            inherited = self._journal.records.inherited_by(component, record.outputs(position))
            environment = self._resolver.for_step(component, step, record.context, inherited)
            done, basis = record.steps.get(position), NO_VARIABLES
            verdict = Verdict(Source.RUN, "")
            if step.inputs or step.creates:
                reuse = Reuse(
                    self._journal.records, record, position, environment, self._waited_for(name)
                )
                try:
                    if done and is_done(step, done):
                        cause = reuse.why_outdated(done, self._is_fresh)
                        if not record_outdated(
                            self._journal, name, position, cause, self._dependants
                        ):
                            obstacle = obstacle or (cause and f"{cause}, and it has a `down`")
                            continue
                    read = reuse.read_basis()
                    verdict, basis = self._verdict(reuse, read, is_clean), reuse.to_record(read)
                except RevlError as error:
                    verdict = Verdict(Source.RUN, str(error) if done else _NOT_YET)
                    if not self._may_make_inputs:
                        obstacle = obstacle or str(error)
            elif is_done(step, done):
                continue
            self._may_make_inputs |= verdict.source is not Source.SKIPPED and not step.is_built_in
            verdicts[position] = verdict._replace(reason=cause or verdict.reason)
            outputs = done.outputs if done else dict.fromkeys(step.outputs, "?")
            after = StepRecord(0, Phase.UP_DONE, environment, environment.cwd, outputs, basis=basis)
            self._journal.set_step(name, position, after)
        return verdicts, obstacle

    def _verdict(self, reuse: Reuse, basis: Variables, is_clean: bool) -> Verdict:
        if (
            not (reuse.step.role and is_clean and has_cached_data(reuse.component))
            or self._is_fresh
        ):
            return reuse.verdict(basis, FRESH * self._is_fresh)
        key = reuse.key_of_server_data(basis, self._journal.records, self._resolver)
        is_stored = reuse.cache.has(key)
        return Verdict(Source.RESTORED, "") if is_stored else Verdict(Source.RUN, NO_SUCH_DATA)
