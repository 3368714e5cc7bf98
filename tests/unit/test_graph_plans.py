"""Random graphs, planned and run on a virtual clock, against the rules written out naively."""

import random

import pytest
import trio
import trio.testing

from revl.core.engine import GaveUp, OnFailure, run
from revl.core.planner import (
    CycleError,
    Node,
    Use,
    conflict,
    parse_path,
    plan_graph,
    plan_reversal,
    plan_sequence,
)
from revl.core.planner.analysis import CriticalPath, cycles

PATHS = ["*", "db", "db/users", "db/users/1", "db/orders", "cache", "cache/a", "files"]


def use(text):
    mode, path = text.split()
    return Use(mode, parse_path(path))


def random_graph(rng):
    size = rng.randint(1, 14)
    hidden = rng.sample(range(size), size)
    nodes = [None] * size
    for place, number in enumerate(hidden):
        needs = rng.sample(hidden[:place], min(place, rng.choice([0, 0, 1, 2])))
        modes = rng.choices(["reads", "writes", "commutes"], k=rng.choice([0, 1, 1, 2]))
        nodes[number] = Node(needs, [use(f"{mode} {rng.choice(PATHS)}") for mode in modes])
    return nodes


def reasons_to_wait(nodes):
    order = []
    while len(order) < len(nodes):
        free = (n for n, node in enumerate(nodes) if n not in order and {*node.needs} <= {*order})
        order.append(next(free))
    return {
        n: {*nodes[n].needs}
        | {
            o
            for o in order[:at]
            if any(conflict(a, b) for a in nodes[n].uses for b in nodes[o].uses)
        }
        for at, n in enumerate(order)
    }


def simulate(plan, lengths, fails=(), **options):
    times = {}

    async def act(node):
        start = trio.current_time()
        await trio.sleep(lengths[node])
        times[node] = (start, trio.current_time())
        if node in fails:
            raise ValueError(node)

    clock = trio.testing.MockClock(autojump_threshold=0)
    return trio.run(lambda: run(plan, act, trio.open_nursery, **options), clock=clock), times


def test_each_node_starts_exactly_when_its_last_reason_to_wait_ends():
    for seed in range(300):
        rng = random.Random(seed)
        nodes = random_graph(rng)
        plan, reasons = plan_graph(nodes), reasons_to_wait(nodes)
        outcome, times = simulate(plan, [rng.randint(1, 1000) for _ in nodes])
        assert sorted(outcome.completed) == list(range(len(nodes)))
        for node, earlier in reasons.items():
            assert times[node][0] == max((times[o][1] for o in earlier), default=0), seed
        level = {}
        for node, earlier in reasons.items():
            level[node] = max((level[other] + 1 for other in earlier), default=0)
        assert plan.groups == [
            sorted(node for node in level if level[node] == n) for n in range(plan.depth)
        ]


def test_teardown_reverses_completion_and_in_parallel_keeps_every_edge():
    for seed in range(150):
        rng = random.Random(seed)
        nodes = random_graph(rng)
        lengths = [rng.randint(1, 1000) for _ in nodes]
        completed = simulate(plan_graph(nodes), lengths)[0].completed
        undone = simulate(plan_reversal(plan_sequence(completed)), lengths)[0].completed
        assert undone == completed[::-1]
        _, times = simulate(plan_reversal(plan_graph(nodes, completed)), lengths)
        for node in completed:
            later = [o for o, earlier in reasons_to_wait(nodes).items() if node in earlier]
            assert times[node][0] == max((times[o][1] for o in later), default=0), seed


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_a_limit_is_reached_and_never_passed(limit):
    _, times = simulate(plan_graph([Node()] * 9), range(1, 10), limit=limit)
    assert max(sum(a <= t < b for a, b in times.values()) for t, _ in times.values()) == limit


@pytest.mark.parametrize(
    ("on_failure", "ran"),
    [
        (OnFailure.STOP, {0, 2}),
        (OnFailure.FINISH_EARLIER, {0, 1, 2}),
        (OnFailure.CONTINUE, {0, 1, 2, 3, 4}),
    ],
)
def test_what_still_starts_after_a_failure(on_failure, ran):
    plan = plan_graph([Node(), Node([0]), Node(), Node([0]), Node([2])])
    outcome, times = simulate(plan, [5, 1, 1, 1, 1], fails=[2], on_failure=on_failure)
    assert set(times) == ran
    assert list(outcome.failures) == [2]


def test_giving_up_is_no_failure_but_releases_nothing():
    async def act(node):
        if node == 0:
            raise GaveUp

    outcome = trio.run(run, plan_graph([Node(), Node([0]), Node()]), act, trio.open_nursery)
    assert (outcome.completed, outcome.failures) == ([2], {})


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("writes db", "reads db/users", True),
        ("writes DB/Users", "writes db/users", True),
        ("writes db/user", "writes db/users", False),
        ("reads db", "reads db", False),
        ("commutes db/*", "commutes ./db/", False),
        ("commutes db", "commutes db/users", True),
        ("commutes db", "reads db", True),
        ("reads *", "writes anything", True),
    ],
)
def test_conflicts(a, b, expected):
    assert conflict(use(a), use(b)) is conflict(use(b), use(a)) is expected


@pytest.mark.parametrize("text", ["", "/", "db/../x", "db/*/x", "db/us*", "a?"])
def test_malformed_capabilities(text):
    with pytest.raises(ValueError, match="capability"):
        parse_path(text)


def test_a_cycle_is_given_as_its_path():
    needs = [[1], [2], [3], [1], [4], [6, 0], [5], []]
    with pytest.raises(CycleError):
        plan_graph([Node(one) for one in needs])
    assert list(cycles(needs)) == [[1, 2, 3], [4], [5, 6]]


def test_of_equally_long_chains_the_earliest_is_the_critical_path():
    assert CriticalPath([(), (), (0, 1), (0,)], [1, 1, 1, 1]).nodes() == [0, 2]
    assert CriticalPath([], []).nodes() == []
