"""An index by path that finds a node's earlier conflicts without looking at every pair."""

from collections.abc import Sequence

from revl.planner.capability import Mode, Use

Waits = list[Sequence[int]]


def join(waits: Waits, nodes: list[int]) -> int:
    """One node that stands for all of `nodes`. It replaces them, so no edge is made twice."""
    if len(nodes) > 1:
        waits.append(tuple(nodes))
        nodes[:] = [len(waits) - 1]
    return nodes[0]


class _Resource:
    __slots__ = ("beneath", "children", "here")

    def __init__(self) -> None:
        self.children: dict[str, _Resource] = {}
        self.here: dict[Mode, list[int]] = {}
        self.beneath: dict[Mode, list[int]] = {}


class ConflictIndex:
    """The uses seen so far, as a tree of paths. New joins are appended to `waits`."""

    def __init__(self, waits: Waits) -> None:
        self._waits = waits
        self._root = _Resource()

    def add(self, node: int, uses: Sequence[Use]) -> list[int]:
        """Record `node`, and return what it must wait for to follow every earlier conflict."""
        found = [join(self._waits, users) for use in uses for users in self._conflicting(use)]
        for use in uses:
            self._record(node, use)
        return found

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
        found += [users for other, users in resource.here.items() if other != alike]
        found += [users for other, users in resource.beneath.items() if other != across]
        return found

    def _record(self, node: int, use: Use) -> None:
        mode, path = use
        resource = self._root
        for segment in path:
            resource.beneath.setdefault(mode, []).append(node)
            child = resource.children.get(segment)
            if child is None:
                child = resource.children[segment] = _Resource()
            resource = child
        if mode == "writes":
            # The writer follows all that is recorded here and beneath, so it stands for them.
            resource.here.clear()
            resource.beneath.clear()
            resource.children.clear()
        resource.here.setdefault(mode, []).append(node)
