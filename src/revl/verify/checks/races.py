"""Compares what the commands touched with the order that the plan guarantees."""

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from revl.verify.findings import Finding, at_most
from revl.verify.schedules import Actor
from revl.verify.tracing.accesses import Access as A
from revl.verify.tracing.footprint import USES, WRITES
from revl.verify.tracing.snapshot import SQLITE_SIDE_FILES
from revl.verify.tracing.stable_names import is_file, lineage
from revl.verify.trials import TrialRunner

_MOST_EVIDENCE = 3
_VERBS = {A.READ: "reads", A.CONNECT: "connects to", A.LOOK: "looks for", A.ENTER: "enters"}
# A `down` looks at every path that it deletes, so a look does not count as a use.
_DOWN_VERBS = {A.READ: "in its `down` reads", A.CONNECT: "in its `down` connects to"}


class _Race(NamedTuple):
    is_conflict: bool
    later: Actor  # the user, or the later writer in the plan's order
    earlier: Actor
    resource: str
    evidence: str


class Races:
    """Each finding is repaired in later schedules, which silences those that follow from it."""

    def __init__(self, runner: TrialRunner) -> None:
        self._runner = runner
        self._schedules = runner.schedules
        self._actors: dict[A, dict[str, list[Actor]]] = {}
        self._databases: set[str] = set()

    def findings(self, is_last: bool = False) -> list[Finding]:
        """Who makes a database is known only once it has been opened in every order."""
        self._index()
        races = [*self._uses(), *self._folder_uses(), *self._conflicts()]
        if is_last:
            races += self._database_uses()
        rank = self._schedules.rank
        # Report needs first, from the earliest user to the latest maker: one fix may cure the rest.
        races.sort(key=lambda race: (rank(race.earlier), race.resource), reverse=True)
        races.sort(key=lambda race: (race.is_conflict, rank(race.later)))
        by_pair: dict[tuple[Actor, Actor], list[_Race]] = defaultdict(list)
        for race in races:
            by_pair[race.later, race.earlier].append(race)
        found = []
        for (later, earlier), same in by_pair.items():
            if self._schedules.may_overlap(later, earlier):
                found.append(self._finding(same))
                self._schedules.require(earlier, later)
        return found

    def _index(self) -> None:
        self._actors = {access: defaultdict(list) for access in A}
        for actor, footprint in self._runner.ups.items():
            for access in A:
                for resource in footprint[access]:
                    self._actors[access][resource].append(actor)
        # SQLite always looks for its journals. It locks for itself, and its rows are unseen.
        sides = (name for name in self._actors[A.LOOK] if name.endswith(SQLITE_SIDE_FILES))
        self._databases = {
            name.rpartition("-")[0] + ending
            for name in sides
            for ending in ("", *SQLITE_SIDE_FILES)
        }

    def _who(self, resource: str, *accesses: A) -> list[Actor]:
        found = (actor for access in accesses for actor in self._actors[access].get(resource, ()))
        return list(dict.fromkeys(found))

    def _is_free(self, one: Actor, other: Actor) -> bool:
        return self._schedules.may_overlap(one, other) and not self._runner.fixes.commuting(
            one, other
        )

    def _is_judged(self, resource: str) -> bool:
        is_lock = resource in self._actors[A.LOCK] and resource not in self._runner.filled
        is_folder = self._who(resource, A.MKDIR, A.ENSURE) or os.path.isdir(resource)
        return not (is_lock or is_folder or resource in self._databases)

    def _uses(self) -> Iterator[_Race]:
        for footprints, verbs in ((self._runner.ups, _VERBS), (self._runner.downs, _DOWN_VERBS)):
            for user, footprint in footprints.items():
                for resource in footprint.of(*verbs):
                    verb = next(verbs[access] for access in verbs if resource in footprint[access])
                    yield from self._use(user, verb, resource)

    def _use(self, user: Actor, verb: str, resource: str) -> Iterator[_Race]:
        ups = self._runner.ups
        is_written_too = ups[user].has(resource, *WRITES, A.BIND)
        if is_written_too and not ups[user].has(resource, A.READ):
            return
        for maker in self._who(resource, *WRITES, A.BIND):
            both_update = is_written_too and ups[maker].has(resource, A.READ)
            if self._is_free(user, maker) and not both_update and self._is_judged(resource):
                does = "binds" if ups[maker].has(resource, A.BIND) else "writes"
                yield self._need(user, maker, resource, verb, does)
        for above in list(lineage(resource))[1:]:
            for maker in self._who(above, A.PLACE):
                if self._is_free(user, maker):
                    yield self._need(user, maker, above, f"{verb} a path in", "puts in place")

    def _folder_uses(self) -> Iterator[_Race]:
        """A command that runs `mkdir -p`, or is ordered after one, needs no other maker."""
        sure_of: dict[str, set[Actor]] = defaultdict(set)
        for actor, footprint in self._runner.ups.items():
            made = (path for name in footprint.of(A.MKDIR, A.ENSURE) for path in lineage(name))
            for folder in (*made, *footprint[A.LOOK]):
                sure_of[folder].add(actor)
        for user, footprint in self._runner.ups.items():
            verbs = {os.path.dirname(name): "writes in" for name in footprint.of(*WRITES)}
            for folder, verb in (verbs | dict.fromkeys(footprint[A.ENTER], "enters")).items():
                sure = sure_of[folder]
                if user not in sure and not any(self._schedules.is_before(o, user) for o in sure):
                    for maker in self._who(folder, A.MKDIR):
                        if self._is_free(user, maker):
                            yield self._need(user, maker, folder, verb, "makes")

    def _database_uses(self) -> Iterator[_Race]:
        for database in (name for name in self._databases if not name.endswith(SQLITE_SIDE_FILES)):
            makers = set(self._who(database, A.MISS)).intersection(self._who(database, A.CREATE))
            if len(makers) == 1:
                (maker,) = makers
                for user in self._who(database, *USES):
                    if self._is_free(user, maker):
                        yield self._need(user, maker, database, "opens the database", "creates")

    def _conflicts(self) -> Iterator[_Race]:
        for resource in {name for access in (*WRITES, A.BIND) for name in self._actors[access]}:
            writers = sorted(self._who(resource, *WRITES, A.BIND), key=self._schedules.rank)
            # Two services that both got the port have different addresses or protocols.
            are_apart = not is_file(resource) and not self._who(resource, A.CROWDED)
            for earlier, later in combinations(writers, 2):
                if are_apart and earlier.step is later.step is None:
                    continue
                if self._is_free(earlier, later) and self._is_judged(resource):
                    verb = "write" if is_file(resource) else "bind"
                    evidence = f"both {verb} {self._runner.stable_names.shown(resource)}"
                    yield _Race(True, later, earlier, resource, evidence)

    def _need(self, user: Actor, maker: Actor, resource: str, verb: str, does: str) -> _Race:
        label, shown = self._schedules.label, self._runner.stable_names.shown(resource)
        evidence = f"{label(user)} {verb} {shown}, which {label(maker)} {does}"
        if self._runner.ups[user].has(resource, A.MISS):
            evidence += "; in one run it was missing"
        rank = self._schedules.rank
        if user.component == maker.component and rank(user) < rank(maker):
            return _Race(True, maker, user, resource, evidence)  # a list means its own order
        return _Race(False, user, maker, resource, evidence)

    def _finding(self, races: list[_Race]) -> Finding:
        is_conflict, later, earlier, resource, _ = races[0]
        lines = {race.resource: race.evidence for race in reversed(races)}
        evidence = at_most(_MOST_EVIDENCE, list(lines.values()))
        one, other = names_of(self._runner, later, earlier)
        shown = self._runner.stable_names.shown(resource)
        if is_conflict:
            summary = f"{other} and {one} may overlap, and share {shown}"
            if earlier.step is None and not is_file(resource):  # a service keeps its port
                evidence.append(f"{other} holds it while running, so {one} needs its own")
                fix = self._runner.fixes.own_port(later)
            else:
                fix = self._runner.fixes.conflict(earlier, later, shown)
            return Finding("undeclared-conflict", (other, one), summary, evidence, fix)
        summary = f"{one} uses what {other} makes, and nothing orders them"
        fix = self._runner.fixes.need(later, earlier, shown)
        return Finding("missing-need", (one, other), summary, evidence, fix)


def names_of(runner: TrialRunner, one: Actor, other: Actor) -> tuple[str, str]:
    """Returns the components' names, or the steps' labels if both are in one component."""
    if one.component != other.component:
        one, other = Actor(one.component), Actor(other.component)
    return runner.schedules.label(one), runner.schedules.label(other)
