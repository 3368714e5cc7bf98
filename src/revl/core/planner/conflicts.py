"""An index by path that finds a node's earlier conflicts without looking at every pair."""

from bisect import bisect_left
from collections.abc import Sequence

from revl.core.planner.capability import Mode, Use

Waits = list[Sequence[int]]


def join(waits: Waits, nodes: list[int]) -> int:
    """One node that stands for all of `nodes`. It replaces them, so no edge is made twice."""
    if len(nodes) > 1:
        waits.append(tuple(nodes))
        nodes[:] = [len(waits) - 1]
    return nodes[0]


class _Resource:
    __slots__ = ("beneath", "children", "here", "users")

    def __init__(self) -> None:
        self.children: dict[str, _Resource] = {}
        self.here: dict[Mode, list[int]] = {}
        self.beneath: dict[Mode, list[int]] = {}
        self.users = 0  # here and beneath


def _discard(users_by_mode: dict[Mode, list[int]], mode: Mode, node: int) -> None:
    users = users_by_mode[mode]
    if len(users) == 1:
        del users_by_mode[mode]
    else:
        del users[bisect_left(users, node)]


class ConflictIndex:
    """The uses seen so far, as a tree of paths. New joins are appended to `waits`.

    A plan is made with `add`. Where nodes also leave, use `hold`, `remove` and `latest_conflict`
    instead: no node then stands for another, as it might leave first.
    """

    def __init__(self, waits: Waits | None = None) -> None:
        self._waits = [] if waits is None else waits
        self._root = _Resource()

    def add(self, node: int, uses: Sequence[Use]) -> list[int]:
        """Record `node`, and return what it must wait for to follow every earlier conflict."""
        found = [join(self._waits, users) for use in uses for users in self._conflicting(use)]
        for use in uses:
            resource = self._descend(node, use)
            if use.mode == "writes":
                # The writer follows all that is recorded here and beneath, so it stands for them.
                resource.here.clear()
                resource.beneath.clear()
                resource.children.clear()
            resource.here.setdefault(use.mode, []).append(node)
        return found

    def hold(self, node: int, uses: Sequence[Use]) -> None:
        """Record `node`, whose number is the highest so far, until it is removed."""
        for use in uses:
            self._descend(node, use).here.setdefault(use.mode, []).append(node)

    def remove(self, node: int, uses: Sequence[Use]) -> None:
        """Undo `hold`, and forget each path that nothing uses any more."""
        for mode, path in uses:
            resource = self._root
            for segment in path:
                _discard(resource.beneath, mode, node)
                parent, resource = resource, resource.children[segment]
                if resource.users == 1:
                    del parent.children[segment]
                    break
                resource.users -= 1
            else:
                _discard(resource.here, mode, node)

    def latest_conflict(self, uses: Sequence[Use], before: int) -> int | None:
        """The highest node below `before` that is held and conflicts with `uses`."""
        if not (self._root.children or self._root.here):
            return None
        latest = -1
        for use in uses:
            for users in self._conflicting(use):
                place = bisect_left(users, before)
                if place and users[place - 1] > latest:
                    latest = users[place - 1]
        return None if latest < 0 else latest

    def _conflicting(self, use: Use) -> list[list[int]]:
        mode, path = use
        across = "reads" if mode == "reads" else None
        found: list[list[int]] = []
        resource = self._root
        for segment in path:
            if resource.here:
                found += [users for other, users in resource.here.items() if other != across]
            child = resource.children.get(segment)
            if child is None:
                return found
            resource = child
        alike = None if mode == "writes" else mode
        for other, users in resource.here.items():
            if other != alike:
                found.append(users)
        if resource.beneath:
            found += [users for other, users in resource.beneath.items() if other != across]
        return found

    def _descend(self, node: int, use: Use) -> _Resource:
        mode, path = use
        resource = self._root
        for segment in path:
            resource.beneath.setdefault(mode, []).append(node)
            child = resource.children.get(segment)
            if child is None:
                child = resource.children[segment] = _Resource()
            resource = child
            resource.users += 1
        return resource
