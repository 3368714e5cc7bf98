"""Admission under random arrivals, endings and withdrawals, against a rule for each pair."""

import gc
import random

import pytest

from revl.agents.claim import Claim
from revl.agents.file_paths import Root
from revl.core.planner import Item, Use, first_conflict, plan_list
from revl.core.planner.admission import Admission, Ticket
from revl.core.planner.conflicts import _Resource

PATHS = [(), ("a",), ("a", "x"), ("a", "y"), ("a", "x", "z"), ("b",)]
ROOT = Root()


def random_uses(rng):
    modes = rng.choices(["reads", "writes", "commutes"], k=rng.randint(0, 3))
    return None if rng.random() < 0.08 else [Use(mode, rng.choice(PATHS)) for mode in modes]


def clash(ours, theirs):
    return ours is None or theirs is None or first_conflict(ours, theirs)


@pytest.mark.parametrize("limit", [None, 2])
def test_a_call_starts_exactly_when_no_earlier_one_that_is_left_conflicts(limit):
    for seed in range(300):
        rng = random.Random(seed)
        admission, pending, started, absent = Admission(limit), [], set(), set()
        for _ in range(40):
            if pending and rng.random() < 0.45:
                admission.finish(ticket := pending.pop(rng.randrange(len(pending))))
                started.discard(ticket)
                absent.discard(ticket)
            elif absent and rng.random() < 0.4:
                admission.arrive(ticket := next(one for one in pending if one in absent))
                absent.remove(ticket)
            else:
                uses, is_present = random_uses(rng), rng.random() < 0.8
                pending.append(admission.add(uses, Claim(uses, ROOT), is_present))
                absent.update(() if is_present else pending[-1:])
            free = [
                ticket
                for place, ticket in enumerate(pending)
                if ticket not in started | absent
                and not any(clash(ticket.owner, other.owner) for other in pending[:place])
            ]
            expected = free[: limit and limit - len(started)]
            assert list(iter(admission.take, None)) == expected, seed
            started.update(expected)


def test_without_keep_going_calls_start_as_the_plan_of_their_list_says():
    for seed in range(400):
        rng = random.Random(seed)
        items = [Item(random_uses(rng), rng.random() < 0.7) for _ in range(rng.randint(1, 9))]
        plan, admission = plan_list(items), Admission(keep_going=False)
        for number, item in enumerate(items):
            admission.add(number, Claim(item.uses, ROOT, item.is_undoable))
        running, done = [], set()
        while admission:
            running += iter(admission.take, None)
            may_run = {n for n in range(len(items)) if plan.with_earlier([n]) - done == {n}}
            assert {ticket.owner for ticket in running} == may_run, seed
            admission.finish(ticket := running.pop(rng.randrange(len(running))))
            done.add(ticket.owner)


def test_one_that_is_never_empty_keeps_nothing_of_finished_calls():
    def count():
        gc.collect()
        return sum(type(one) in (Ticket, _Resource) for one in gc.get_objects())

    admission = Admission(1)
    admission.add(None, Claim([Use("reads", ("a",))], ROOT))
    assert admission.take()
    before = count()
    last = admission.add(None, Claim([], ROOT))
    for number in range(2000):
        uses = [Use("writes", ("a", str(number))), Use("reads", ("b", str(number)))]
        claim = Claim([None, uses, uses[1:]][number % 3], ROOT)
        last, earlier = admission.add(None, claim), last
        admission.finish(earlier)
    admission.finish(last)
    del last, earlier
    assert count() == before
