"""Searches lines for a user's pattern, which may backtrack for any length of time."""

import re
import time
from collections.abc import Callable, Iterable

# Whether any of the lines matches. Raises TimeoutError after that many seconds.
Search = Callable[[Iterable[str], float], bool]

_LEADING_FLAGS = re.compile(r"^\(\?[a-zA-Z]+\)")
_REPEATS_AND_GROUPS = frozenset("*+?{(")
# `re` takes these literally. `regex` would read a{e} as a fuzzy match, and [[:digit:]] as a class.
_EXTENSIONS = re.compile(r"\\N\{|\\.|(\{(?![0-9]*,?[0-9]*\})|(?<=\[):)", re.DOTALL)


def compile_search(pattern: str) -> Search:
    """The pattern must be valid for `re`. Other threads run during a search that can be slow."""
    if _REPEATS_AND_GROUPS.isdisjoint(_LEADING_FLAGS.sub("", pattern)):
        linear = re.compile(pattern)
        return lambda lines, _: any(map(linear.search, lines))

    import regex  # 13 ms, which a plain text need not pay

    escaped = _EXTENSIONS.sub(lambda found: f"\\{found[1]}" if found[1] else found[0], pattern)
    compiled = regex.compile(escaped, regex.VERSION0)

    def search(lines: Iterable[str], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        for line in lines:
            # `regex` takes a negative limit as none at all.
            if compiled.search(line, concurrent=True, timeout=max(deadline - time.monotonic(), 0)):
                return True
        return False

    return search
