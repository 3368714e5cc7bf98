"""Finds the names in a table of declarations that no tool has, and the tools they may mean."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from revl.core.errors import did_you_mean

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+")


class Stray(NamedTuple):
    name: str
    lookalikes: list[str]  # among `unnamed`
    unnamed: list[str]  # the tools that have no entry

    @property
    def hint(self) -> str:
        return did_you_mean(self.name, self.unnamed) or "".join(
            f"; did you mean '{tool}'?" for tool in self.lookalikes[:1]
        )


def strays(table: Collection[str], tools: Iterable[str]) -> Iterator[Stray]:
    known = dict.fromkeys(tools)
    unnamed = [tool for tool in known if tool not in table]
    for name in table:
        if name != "*" and name not in known:
            yield Stray(name, [tool for tool in unnamed if _look_alike(name, tool)], unnamed)


@lru_cache(maxsize=4096)
def _look_alike(one: str, other: str) -> bool:
    """Stricter than `did_you_mean`, which takes `edit_file` to be near `read_file`."""
    first, second = ([word.casefold() for word in _WORD.findall(name)] for name in (one, other))
    if set(first) <= set(second) or set(second) <= set(first):
        return True
    return _differ_by_one_slip("".join(first), "".join(second))


def _differ_by_one_slip(one: str, other: str) -> bool:
    """At most one letter is added, dropped or changed, or two neighbours are swapped."""
    for _ in ("start", "end"):
        while one and other and one[0] == other[0]:
            one, other = one[1:], other[1:]
        one, other = one[::-1], other[::-1]
    return max(len(one), len(other)) <= 1 or (len(one) == 2 and one == other[::-1])
