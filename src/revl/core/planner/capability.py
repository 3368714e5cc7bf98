"""What a capability is, and when two uses of capabilities conflict."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple
from unicodedata import normalize

Mode = Literal["reads", "writes", "commutes"]
MODES: tuple[Mode, ...] = ("reads", "writes", "commutes")


class Use(NamedTuple):
    """One use of a resource. The path is case-folded, and the empty path is everything."""

    mode: Mode
    path: tuple[str, ...]

    @property
    def capability(self) -> str:
        return "/".join(self.path) or "*"

    def __str__(self) -> str:
        return f"{self.mode} {self.capability}"


def fold(text: str) -> str:
    """One spelling for names that a file system may take as the same: by case, or NFC and NFD."""
    return text.lower() if text.isascii() else normalize("NFC", normalize("NFD", text).casefold())


def parse_path(text: str) -> tuple[str, ...]:
    """The segments of a capability. Raises ValueError for one that is malformed."""
    segments = [segment for segment in text.split("/") if segment not in ("", ".")]
    if not segments:
        raise ValueError(f"the capability '{text}' names nothing; write '*' for everything")
    if segments[-1] == "*":
        segments.pop()
    for segment in segments:
        if segment == "..":
            raise ValueError(f"the capability '{text}' holds '..'; name the resource directly")
        if "*" in segment or "?" in segment or "[" in segment:
            raise ValueError(
                f"the capability '{text}' holds a wildcard; only a last '/*' is allowed, "
                "and a path already covers all that is beneath it"
            )
    return tuple(map(fold, segments))


def conflict(a: Use, b: Use) -> bool:
    shared = min(len(a.path), len(b.path))
    if a.path[:shared] != b.path[:shared] or a.mode == b.mode == "reads":
        return False
    return not (a.mode == b.mode == "commutes" and a.path == b.path)


def first_conflict(ours: Iterable[Use], theirs: Sequence[Use]) -> tuple[Use, Use] | None:
    return next(((a, b) for a in ours for b in theirs if conflict(a, b)), None)
