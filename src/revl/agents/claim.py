"""What one call touches: its arguments are filled in, and its file paths are resolved on demand."""

from collections.abc import Sequence

from revl.agents.file_paths import ResolvedPath, Root
from revl.agents.templates import FileUse
from revl.core.planner import Item, Use, first_conflict
from revl.core.planner.admission import Resolved

_ANY_FILE = ("..", "any file")  # under any prefix; no capability can be spelled so


def only_reads(item: Item) -> bool:
    return item.uses is not None and all(use.mode == "reads" for use in item.uses)


class Claim:
    """Made by `Declaration.claim`, for an `Admission`. `patterns` is None where unknown."""

    def __init__(
        self,
        patterns: Sequence[Use | FileUse] | None,
        root: Root,
        is_undoable: bool = False,
        runs_alone: bool = False,
    ) -> None:
        fixed: list[Use] = []
        self._files: list[FileUse] = []
        for pattern in patterns or ():
            if isinstance(pattern, Use):
                fixed.append(pattern)
            else:
                self._files.append(pattern)
        self._fixed = None if patterns is None else fixed
        self._resolved_paths: list[ResolvedPath | None] = []
        self._uses = fixed
        self._root = root
        self._is_undoable = is_undoable
        self.has_files = bool(self._files)
        self.runs_alone = runs_alone or patterns is None

    def widest(self) -> list[Use]:
        # Two paths commute only if they are the same, which is not known yet.
        anywhere = [
            Use("reads" if use.mode == "reads" else "writes", start)
            for use in self._files
            for start in ((use.before, _ANY_FILE) if use.before else [()])
        ]
        return [*(self._fixed or ()), *anywhere]

    def may_have_moved(self) -> bool:
        for place, use in enumerate(self._files):
            if not self._root.still_leads_to(use.file, self._resolved_paths[place]):
                return True
        return False

    def conflicts_with(self, other: "Claim") -> bool:
        """As they were last resolved. The two may have different roots."""
        if self._fixed is None or other._fixed is None:
            return all(one._fixed != [] or one.has_files for one in (self, other))
        return bool(
            first_conflict(self._fixed, other._uses)
            or first_conflict(other._fixed, self._uses)
            or first_conflict(self._absolute_uses(), other._absolute_uses())
        )

    def _absolute_uses(self) -> list[Use]:
        uses = []
        for use, path in zip(self._files, self._resolved_paths, strict=True):
            if path is None:
                uses.append(Use(use.mode, ()))
            else:
                uses += [Use(use.mode, self._root.absolute(one) + use.after) for one in path.names]
                uses += [Use("reads", self._root.absolute(one)) for one in path.passed]
        return uses

    def resolve(self) -> Resolved:
        if self._fixed is None:
            return Resolved(Item(None, self._is_undoable, False, self.runs_alone), ())
        self._uses = uses = self._fixed.copy()
        # A write of one plain file redirects no path. Any other may: it can move, copy or make
        # a link, and a capability that is no file path can stand for a folder, or for `chdir`.
        redirects = [use for use in uses if use.mode != "reads"] if uses else []
        is_one_file = len(self._files) == 1 or len({one.file for one in self._files}) == 1
        self._resolved_paths = []
        for mode, before, file, after in self._files:
            self._resolved_paths.append(resolved_path := self._root.locate(file))
            if resolved_path is None:
                found = [Use(mode, ())]
            else:
                found = [Use(mode, before + name + after) for name in resolved_path.names]
                for name in resolved_path.passed:
                    uses.append(Use("reads", name))
                if before:  # another tool may have another prefix for the same file
                    found += [Use(mode, name + after) for name in resolved_path.names]
            uses += found
            if mode != "reads" and not (is_one_file and resolved_path and resolved_path.is_plain):
                redirects += found
        return Resolved(Item(uses, self._is_undoable, False, self.runs_alone), redirects)
