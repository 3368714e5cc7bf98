"""What git ignores.

pathspec applies the rules, so they hold without git or a repository. git is asked only for what
it alone knows: which files are tracked, and where the user's own rules are.
"""

import os
import re
import subprocess
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from revl.host.files.folders import is_inside

if TYPE_CHECKING:
    from pathspec import RegexPattern

_PATIENCE_WITH_GIT = 10.0
# A git hook that boots a stack has these set for its own repository.
_OF_ONE_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_ANY_NAME = "\x01"  # which only a rule for all names matches


class _RuleFile:
    def __init__(self, folder: str, lines: list[str]) -> None:
        """`folder` is where its rules start."""
        from pathspec import GitIgnoreSpec

        self._start = len(folder.rstrip("/")) + 1
        self._rules: list[tuple[RegexPattern, bool]] = []  # each with whether it is for folders
        for line in reversed(lines):
            rule, slashes = re.subn("/ *$", "", line)
            with suppress(ValueError, re.error):  # git too skips a rule that makes no sense
                patterns = GitIgnoreSpec.from_lines([rule]).patterns
                self._rules += [(pattern, bool(slashes)) for pattern in patterns]

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """None if no rule matches."""
        name = path[self._start :]
        for pattern, is_for_folders in self._rules:
            found = (is_folder or not is_for_folders) and pattern.match_file(name)
            # A group marks the match of a folder above. To git, `!src` says nothing of src/a.o.
            if found and not found.match.lastgroup:
                return pattern.include
        return None


class _Repository:
    def __init__(self, top: str) -> None:
        self.top = top

    def exclude_files(self) -> list[str]:
        """The repository's, which its linked worktrees share, and then the user's."""
        folder = os.path.join(self.top, ".git")
        for line in _lines(folder)[:1]:
            folder = os.path.join(self.top, line.removeprefix("gitdir: "))
        for line in _lines(f"{folder}/commondir")[:1]:
            folder = os.path.join(folder, line)
        config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        users = self._git("config", "--path", "core.excludesFile").rstrip("\n")
        return [f"{folder}/info/exclude", os.path.join(self.top, users or f"{config}/git/ignore")]

    @cached_property
    def tracked(self) -> set[str]:
        """The files that are tracked though a rule matches them, and the folders above them."""
        paths = set()
        listed = self._git("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
        for name in listed.split("\0"):
            while name:
                paths.add(os.path.join(self.top, name))
                name = os.path.dirname(name)
        return paths

    def _git(self, *words: str) -> str:
        """Empty if it fails. Its status is unknown, since a supervisor reaps every child."""
        try:
            done = subprocess.run(
                ["git", "-C", self.top, "-c", "core.fsmonitor=", *words],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env={k: v for k, v in os.environ.items() if k not in _OF_ONE_REPOSITORY},
                timeout=_PATIENCE_WITH_GIT,
            )
        except (OSError, subprocess.TimeoutExpired):
            return ""
        return os.fsdecode(done.stdout)


class FolderRules(NamedTuple):
    """The rules for the names in one folder."""

    folder: str
    files: tuple[_RuleFile, ...] = ()  # the first with a verdict decides
    repository: _Repository | None = None
    is_ignored: bool = False  # the folder itself, or one above it
    is_top: bool = True

    def matches(self, name: str, is_folder: bool) -> bool:
        if self.is_ignored:
            return True
        for file in self.files:
            if (verdict := file.verdict(os.path.join(self.folder, name), is_folder)) is not None:
                return verdict
        return False

    def ignores(self, name: str, is_folder: bool) -> bool:
        if not self.matches(name, is_folder):
            return False
        return not (self.repository and os.path.join(self.folder, name) in self.repository.tracked)

    @property
    def ignores_any_name(self) -> bool:
        """As `dist` and `dist/*` both do in dist."""
        return self.matches(_ANY_NAME, is_folder=False)


class GitIgnores:
    """Each file of rules is read once. All paths are real."""

    def __init__(self, root: str, on_source: Callable[[str], None]) -> None:
        """With no repository, rules start at `root`. `on_source` gets each file of rules."""
        # It is slow to load, so only a watch does. Later on, revl may have been uninstalled.
        import pathspec  # noqa: F401

        self._root = root
        self._on_source = on_source
        self._known: dict[str, FolderRules] = {}

    def rules_in(self, folder: str) -> FolderRules:
        if folder not in self._known:
            rules = self._inherited(folder)
            if rules.repository or not self._is_above_root(folder):
                self._on_source(path := os.path.join(folder, ".gitignore"))
                rules = rules._replace(files=_read(folder, path) + rules.files)
            self._known[folder] = rules
        return self._known[folder]

    def _inherited(self, folder: str) -> FolderRules:
        if os.path.lexists(f"{folder}/.git"):
            repository, files = _Repository(folder), tuple[_RuleFile, ...]()
            for path in filter(os.path.isfile, repository.exclude_files()):
                self._on_source(os.path.realpath(path))
                files += _read(folder, path)
            return FolderRules(folder, files, repository)
        parent, name = os.path.split(folder)
        if not name:
            return FolderRules(folder)
        outer = self.rules_in(parent)
        is_top = not outer.repository and self._is_above_root(parent)
        return FolderRules(folder, outer.files, outer.repository, outer.matches(name, True), is_top)

    def _is_above_root(self, folder: str) -> bool:
        return folder != self._root and is_inside(self._root, folder)


def _read(folder: str, path: str) -> tuple[_RuleFile, ...]:
    lines = _lines(path)
    return (_RuleFile(folder, lines),) if lines else ()


def _lines(path: str) -> list[str]:
    if os.path.isfile(path):  # opening a pipe would block
        with suppress(OSError), open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            return file.read().split("\n")
    return []
