"""The Python API: overlap, overhead, planning at scale, and recorded turns of tool calls."""

import asyncio
import itertools
import json
import random
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor

import anyio
from measuring import interleaved, show
from sandbox import ROOT

import revl

# `turns` is skipped without these. bfcl.jsonl has a line {"calls": [{"tool", "args"}]} for
# each turn, and bfcl.tools.toml a table [tools.NAME] with `reads` and `writes` for each tool.
WORKLOADS = ROOT.parent / "shared" / "workloads"
UNIT = 0.01


def seconds_of(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def on_loop(work, backend="asyncio"):
    async def measure():
        began = time.perf_counter()
        await work()
        return time.perf_counter() - began

    return anyio.run(measure, backend=backend)


def bench_overlap(rounds):
    @revl.emission(writes="{key}", idempotent=True, undo=True)
    async def slow(key):
        await asyncio.sleep(0.15)

    calls = [revl.call(slow, key) for key in "abc"]
    seconds = interleaved(
        rounds,
        lambda: {"one": on_loop(lambda: slow("a")), "three": on_loop(lambda: revl.emit(calls))},
    )
    show("Three disjoint 0.15 s calls (s)", **seconds, ratio=seconds["three"] / seconds["one"])


def bench_overhead(rounds):
    async def bare(key):
        pass

    def in_pool():
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(abs, range(1000)))

    declare = revl.emission(reads="items/{key}")
    awaited, plain = declare(bare), declare(lambda key: None)

    def emit(function):
        return lambda: revl.emit([revl.call(function, n) for n in range(1000)])

    seconds = interleaved(
        4 * rounds,
        lambda: {
            "revl,_asyncio": on_loop(emit(awaited)),
            "revl,_trio": on_loop(emit(awaited), "trio"),
            "revl,_plain_functions_in_threads": on_loop(emit(plain)),
            "asyncio.gather": on_loop(lambda: asyncio.gather(*map(bare, range(1000)))),
            "ThreadPoolExecutor": seconds_of(in_pool),
        },
    )
    show("A no-op call in a list of 1,000 (µs)", **{k: 1000 * v for k, v in seconds.items()})


def bench_planning(rounds):
    def tool(**declaration):
        return revl.emission(**declaration, idempotent=True, undo=True)(lambda key: None)

    read, write, add = tool(reads="k/{key}"), tool(writes="k/{key}"), tool(commutes="k/{key}")
    deep = tool(writes="/".join("abcdefghijklmnopqrst") + "/{key}")
    shapes = {
        "mixed": lambda n, size: revl.call((read, write, add)[n % 3], n * 7919 % (size // 10)),
        "one_key": lambda n, size: revl.call(write, 0),
        "readers,_then_commuting_writers": lambda n, size: revl.call(
            add if 2 * n > size else read, 0
        ),
        "a_barrier_in_ten": lambda n, size: revl.call(write if n % 10 else abs, n),
        "paths_21_deep": lambda n, size: revl.call(deep, n),
    }
    figures = {}
    for name, shape in shapes.items():
        lists = {size: [shape(n, size) for n in range(size)] for size in (10_000, 100_000)}
        small, large = interleaved(
            rounds,
            lambda lists=lists: {
                size: seconds_of(lambda calls: revl.plan(calls).groups, calls)
                for size, calls in lists.items()
            },
        ).values()
        figures[name] = f"{small:.3f}  {large:.3f}  {large / small:.1f}x"
    show("Planning 10,000 and 100,000 calls (s)", **figures)


def recorded_turns():
    """Each turn as a list of calls, whose keyword `seconds` is how long the call takes."""

    async def wait(seconds=0, **arguments):
        await asyncio.sleep(seconds)

    labels = tomllib.loads((WORKLOADS / "bfcl.tools.toml").read_text())["tools"]
    tools = {name: revl.emission(**declaration)(wait) for name, declaration in labels.items()}
    turns = map(json.loads, (WORKLOADS / "bfcl.jsonl").read_text().splitlines())
    return [[revl.call(tools[c["tool"]], **c["args"]) for c in turn["calls"]] for turn in turns]


def conflict_in(calls):
    return revl.plan(calls, on_error="continue").depth > 1


async def one_by_one(calls):
    for call in calls:
        await call.function(**call.kwargs)


async def all_at_once(calls):
    await asyncio.gather(*(call.function(**call.kwargs) for call in calls))


def contiguous_groups(calls):
    groups = [[]]
    for call in calls:
        if conflict_in([*groups[-1], call]):
            groups.append([])
        groups[-1].append(call)
    return groups


async def in_contiguous_groups(calls):
    for group in contiguous_groups(calls):
        await all_at_once(group)


async def planned(calls):
    await revl.emit(calls, on_error="continue", limit=None)


def bench_turns(_):
    if not WORKLOADS.exists():
        print(f"\nSkipped the recorded turns: {WORKLOADS} is missing")
        return
    turns, rng = recorded_turns(), random.Random(0)
    show(
        "Recorded turns of tool calls",
        turns=len(turns),
        calls=sum(map(len, turns)),
        sum_of_depths=sum(revl.plan(calls, on_error="continue").depth for calls in turns),
        sum_of_contiguous_groups=sum(len(contiguous_groups(calls)) for calls in turns if calls),
        turns_that_all_at_once_may_reorder=sum(map(conflict_in, turns)),
    )
    latencies = {
        "10 ms each": itertools.repeat(UNIT),
        "log-normal, with a median of 10 ms": (
            rng.lognormvariate(0, 1) * UNIT for _ in itertools.count()
        ),
    }
    for title, source in latencies.items():
        timed = [
            [revl.call(c.function, **c.kwargs, seconds=next(source)) for c in t] for t in turns
        ]

        async def play(way, timed=timed):
            for calls in timed:
                await way(calls)

        ways = (one_by_one, in_contiguous_groups, planned, all_at_once)
        seconds = {way.__name__: on_loop(lambda way=way: play(way)) for way in ways}
        show(f"Those turns, at {title} (s)", **seconds)
