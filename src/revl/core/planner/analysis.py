"""Explains a graph: its cycles, its critical path and each node's slack.

networkx takes 110 ms to import, so nothing on the path of a boot may import this module.
"""

from collections.abc import Iterator, Sequence

import networkx as nx

Waits = Sequence[Sequence[int]]


def cycles(waits: Waits) -> Iterator[list[int]]:
    """One cycle from each knot. Each node waits for the next, and the last for the first."""
    graph: nx.DiGraph[int] = nx.DiGraph(dict(enumerate(map(list, waits))))
    for knot in sorted(nx.strongly_connected_components(graph), key=min):
        first = min(knot)
        if len(knot) > 1 or first in waits[first]:
            yield [edge[0] for edge in nx.find_cycle(graph.subgraph(knot), first)]


class CriticalPath:
    """The times of nodes that each start as soon as they can. Joins take no time."""

    def __init__(self, waits: Waits, lengths: Sequence[float]) -> None:
        self._lengths = [*lengths, *[0.0] * (len(waits) - len(lengths))]
        # The edges from every node to `finish` make ties go to the node with the lower number.
        finish = len(waits)
        self._graph: nx.DiGraph[int] = nx.DiGraph()
        self._graph.add_node(finish)
        for node, earlier in enumerate(waits):
            self._graph.add_edge(node, finish, weight=self._lengths[node] + 1)
            self._graph.add_weighted_edges_from((n, node, self._lengths[n]) for n in earlier)
        self._order = list(nx.topological_sort(self._graph))[:-1]
        self.ends = [0.0] * finish
        for node in self._order:
            start = max((self.ends[other] for other in waits[node]), default=0.0)
            self.ends[node] = start + self._lengths[node]
        self.total = max(self.ends, default=0.0)

    def nodes(self) -> list[int]:
        """The chain that decides the total, without the nodes that take no time."""
        return [node for node in nx.dag_longest_path(self._graph)[:-1] if self._lengths[node]]

    def slack(self) -> list[float]:
        """How much longer each node could take without adding to the total."""
        latest_starts = [self.total] * len(self._graph)
        slack = [0.0] * len(self.ends)
        for node in reversed(self._order):
            latest_end = min(latest_starts[other] for other in self._graph.successors(node))
            latest_starts[node] = latest_end - self._lengths[node]
            slack[node] = max(round(latest_end - self.ends[node], 9), 0.0)
        return slack
