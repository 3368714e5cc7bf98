"""What the gate adds to a call: alone, with file paths, and with thousands waiting."""

import asyncio
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from measuring import interleaved, show

import revl

CALLS = 5000
TOOLS = {"key": {"writes": ["orders/{name}"]}, "path": {"writes": ["{name:path}"]}}


async def one_at_a_time(enter):
    for number in range(CALLS):
        async with enter(number):
            pass


async def all_waiting(enter):
    """Every call is in the queue, with a task that waits, before the first one leaves."""

    async def make(turn):
        async with turn:
            pass

    async with enter(0):
        tasks = [asyncio.create_task(make(enter(number))) for number in range(CALLS)]
        await asyncio.sleep(0)
    await asyncio.gather(*tasks)


async def plain_with(enter):
    for number in range(CALLS):
        with enter(number):
            pass


def microseconds(drive, enter):
    async def measure():
        began = time.process_time()
        await drive(enter)
        return (time.process_time() - began) / CALLS * 1e6

    return asyncio.run(measure())


def bench_gate(rounds):
    with tempfile.TemporaryDirectory(prefix="revl-gate.") as root:
        Path(root, "src").mkdir()
        Path(root, "src/a.py").touch()
        gate = revl.Gate(TOOLS, root=root)
        cases = {
            "undeclared": lambda number: gate.enter("other", {}),
            "one_key": lambda number: gate.enter("key", {"name": "7"}),
            "one_file": lambda number: gate.enter("path", {"name": "src/a.py"}),
        }

        def measure(drive):
            bare = microseconds(drive, lambda number: nullcontext())
            return {name: microseconds(drive, enter) - bare for name, enter in cases.items()}

        for title, drive in (
            ("`async with`, one at a time", one_at_a_time),
            ("`with`, one at a time", plain_with),
            (f"`async with`, {CALLS} waiting", all_waiting),
        ):
            figures = interleaved(rounds, lambda drive=drive: measure(drive))
            show(f"The gate, {title} (µs of CPU a call, more than with no gate)", **figures)
