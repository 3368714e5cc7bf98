"""The least that makes one live component match its declaration.

record    store the new declaration; nothing runs
refresh   run its idempotent steps that have no `down` again, then restart its service
redo      undo a step and the later ones of its list, then run them again
"""

from collections.abc import Mapping
from typing import NamedTuple

from revl.decisions.debts import Debt, can_run_in_place, debt_of, is_stuck, missing_outputs
from revl.decisions.edits import edited_variables, is_edited, match_steps
from revl.manifest.model import NO_VARIABLES, Component, Step
from revl.manifest.variables.environment import Context, Environment, Resolver
from revl.manifest.variables.naming import named_in
from revl.state.journal.records import ComponentRecord, Phase, Records, State, StepRecord


class Goal(NamedTuple):
    """What a component should be."""

    declaration: Component
    context: Context


class ComponentDiff(NamedTuple):
    # What must be undone first, by position in the recorded declaration.
    undo: tuple[int, ...]
    can_skip_undo: bool  # only idempotent steps that failed to undo, which can simply run again
    # The rest holds once that is done, and positions are those of the new declaration.
    steps: Mapping[int, StepRecord]  # the records that carry over
    dropped: tuple[StepRecord, ...]  # of steps that were edited or removed, and owe nothing
    to_run: tuple[int, ...]
    inserted: frozenset[int]  # those of them that have never been up
    is_redo: bool
    restarts_service: bool
    refreshes_dependants: bool
    is_recorded: bool  # the journal has the declaration already, and nothing differs
    reason: str
    stale: str  # what differs for the steps that are kept


_OF_THE_PROCESS = ("run", "pid_file", "tty")
_NO_DIFF = ComponentDiff((), True, {}, (), (), frozenset(), False, False, False, True, "", "")


def is_refreshable(step: Step) -> bool:
    return step.idempotent and not step.down


def is_done(step: Step, record: StepRecord | None) -> bool:
    if record is None or record.is_due:
        return False
    return record.phase is Phase.UP_DONE and not missing_outputs(step, record)


def has_steps_to_run(record: ComponentRecord) -> bool:
    steps = enumerate(record.declaration.steps)
    return not all(is_done(step, record.steps.get(position)) for position, step in steps)


def has_new_outputs(record: ComponentRecord) -> bool:
    """Whether an edited step has given other outputs than those that its dependants got."""
    return any(
        step.outputs.get(name, value) != value
        for step in record.steps.values()
        if step.phase is Phase.UP_DONE and not step.is_due
        for name, value in step.replaced_outputs.items()
    )


def diff_of(
    record: ComponentRecord, goal: Goal, records: Records, resolver: Resolver
) -> ComponentDiff:
    return _Comparison(record, goal, records, resolver).diff()


class _Comparison:
    def __init__(
        self, record: ComponentRecord, goal: Goal, records: Records, resolver: Resolver
    ) -> None:
        self._record = record
        self._old, self._new = record.declaration, goal.declaration
        versions = (self._old, record.context.settings, self._new, goal.context.settings)
        self._settings = (record.context.settings, goal.context.settings)
        self._is_edited = is_edited(*versions)
        self._edited = edited_variables(*versions) if self._is_edited else set()
        self._matches = match_steps(self._old.steps, self._new.steps)
        self._standing = {
            n: one for n, one in record.steps.items() if one.is_due or one.phase is not Phase.UNDONE
        }
        # Each environment is what a command would get now, with the outputs as they are.
        self._environments: dict[int, Environment] = {}
        own: dict[str, str] = {}
        for position, step in enumerate(self._new.steps):
            if earlier := self._standing.get(self._matches.get(position, -1)):
                own = own | {k: v for k, v in earlier.outputs.items() if k in step.outputs}
                inherited = records.inherited_by(self._new, own)
                environment = resolver.for_step(self._new, step, goal.context, inherited)
                self._environments[position] = environment
        self._service_differences: list[str] = []
        if self._new.run and record.service.environment:
            now = resolver.for_service(
                self._new, goal.context, records.inherited_by(self._new, own)
            )
            self._service_differences = record.service.environment.differences(now)
        self._differences = {
            position: self._standing[self._matches[position]].environment.differences(environment)
            for position, environment in self._environments.items()
        }

    def diff(self) -> ComponentDiff:
        record, old, new, standing = self._record, self._old, self._new, self._standing
        if self._is_as_recorded():  # the usual case, so it is worth a short cut
            return _NO_DIFF._replace(steps=record.steps)
        causes = self._causes_of_redo()
        redone = {n for cause in causes for n in self._redone_with(cause)}
        owing = {n for n in redone if debt_of(old.steps[n], standing[n]) is not Debt.NONE}
        stuck = {n for n, step in standing.items() if is_stuck(old.steps[n], step)}
        has_other_needs = set(old.written_needs) != set(new.written_needs)
        is_refreshed = has_other_needs or record.is_refresh_due or record.state is State.LEFT

        steps = {
            position: record.steps[before]._replace(outputs=NO_VARIABLES)
            for position, before in self._matches.items()
            if before in record.steps
        }
        again, stale = set(), []
        for position, differences in self._differences.items():
            before, step = self._matches[position], new.steps[position]
            kept = standing[before]
            if before in redone:
                replaced = kept.replaced_outputs or kept.outputs  # which stay until it succeeds
                kept = kept._replace(phase=Phase.UNDONE, is_due=True, replaced_outputs=replaced)
            elif is_refreshable(step) and (is_refreshed or differences):
                kept = kept._replace(is_due=True, is_lost=False)
            elif is_done(step, kept) and not step.role:
                # The fingerprint of a step with `creates` decides whether it runs again.
                stale += [] if step.creates and can_run_in_place(step, kept) else differences
                stale += [kept.stale_by] if kept.stale_by else []
            steps[position] = self._with_variables_of_new_down(kept, position)
            if kept.is_lost and kept.phase is Phase.UP_DONE:
                continue
            if kept.is_due and (kept.phase is Phase.UP_DONE or not standing[before].is_due):
                again.add(position)
        to_run = tuple(n for n, step in enumerate(new.steps) if not is_done(step, steps.get(n)))
        is_other_service = bool(self._other_service_key())
        # A step that is only inserted disturbs nothing.
        before_start = {n for n in again if not new.steps[n].role}
        is_disturbed = bool(before_start or is_refreshed or self._service_differences)
        dropped = (step for n, step in standing.items() if n in redone or self._is_removed(n))
        reason = self._reason(causes, stuck, has_other_needs)
        return ComponentDiff(
            undo=tuple(sorted(stuck | redone if owing else stuck)),
            can_skip_undo=not owing and all(map(self._can_run_again, stuck)),
            steps=steps,
            dropped=tuple(dropped),
            to_run=to_run,
            inserted=frozenset(n for n in to_run if self._matches.get(n) not in record.steps),
            is_redo=bool(causes),
            restarts_service=bool(new.run and (is_disturbed or is_other_service)),
            refreshes_dependants=bool(again) or (record.is_refresh_due and not new.is_service),
            is_recorded=not (reason or self._is_edited or record.stale),
            reason=reason,
            stale=self._listed(stale),
        )

    def _other_service_key(self) -> str:
        """The first that only a new process can follow."""
        old, new = self._old, self._new
        if old.server and new.server and old.server.settings != new.server.settings:
            return "settings"
        if set(old.ports) != set(new.ports) and old.run == new.run:
            return "ports"
        return next((key for key in _OF_THE_PROCESS if getattr(old, key) != getattr(new, key)), "")

    def _other_server_key(self) -> str:
        """The first that may give a built-in server another program, folder or login."""
        old, new = self._old.server, self._new.server
        if not (old and new):
            return ""
        words = sorted({*old.identity, *new.identity})
        differs = {
            "data": (old.data, old.is_throwaway) != (new.data, new.is_throwaway),
            "use": old.version != new.version,
            "user": old.user != new.user,
            **{word: old.identity.get(word) != new.identity.get(word) for word in words},
        }
        return next(filter(differs.get, differs), "")

    def _is_as_recorded(self) -> bool:
        record = self._record
        is_due = record.stale or record.is_refresh_due or record.service.is_due
        differs = self._is_edited or self._service_differences or any(self._differences.values())
        return record.state is State.UP and not (is_due or differs or has_steps_to_run(record))

    def _redone_with(self, cause: int) -> list[int]:
        """It and the later steps. Taking back an insertion spares what was up before that."""
        changed, steps = self._standing[cause], self._old.steps
        is_taken_back = self._is_removed(cause) or changed.phase is not Phase.UP_DONE
        return [
            n
            for n, step in self._standing.items()
            if n >= cause and not (is_taken_back and steps[n].down and step.serial < changed.serial)
        ]

    def _is_removed(self, before: int) -> bool:
        return self._is_edited and before not in self._matches.values()

    def _causes_of_redo(self) -> dict[int, str]:
        """Only an edit is one, never a difference in the caller, a port or an output alone."""
        causes: dict[int, str] = {}
        if not self._is_edited:
            return causes
        positions = {before: position for position, before in self._matches.items()}
        for before, record in self._standing.items():
            old = self._old.steps[before]
            if before not in positions:
                if debt_of(old, record) is not Debt.NONE:
                    causes[before] = "a step was removed"
                continue
            new = self._new.steps[positions[before]]
            named = named_in(old.up, old.down) | {"`cwd`", "`user`"}
            named |= named_in(new.down) & record.environment.variables.keys()
            changed = [x for x in self._differences[positions[before]] if x in named & self._edited]
            if old.role == new.role and new.role in ("prepare", "init"):
                continue  # `init` never runs on old data
            if old.up != new.up:
                causes[before] = "`up` changed"
            elif not set(new.outputs) <= set(old.outputs):
                causes[before] = "`outputs` changed"
            elif changed:
                causes[before] = f"{self._listed(changed)} changed"
        return causes

    def _can_run_again(self, before: int) -> bool:
        """Running `up` replaces a debt only if it is idempotent, and does the very same."""
        position = next((n for n, other in self._matches.items() if other == before), None)
        is_same = position is not None and not self._differences[position]
        return is_same and self._old.steps[before].idempotent

    def _with_variables_of_new_down(self, record: StepRecord, position: int) -> StepRecord:
        """An edited `down` may name a variable that the manifest has gained since `up` ran.

        One that `up` or the old `down` names was unset for them, and must stay so.
        """
        step, then = self._new.steps[position], record.environment
        old, now = self._old.steps[self._matches[position]], self._environments[position]
        if step.down == old.down:
            return record
        names = (named_in(step.down) - named_in(old.up, old.down)) & now.counted.keys()
        added = {name: now.variables[name] for name in names if name in now.variables}
        return record._replace(environment=then._replace(variables=added | dict(then.variables)))

    def _reason(self, causes: dict[int, str], stuck: set[int], has_other_needs: bool) -> str:
        old, new = self._old, self._new
        kept = (names for n, names in self._differences.items() if not new.steps[n].role)
        variables = [name for names in kept for name in names]
        variables += self._service_differences
        if causes:
            return causes[min(causes)]
        if stuck or self._record.state is not State.UP:
            return "unfinished"
        if old.run and not new.run:
            return "`run` was removed"
        if key := self._other_service_key() or self._other_server_key():
            return f"`{key}` changed"
        if has_other_needs:
            return "`needs` changed"
        if len(self._matches) < len(new.steps):
            return "a step was added"
        if variables:
            return f"{self._listed(variables)} changed"
        is_due = self._record.service.is_due or any(one.is_due for one in self._standing.values())
        return "what it needs has changed" if self._record.is_refresh_due or is_due else ""

    def _listed(self, names: list[str], most: int = 4) -> str:
        """A server's variables go by the names that the user knows."""
        known = {
            name: "PATH" if name.endswith("_BIN") else name.removeprefix("REVL_")
            for settings in (self._settings if names else ())
            for name in settings.server_outputs
        }
        names = list(dict.fromkeys(known.get(name, name) for name in names))
        return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
