"""Finds the files of the project that a step read, and that its `inputs` do not cover."""

import glob
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import source_from_cache

from revl.host.files.input_files import Input
from revl.manifest.syntax import path_patterns
from revl.verify.findings import Finding, at_most
from revl.verify.schedules import Actor
from revl.verify.tracing.accesses import Access as A
from revl.verify.tracing.footprint import WRITES
from revl.verify.tracing.stable_names import lineage
from revl.verify.trials import Trial, TrialRunner

_MOST_SHOWN = 5
_FEWEST_FOR_A_GLOB = 3
_NO_SOURCES = (".git", "node_modules", "site-packages", "pyvenv.cfg")
# What shows that a folder holds an installed interpreter or a virtual environment.
_SIGNS_OF_AN_INSTALLATION = ("pyvenv.cfg", "conda-meta", "lib/python3*/os.py", "include/node")


class UndeclaredInputs:
    """Paths are compared with their links resolved, so any way to a file covers it."""

    def __init__(self, runner: TrialRunner) -> None:
        self._runner = runner
        self._schedules = runner.schedules
        self._project = os.path.realpath(runner.stable_names.folder)
        self._manifest_files = set(map(os.path.realpath, runner.manifest.sources))
        self._is_installed = cache(_is_installed)
        self._folders: dict[Actor, str] = {}
        self._read: dict[Actor, set[str]] = defaultdict(set)
        self._made: dict[Actor, set[str]] = defaultdict(set)  # with all that is beneath

    def observe(self, trial: Trial) -> None:
        for (actor, phase), footprint in trial.traces.items():
            if phase != "up" or not footprint.folder:
                continue
            self._made[actor] |= footprint.of(*WRITES, A.MKDIR)
            self._made[actor].update(self._runner.created_by(actor, footprint))
            if self._declared(actor):
                self._folders[actor] = footprint.folder
                self._read[actor] |= footprint.of(A.READ) - footprint.of(A.MISS)

    def findings(self) -> Iterator[Finding]:
        """Ask last, as a need that was found missing then counts as one."""
        for actor in sorted(self._read, key=self._schedules.rank):
            if paths := self._uncovered(actor):
                yield self._finding(actor, paths)

    def _uncovered(self, actor: Actor) -> list[str]:
        step = self._schedules.step(actor)
        assert step
        earlier = [o for o in self._made if o != actor and self._schedules.is_before(o, actor)]
        made = self._made[actor].union(*(self._made[other] for other in earlier))
        # The inputs of earlier steps are part of the fingerprint of one that has `creates`.
        covered = self._manifest_files.union(
            *map(self._inputs_of, [actor, *earlier] if step.creates else [actor])
        )
        paths = {os.path.realpath(_source_of(path)) for path in self._read[actor]} - covered
        return sorted(p for p in paths if made.isdisjoint(lineage(p)) and self._is_source(p))

    def _declared(self, actor: Actor) -> Sequence[str]:
        """A server's `init` and `setup` share their inputs."""
        step = self._schedules.step(actor)
        if step is None:
            return ()
        server = self._schedules.components[actor.component].server
        return server.inputs if server and step.role == "init" else step.inputs

    def _inputs_of(self, actor: Actor) -> Iterator[str]:
        folder = self._folders.get(actor, "")
        for pattern, excluded in path_patterns.with_exclusions(self._declared(actor)).items():
            with suppress(OSError):  # a teardown may have removed it
                for name in Input(folder, pattern, excluded=excluded).list():
                    yield os.path.realpath(os.path.join(folder, name))

    def _is_source(self, path: str) -> bool:
        inside = self._project.rstrip("/") + "/"
        return (
            path.startswith(inside)
            and os.path.isfile(path)
            and self._runner.stable_names.name(path) is not None
            and not any(self._is_installed(p) for p in lineage(path) if p.startswith(inside))
        )

    def _finding(self, actor: Actor, paths: list[str]) -> Finding:
        label = self._schedules.label(actor)
        names = [os.path.relpath(path, self._folders[actor]) for path in paths]
        evidence = at_most(_MOST_SHOWN, [f"it reads {name}" for name in names])
        summary = f"the `inputs` of {label} do not cover {names[0]}, so an edit of it is missed"
        fix = self._runner.fixes.inputs(actor, _patterns_for(names))
        return Finding("undeclared-input", (label,), summary, evidence, fix)


def _is_installed(path: str) -> bool:
    return os.path.basename(path) in _NO_SOURCES or any(
        glob.glob(sign, root_dir=path) for sign in _SIGNS_OF_AN_INSTALLATION
    )


def _source_of(path: str) -> str:
    """Python reads a module's bytecode in its place."""
    with suppress(ValueError):
        return source_from_cache(path) if path.endswith(".pyc") else path
    return path


def _patterns_for(names: Iterable[str]) -> Iterator[str]:
    """Several of one type in a folder become a glob, which covers the next one too."""
    groups = defaultdict(list)
    for name in names:
        top = name.lstrip("./").partition("/")[0]
        folder, ending = name[: name.index(top) + len(top)], os.path.splitext(name)[1]
        groups[(folder, ending) if ending and folder != name else (name, "")].append(name)
    for (folder, ending), group in groups.items():
        if len(group) >= _FEWEST_FOR_A_GLOB:
            yield f"{path_patterns.escape(folder)}/**/*{path_patterns.escape(ending)}"
        else:
            yield from map(_pattern_for, group)


def _pattern_for(name: str) -> str:
    """The name itself where that matches the file, as `app/[id]/page.ts` does."""
    with suppress(ValueError):
        path_patterns.check(name)
        if not name.startswith(("!", "~")) and "{" not in name:
            return name
    return path_patterns.escape(name)
