"""Finds what a step with a `down` created, and its `down` did not remove."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator

from revl.verify.accesses import Access as A
from revl.verify.findings import Finding
from revl.verify.fixes import Fixes
from revl.verify.footprint import WRITES, Footprint
from revl.verify.lab import Lab, Trial
from revl.verify.naming import lineage
from revl.verify.schedules import Actor
from revl.verify.snapshot import walk

_MOST_SHOWN = 5


def _birth_of(path: str) -> float:
    """0 where the file system does not keep it. Python cannot read it on Linux."""
    words = ["stat", "--format", "%.9W", "--", path]
    text = subprocess.run(words, capture_output=True, text=True, env={"PATH": os.defpath}).stdout
    return float(text) if re.fullmatch(r"[\d.]+\n", text) else 0.0


class Residue:
    """Make it before the first boot: it notes what the manifest's folder then holds."""

    def __init__(self, lab: Lab, fixes: Fixes, began: float) -> None:
        self._lab = lab
        self._fixes = fixes
        self._began = began
        has_down = any(map(lab.schedules.has_down, lab.schedules.actors()))
        self._existing = set(walk([lab.naming.folder])) if has_down and lab.strace else set()

    def findings(self, trial: Trial) -> Iterator[Finding]:
        """After a run that booted and was torn down."""
        for (actor, phase), footprint in trial.traces.items():
            is_undone = phase == "up" and self._lab.schedules.has_down(actor)
            if is_undone and (left := self._left(actor, footprint)):
                label = self._lab.schedules.label(actor)
                shown = [self._lab.naming.shown(self._name(path)) for path in left]
                evidence = [f"its `up` created {one}, which outlasts teardown" for one in shown]
                if rest := evidence[_MOST_SHOWN:]:
                    evidence[_MOST_SHOWN:] = [f"and {len(rest)} more"]
                folder = next(iter(footprint[A.ENTER]), "/")
                fix = self._fixes.removal(actor, (self._word(path, folder) for path in left))
                summary = f"the `down` of {label} leaves {shown[0]} behind"
                yield Finding("residue", (label,), summary, evidence, fix)

    def _left(self, actor: Actor, footprint: Footprint) -> list[str]:
        """Only the topmost paths."""
        left: dict[str, None] = {}
        made = (path for path in footprint.of(A.CREATE, A.MKDIR) if os.path.lexists(path))
        for path in sorted(made):
            is_beneath = any(above in left for above in lineage(path))
            if not is_beneath and self._is_its_own(actor, path) and self._is_new(path, footprint):
                left[path] = None
        return list(left)

    def _is_its_own(self, actor: Actor, path: str) -> bool:
        lab, name = self._lab, self._name(path)
        if not name or any(name in down[A.APPEND] for down in lab.downs.values()):
            return False  # a log, which is meant to stay
        own, others = lab.ups[actor], [up for other, up in lab.ups.items() if other != actor]
        if name in own[A.LOCK] and name not in lab.filled:
            return False  # to delete a lock file is a race
        if os.path.islink(path) or not os.path.isdir(path):
            first = _first_write(own, name)
            return all(first <= _first_write(other, name) for other in others)
        service = lab.ups[Actor(actor.component)]
        strangers = (other for other in others if other is not service)
        shared = (one for other in strangers for one in other.of(*WRITES, A.MKDIR, A.ENSURE))
        if any(name in lineage(one) for one in shared):
            return False
        inside = [os.path.join(path, entry) for entry in os.listdir(path)]
        return not inside or any(self._is_its_own(actor, entry) for entry in inside)

    def _is_new(self, path: str, footprint: Footprint) -> bool:
        if self._lab.naming.folder in lineage(path):
            return path not in self._existing
        if path in footprint[A.MKDIR]:
            return True
        # A file that is replaced by a rename is born anew, but has been seen before.
        written = _first_write(footprint, path)
        was_seen = any(footprint[use].get(path, written) < written for use in (A.LOOK, A.READ))
        was_there = was_seen and path not in footprint[A.MISS]
        return not was_there and _birth_of(path) >= self._began

    def _name(self, path: str) -> str:
        return self._lab.naming.name(path) or ""

    def _word(self, path: str, folder: str) -> str:
        variable, slash, rest = self._name(path).partition("/")
        if variable.startswith("$"):
            return f'"{variable}"{slash}{shlex.quote(rest) if rest else ""}'
        relative = path.removeprefix(folder.rstrip("/") + "/")
        return shlex.quote(f"./{relative}" if relative.startswith("-") else relative)


def _first_write(footprint: Footprint, name: str) -> float:
    return min(footprint[access].get(name, float("inf")) for access in (*WRITES, A.CREATE))
