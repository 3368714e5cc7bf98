"""How soon `revl ui` opens and answers a key, and what it costs, on a terminal of 200 by 50."""

import statistics
import time

import psutil
from measuring import show
from sandbox import scratch
from screen_terminal import Terminal

SERVICE = "[component.s{0:03}]\nrun = 'echo I am s{0:03}; exec sleep 1000'\n"
FLOOD = """[component.flood]
run = ["seq", "-f", "\\u001b[32mINFO\\u001b[0m line %.0f of a service that floods", "1e15"]
"""
SECONDS = 10


def watch(terminal, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        terminal.read(0.05)
        terminal.seen = b""


def cost(terminal):
    """Percent of a core, and megabytes at the end."""
    process = psutil.Process(terminal.process.pid)
    before = sum(process.cpu_times()[:2])
    watch(terminal, SECONDS)
    percent = 100 * (sum(process.cpu_times()[:2]) - before) / SECONDS
    return percent, process.memory_info().rss / 2**20


def milliseconds(terminal, key, answer):
    watch(terminal, 0.2)
    began = time.perf_counter()
    terminal.type(key)
    terminal.expect(answer)
    return 1000 * (time.perf_counter() - began)


def leave(terminal):
    terminal.type("q")
    assert terminal.finish() == 0


def seconds_to_open(box, count):
    began = time.perf_counter()
    with Terminal(box, 50, 200) as terminal:
        terminal.expect(f"{count} up")
        seconds = time.perf_counter() - began
        leave(terminal)
    return seconds


def bench_screen_idle(rounds):
    for count in (5, 200):
        with scratch() as box:
            box.write("".join(map(SERVICE.format, range(count)))).revl("boot")
            opening = [seconds_to_open(box, count) for _ in range(rounds + 1)][1:]
            with Terminal(box, 50, 200) as terminal:
                watch(terminal, 3)
                percent, megabytes = cost(terminal)
                leave(terminal)
            box.revl("teardown")
        show(
            f"The screen, with {count} quiet services",
            seconds_until_it_shows_them=statistics.median(opening),
            percent_of_a_core=percent,
            MB=megabytes,
        )


def bench_screen_flood(rounds):
    """Each key is pressed while the flood is in view, and answered when its result is written."""
    with scratch() as box:
        box.write(FLOOD + "".join(map(SERVICE.format, range(199)))).revl("boot")
        with Terminal(box, 50, 200) as terminal:
            terminal.expect("floods")
            keys = [
                milliseconds(terminal, *step)
                for _ in range(2 * rounds)
                for step in (
                    ("j", "Logs: flood"),
                    ("j", "Logs: s000"),
                    ("k", "Logs: flood"),
                    ("k", "Logs: all"),
                    ("\x1b[5~", " of "),  # Page Up
                    ("G", "following"),
                    ("/", "earch the logs"),  # the cursor is on the S
                    ("f", "match "),
                    ("\rG", "following"),
                )
            ]
            costs = [cost(terminal) for _ in range(3)]
            leave(terminal)
        box.revl("teardown")
    show(
        "The screen, with 200 services of which one floods",
        median_ms_to_answer_a_key=statistics.median(keys),
        slowest=max(keys),
        percent_of_a_core=costs[-1][0],
        **{f"MB_after_{SECONDS * (n + 1)}_s_more": cost[1] for n, cost in enumerate(costs)},
    )
