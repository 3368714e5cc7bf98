"""Finds what a step with a `down` created, and its `down` did not remove."""

import os
import re
import shlex
import subprocess
import time
from collections.abc import Iterator

from revl.verify.findings import Finding, at_most
from revl.verify.schedules import Actor
from revl.verify.tracing.accesses import Access as A
from revl.verify.tracing.footprint import WRITES, Footprint
from revl.verify.tracing.snapshot import walk
from revl.verify.tracing.stable_names import lineage
from revl.verify.trials import Trial, TrialRunner

_MOST_SHOWN = 5
_RANDOM_NAME = re.compile(r"tmp(\.[A-Za-z0-9]{10}|[a-z0-9_]{8})")  # of mktemp, and of Python
_OUTPUT = "TEMPORARY"


def _birth_of(path: str) -> float:
    """0 where the file system does not keep it. Python cannot read it on Linux."""
    words = ["stat", "--format", "%.9W", "--", path]
    text = subprocess.run(words, capture_output=True, text=True, env={"PATH": os.defpath}).stdout
    return float(text) if re.fullmatch(r"[\d.]+\n", text) else 0.0


class Residue:
    """Make it before the first boot: it notes what the manifest's folder then holds."""

    def __init__(self, runner: TrialRunner) -> None:
        self._runner = runner
        self._began = time.time()
        has_down = any(map(runner.schedules.has_down, runner.schedules.actors()))
        folders = [runner.stable_names.folder] if has_down and runner.strace else []
        self._existing = set(walk(folders))

    def findings(self, trial: Trial) -> Iterator[Finding]:
        """After a run that booted and was torn down."""
        for (actor, phase), footprint in trial.traces.items():
            is_undone = phase == "up" and self._runner.schedules.has_down(actor)
            if is_undone and (left := self._left(actor, footprint)):
                yield self._finding(actor, left, footprint.folder or "/")

    def _finding(self, actor: Actor, left: list[str], folder: str) -> Finding:
        label = self._runner.schedules.label(actor)
        shown = [self._runner.stable_names.shown(self._name(path)) for path in left]
        lines = [f"its `up` created {one}, which outlasts teardown" for one in shown]
        evidence = at_most(_MOST_SHOWN, lines)
        words = dict.fromkeys(self._word(path, folder) for path in left)
        outputs = [_OUTPUT] if f'"${_OUTPUT}"' in words else []
        if outputs:
            evidence.append(f'a name is random: have `up` append {_OUTPUT}=path to "$REVL_OUTPUT"')
        evidence.append("delete these files before you verify again, or verify will miss them")
        summary = f"the `down` of {label} leaves {shown[0]} behind"
        fix = self._runner.fixes.removal(actor, words, outputs)
        return Finding("residue", (label,), summary, evidence, fix)

    def _left(self, actor: Actor, footprint: Footprint) -> list[str]:
        """Only the topmost paths."""
        left: dict[str, None] = {}
        results = set(self._runner.created_by(actor, footprint))
        made = (path for path in footprint.of(A.CREATE, A.MKDIR) if os.path.lexists(path))
        for path in sorted(made):
            is_beneath = any(above in left for above in lineage(path))
            if is_beneath or not self._is_its_own(actor, path, results):
                continue
            if self._is_new(path, footprint):
                left[path] = None
        return list(left)

    def _is_its_own(self, actor: Actor, path: str, results: set[str]) -> bool:
        if not results.isdisjoint(lineage(path)):
            return False  # what `creates` names is meant to last
        runner, name = self._runner, self._name(path)
        if not name or any(name in down[A.APPEND] for down in runner.downs.values()):
            return False  # a log, which is meant to stay
        own, ours = runner.ups[actor], (actor, Actor(actor.component))  # with its service
        others = [footprint for other, footprint in runner.ups.items() if other not in ours]
        if name in own[A.LOCK] and name not in runner.filled:
            return False  # to delete a lock file is a race
        if os.path.islink(path) or not os.path.isdir(path):
            first = _first_write(own, name)
            return all(first <= _first_write(other, name) for other in others)
        shared = (one for other in others for one in other.of(*WRITES, A.MKDIR, A.ENSURE))
        if any(name in lineage(one) for one in shared):
            return False
        inside = [os.path.join(path, entry) for entry in os.listdir(path)]
        return not inside or any(self._is_its_own(actor, entry, results) for entry in inside)

    def _is_new(self, path: str, footprint: Footprint) -> bool:
        if self._runner.stable_names.folder in lineage(path):
            return path not in self._existing
        if path in footprint[A.MKDIR]:
            return True
        # A file that is replaced by a rename is born anew, but has been seen before.
        written = _first_write(footprint, path)
        was_seen = any(footprint[use].get(path, written) < written for use in (A.LOOK, A.READ))
        was_there = was_seen and path not in footprint[A.MISS]
        return not was_there and _birth_of(path) >= self._began

    def _name(self, path: str) -> str:
        return self._runner.stable_names.name(path) or ""

    def _word(self, path: str, folder: str) -> str:
        variable, slash, rest = self._name(path).partition("/")
        if variable != self._name(path) and _RANDOM_NAME.fullmatch(os.path.basename(path)):
            return f'"${_OUTPUT}"'
        if variable.startswith("$"):
            return f'"{variable}"{slash}{shlex.quote(rest) if rest else ""}'
        relative = path.removeprefix(folder.rstrip("/") + "/")
        return shlex.quote(f"./{relative}" if relative.startswith("-") else relative)


def _first_write(footprint: Footprint, name: str) -> float:
    return min(footprint[access].get(name, float("inf")) for access in (*WRITES, A.CREATE))
