from itertools import combinations
from random import Random

from revl.core.planner import Node, Use, plan_graph
from revl.core.planner.orders import Orders, swapped, swaps_between


def is_legal(plan, order):
    return sorted(order) == list(range(plan.size)) and all(
        set(plan.waits_for(node)) <= set(order[:place]) for place, node in enumerate(order)
    )


def test_drawn_orders_are_legal_and_put_every_free_pair_both_ways_round():
    random = Random(0)
    for _ in range(100):
        uses = [[], [Use("reads", ("a",))], [Use("writes", ("a",))]]
        nodes = [
            Node([n for n in range(number) if random.random() < 0.15], random.choice(uses))
            for number in range(random.randrange(12))
        ]
        plan = plan_graph(nodes)
        orders, seen = Orders(plan), set()
        for _ in range(8):
            order = orders.draw(random)
            orders.note_tried(order)
            seen.update(combinations(order, 2))
            places = swaps_between(orders.first, order)
            assert swapped(orders.first, places) == order
            assert is_legal(plan, swapped(orders.first, places[: random.randint(0, len(places))]))
        allowed = {
            (first, then)
            for first in range(plan.size)
            for then in set(range(plan.size)) - plan.with_earlier([first])
        }
        assert seen == allowed and not any(orders.untried())
