"""The size of a plan stays linear on the hard shapes. Its time is the benchmark's business."""

import pytest

from revl.core.planner import Item, Node, Use, plan_graph, plan_list, plan_reversal

SIZE = 6000
SHAPES = {
    "one key": (lambda n: [Use("writes", ("k",))], SIZE),
    "readers, then commuters": (
        lambda n: [Use("commutes" if n >= SIZE / 2 else "reads", ("k",))],
        2,
    ),
    "readers and commuters in turn": (lambda n: [Use(("reads", "commutes")[n % 2], ("k",))], SIZE),
    "many rows, then many scans": (
        lambda n: [Use("reads", ("t",)) if n >= SIZE / 2 else Use("writes", ("t", str(n)))],
        2,
    ),
    "barriers": (lambda n: [Use("writes", (str(n),) if n % 10 else ())], SIZE // 5),
    "deep paths": (lambda n: [Use("writes", (*"abcdefghij" * 5, str(n)))], 1),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_edges_grow_linearly_and_nothing_recurses(shape):
    uses_of, depth = SHAPES[shape]
    uses = [uses_of(n) for n in range(SIZE)]
    for plan in (plan_graph([Node((), u) for u in uses]), plan_list([Item(u, True) for u in uses])):
        assert sum(map(len, plan.waits)) < 5 * SIZE
        assert plan.depth == plan_reversal(plan).depth == depth
        assert set(plan.waits_for(SIZE - 1)) <= plan.with_earlier([SIZE - 1])
