"""Searches lines for a user's pattern, which may backtrack for any length of time."""

import re
from collections.abc import Callable

# Called with a line and a limit in seconds of CPU time. Raises TimeoutError at that limit.
Search = Callable[[str, float], object]

_LEADING_FLAGS = re.compile(r"^\(\?[a-zA-Z]+\)")
_REPEATS_AND_GROUPS = frozenset("*+?{(")
# `re` takes these literally. `regex` would read a{e} as a fuzzy match, and [[:digit:]] as a class.
_EXTENSIONS = re.compile(r"\\N\{|\\.|(\{(?![0-9]*,?[0-9]*\})|(?<=\[):)", re.DOTALL)


def compile_search(pattern: str) -> Search:
    """The pattern must be valid for `re`. Other threads run during a search that can be slow."""
    if _REPEATS_AND_GROUPS.isdisjoint(_LEADING_FLAGS.sub("", pattern)):
        linear = re.compile(pattern)
        return lambda line, _: linear.search(line)

    import regex  # 13 ms, which a plain text need not pay

    escaped = _EXTENSIONS.sub(lambda found: f"\\{found[1]}" if found[1] else found[0], pattern)
    compiled = regex.compile(escaped, regex.VERSION0)
    return lambda line, seconds: compiled.search(line, concurrent=True, timeout=seconds)
