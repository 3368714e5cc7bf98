"""Finds needs that lengthen the boot, and of which no use was seen."""

from collections.abc import Iterator, Sequence

from revl.core.planner import Node, plan_graph
from revl.core.planner.analysis import CriticalPath
from revl.manifest.model import graph_of
from revl.verify.checks.unseen_outputs import mentions_of
from revl.verify.findings import Finding
from revl.verify.tracing.accesses import Access as A
from revl.verify.trials import TrialRunner

_LEAST_COST = 0.1


def unused_needs(runner: TrialRunner) -> Iterator[Finding]:
    components = runner.schedules.components
    nodes = graph_of(components)
    lengths = [min(runner.durations[number], default=0.0) for number in range(len(nodes))]
    plan = plan_graph(nodes)
    times = CriticalPath(plan.waits, lengths)
    slack = times.slack()
    for user, (needs, uses) in enumerate(nodes):
        has_work = components[user].steps or components[user].run
        if not (needs and has_work) or slack[user] > _LEAST_COST:
            continue
        need = max(needs, key=times.ends.__getitem__)  # no other can be on the critical path
        if components[need].replica_of or components[need].replicas:
            continue
        without = list(nodes)
        without[user] = Node([other for other in needs if other != need], uses)
        cost = times.total - CriticalPath(plan_graph(without, plan.order).waits, lengths).total
        freed = _freed(user, nodes, without, plan.order)
        if cost < _LEAST_COST or any(_may_use(runner, *pair) for pair in freed):
            continue
        one, other = components[user].name, components[need].name
        yield Finding(
            "unused-need",
            (one, other),
            f"{one} waits for {other}, which costs the boot about {cost:.2f}s",
            [f"neither {one} nor what follows it touched a file or port of {other}"],
            runner.fixes.drop_need(user, need),
        )


def _freed(
    user: int, nodes: Sequence[Node], without: Sequence[Node], order: Sequence[int]
) -> Iterator[tuple[int, int]]:
    """Each (later, earlier) that would lose its order, or its sight of outputs."""
    needs_only = [[Node(node.needs) for node in graph] for graph in (nodes, without)]
    for graphs in ((nodes, without), needs_only):
        before, after = (plan_graph(graph, order) for graph in graphs)
        for later in before.with_later([user]):
            for earlier in before.with_earlier([later]) - after.with_earlier([later]):
                yield later, earlier


def _may_use(runner: TrialRunner, user: int, maker: int) -> bool:
    """What cannot be seen counts as a use: a variable, or work that is done inside a server."""
    component, footprint = runner.schedules.components[maker], runner.wholes[maker]
    if component.outputs or (component.ready and not component.run):
        return True
    if not mentions_of(runner.schedules.components[user]).isdisjoint(component.ports):
        return True
    servers = footprint.of(A.CONNECT) - footprint.of(A.MISS)
    ours = set().union(*(whole[A.BIND] for whole in runner.wholes.values()))
    is_shared = not servers.isdisjoint(runner.wholes[user][A.CONNECT])
    return bool(servers - ours or is_shared or runner.wholes[user].use_of(footprint))
