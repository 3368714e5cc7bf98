"""Random lists under random schedules, failures and cancellations, against a plain loop."""

import copy
import random

import pytest
import trio
import trio.testing

import revl
from revl.agents.claim import Claim
from revl.core.planner import Item, Use, admission, conflict, lists, plan_list

KEYS = ["a/x", "a/y", "b"]
KINDS = ["read", "read", "scan", "set", "set", "set", "set for good", "append", "add", "add"]
KINDS += ["add for good", "undeclared", "star"]


def fresh_world():
    return {"values": dict.fromkeys(KEYS, 0), "log": [], "members": {"old"}}


def make_call(world, spec, pause):
    """Each kind reads, pauses, and then writes, so any wrong overlap shows."""
    number, kind, key, fails = spec
    values, member = world["values"], f"m{number % 2}"

    async def work():
        await pause()
        seen = values[key] if kind in ("read", "set", "set for good") else None
        if kind in ("scan", "undeclared", "star"):
            seen = copy.deepcopy(values if kind != "scan" else [values["a/x"], values["a/y"]])
        revl.record((number, seen))
        await pause()
        if fails:
            raise ValueError(number)
        if kind == "set":
            revl.on_undo(restore(key, seen))
        if kind == "add" and member not in world["members"]:
            revl.on_undo(lambda: world["members"].discard(member))
        if kind in ("set", "set for good"):
            values[key] = seen * 31 + number
        elif kind in ("undeclared", "star"):
            values[key] = sum(seen.values()) + 1
        elif kind == "append":
            world["log"].append(number)
        elif kind.startswith("add"):
            world["members"].add(member)
        await pause()
        return seen

    def restore(key, old):
        async def put_back():
            values[key] = old

        return put_back

    async def pop():
        assert world["log"].pop() == number

    declarations = {
        "read": {"reads": key},
        "scan": {"reads": "a"},
        "set": {"writes": key, "idempotent": True, "undo": True},
        "set for good": {"writes": key, "idempotent": True},
        "append": {"writes": "log", "undo": pop},
        "add": {"commutes": "members", "idempotent": True, "undo": True},
        "add for good": {"commutes": "members", "idempotent": True},
        "star": {"writes": "*"},
    }
    return revl.call(revl.emission(**declarations[kind])(work) if kind in declarations else work)


def random_specs(rng, failure_rate):
    size = rng.randint(1, 10)
    return [
        (n, rng.choice(KINDS), rng.choice(KEYS), rng.random() < failure_rate) for n in range(size)
    ]


async def plain_loop(specs, on_error, monkeypatch, undo=False):
    """No revl: `record` and `on_undo` append to lists."""
    world, results, audit, undos = fresh_world(), [], [], []
    with monkeypatch.context() as patch:
        patch.setattr(revl, "record", audit.append)
        patch.setattr(revl, "on_undo", undos.append)
        for spec in specs:
            try:
                results.append(await make_call(world, spec, trio.lowlevel.checkpoint).function())
            except ValueError as error:
                if on_error == "stop":
                    undo = True
                    break
                results.append(repr(error))
            else:
                undos += [world["log"].pop] if spec[1] == "append" else []
    for compensation in reversed(undos) if undo else ():
        if hasattr(pending := compensation(), "__await__"):
            await pending
    return results, audit, world


async def compare(seed, monkeypatch):
    rng = random.Random(seed)
    specs = random_specs(rng, rng.choice([0, 0.2]))
    on_error, world = rng.choice(["stop", "stop", "continue"]), fresh_world()
    calls = [make_call(world, spec, lambda: trio.sleep(rng.random() ** 3)) for spec in specs]

    async def stream():
        for call in calls:
            await trio.sleep(rng.random() ** 3)
            yield call

    try:
        given = calls if seed % 3 else stream()
        report = await revl.emit(given, on_error=on_error, limit=rng.choice([2, 4, None]))
    except revl.EmitError as error:
        report = error.report
    results = [repr(one) if isinstance(one, Exception) else one for one in report.results]
    assert (results, report.audit, world) == await plain_loop(specs, on_error, monkeypatch), seed


def on_virtual_clock(function, *arguments):
    trio.run(function, *arguments, clock=trio.testing.MockClock(autojump_threshold=0))


async def compare_many(monkeypatch):
    for seed in range(1200):
        await compare(seed, monkeypatch)


def test_results_audit_and_world_are_those_of_a_plain_loop(monkeypatch):
    on_virtual_clock(compare_many, monkeypatch)


def test_a_cancelled_run_leaves_the_world_of_some_undone_prefix(monkeypatch):
    async def check(seed):
        rng = random.Random(seed)
        specs, world = random_specs(rng, 0), fresh_world()
        calls = [make_call(world, spec, lambda: trio.sleep(rng.random())) for spec in specs]
        with trio.move_on_after(rng.random() * len(specs)) as scope:
            await revl.emit(calls)
        prefixes = [specs[:size] for size in range(len(specs) + 1)]
        worlds = [(await plain_loop(part, "stop", monkeypatch, undo=True))[2] for part in prefixes]
        assert not scope.cancelled_caught or world in worlds, seed
        return scope.cancelled_caught

    async def check_many():
        assert sum([await check(seed) for seed in range(200)]) > 100

    on_virtual_clock(check_many)


def without_conflicts(patch):
    patch.setattr(lists.ConflictIndex, "latest_conflict", lambda *_: None)


def without_the_barrier_of_undeclared_calls(patch):
    patch.setattr("revl.agents.declaration.Claim", lambda uses, *rest: Claim(uses or (), *rest))


def without_the_rule_for_bets(patch):
    patch.setattr(admission, "why_not_taken_back", lambda items, _: [None] * len(items))


def without_the_rule_for_lasting_commuters(patch):
    whole = lists.why_not_taken_back
    patch.setattr(admission, "why_not_taken_back", lambda items, _: [whole([i])[0] for i in items])


@pytest.mark.parametrize(
    "remove",
    [
        without_conflicts,
        without_the_barrier_of_undeclared_calls,
        without_the_rule_for_bets,
        without_the_rule_for_lasting_commuters,
    ],
)
def test_the_comparison_fails(remove, monkeypatch):
    remove(monkeypatch)
    with pytest.raises(AssertionError):
        on_virtual_clock(compare_many, monkeypatch)


def test_a_list_waits_exactly_as_the_three_rules_say():
    paths = [(), ("a",), ("a", "x"), ("a", "y"), ("b",)]
    for seed in range(1500):
        rng = random.Random(seed)
        keep_going, items, takes_back, expected = rng.random() < 0.3, [], [], []
        for _ in range(rng.randint(1, 9)):
            modes = rng.choices(["reads", "writes", "commutes"], k=rng.randint(0, 2))
            uses = None if rng.random() < 0.1 else [Use(m, rng.choice(paths)) for m in modes]
            item = Item(uses, rng.random() < 0.7, rng.random() < 0.1)
            stays = [
                u
                for i, back in zip(items, takes_back, strict=True)
                if not back
                for u in i.uses or ()
            ]
            is_bet = uses is not None and not item.has_outputs
            is_bet = is_bet and (item.is_undoable or all(use.mode == "reads" for use in uses))
            is_bet = is_bet and not any(use.mode == "commutes" and use in stays for use in uses)
            direct = {
                n
                for n, other in enumerate(items)
                if None in (uses, other.uses)
                or any(conflict(a, b) for a in uses for b in other.uses)
                or other.has_outputs
                or not (is_bet or keep_going)
            }
            expected.append(direct.union(*(expected[n] for n in direct)))
            items.append(item)
            takes_back.append(is_bet)
        plan = plan_list(items, keep_going)
        assert [plan.with_earlier([n]) - {n} for n in range(len(items))] == expected, seed
