"""The same graphs for revl, ninja and make."""

import json
import os
import random
import shutil
import subprocess
import time

import peers
import psutil
from measuring import interleaved, ratios, show, timed
from sandbox import REVL, scratch

AGAINST = (("boot", "ninja"), ("boot", "0.1.0_boot"))


def layers():
    """48 sleeps in six layers. Each layer has one slow task, and the slow ones form no chain."""
    rng, graph, finish = random.Random(1), {}, {}
    for layer in range(6):
        for place in range(8):
            seconds = 0.47 if place == layer else round(rng.uniform(0.05, 0.25), 2)
            others = [n for n in range(8) if n != layer - 1 or place != layer]
            needs = [f"t{layer - 1}_{n}" for n in rng.sample(others, 2)] if layer else []
            graph[f"t{layer}_{place}"] = (f"sleep {seconds}", needs)
            finish[f"t{layer}_{place}"] = seconds + max(map(finish.get, needs), default=0)
    return graph, max(finish.values())


def chain(size):
    return {f"t{n}": ("/bin/true", [f"t{n - 1}"] if n else []) for n in range(size)}


def wide(size):
    return {f"t{n}": ("/bin/true", []) for n in range(size)}


def write(box, graph, extra=""):
    manifest, ninja, make = [], ["rule run\n  command = $line\n"], []
    for name, (command, needs) in graph.items():
        manifest.append(
            f"[component.{name}]\nneeds = {json.dumps(needs)}\nup = '{command}'\n{extra}"
        )
        ninja.append(f"build {name}: run {' '.join(needs)}\n  line = {command}\n")
        make.append(f"{name}: {' '.join(needs)}\n\t@{command}\n")
    box.write("".join(manifest)).write("".join(ninja), "build.ninja")
    box.write(f".PHONY: all {' '.join(graph)}\nall: {' '.join(graph)}\n{''.join(make)}", "Makefile")


def race(graph, rounds, extra=""):
    with scratch() as box:
        write(box, graph, extra)
        old, old_state = peers.first_release(), ["--state-dir", box.state / "old"]

        def measure():
            shutil.rmtree(box.state, ignore_errors=True)
            (box.folder / ".ninja_log").unlink(missing_ok=True)
            return {
                "ninja": timed(box, ["ninja", "-j0"]),
                "make": timed(box, ["make", "-j"]),
                "boot": timed(box, [*REVL, "boot"]),
                "teardown": timed(box, [*REVL, "teardown"]),
                "0.1.0_boot": timed(box, [*old, "boot", *old_state]),
                "0.1.0_teardown": timed(box, [*old, "teardown", *old_state]),
            }

        return interleaved(rounds, measure)


def bench_layers(rounds):
    graph, critical_path = layers()
    seconds = race(graph, rounds)
    over = ratios(seconds, *AGAINST)
    show("48 sleeping tasks (s)", critical_path=critical_path, **seconds, **over)


def bench_chain(rounds):
    seconds = race(chain(1000), rounds)
    show("A chain of 1,000 (s)", **seconds, **ratios(seconds, *AGAINST))


def bench_wide(rounds):
    seconds = race(wide(1000), rounds)
    show("1,000 at once (s)", **seconds, **ratios(seconds, *AGAINST))


def bench_downs(rounds):
    seconds = race(chain(1000), rounds, "down = '/bin/true'\n")
    over = ratios(seconds, *AGAINST, ("teardown", "ninja"))
    show("A chain of 1,000, each with a down (s)", **seconds, **over)


def peak_megabytes(box, command):
    """The sum of the peaks of the client, the keeper and the supervisor, which share pages."""
    client = subprocess.Popen(command, cwd=box.folder, env=box.env, stdout=subprocess.DEVNULL)
    peaks = {}
    while client.poll() is None:
        try:
            parent = psutil.Process(client.pid)
            for process in (
                parent,
                *parent.children(),
                *(c for k in parent.children() for c in k.children()),
            ):
                with open(f"/proc/{process.pid}/status") as status:
                    sizes = [line.split()[1] for line in status if line.startswith("VmHWM")]
                peaks.update((process.pid, int(size) / 1024) for size in sizes)
        except (psutil.Error, OSError):
            pass
        time.sleep(0.02)
    return sum(peaks.values())


def bench_scale(rounds):
    seconds, memory = {}, {}
    for size in (1000, 10_000):
        rng = random.Random(size)
        earlier = [rng.sample(range(n), min(n, 2)) for n in range(size)]
        graph = {f"t{n}": ("/bin/true", [f"t{m}" for m in earlier[n]]) for n in range(size)}
        with scratch() as box:
            write(box, graph)

            def measure(box=box):
                shutil.rmtree(box.state, ignore_errors=True)
                return {name: timed(box, [*REVL, name]) for name in ("plan", "boot")}

            seconds[size] = interleaved(min(rounds, 3), measure)
            shutil.rmtree(box.state)
            memory = {
                "plan_MB": peak_megabytes(box, [*REVL, "plan"]),
                "boot_MB": peak_megabytes(box, [*REVL, "boot", "-q"]),
            }
    figures = {f"{name}_{size}": seconds[size][name] for name in seconds[1000] for size in seconds}
    growth = {
        f"{name}_ratio": seconds[10_000][name] / seconds[1000][name] for name in seconds[1000]
    }
    show("10,000 components against 1,000 (s)", **figures, **growth, **memory)


def bench_live_view(rounds):
    with scratch() as box:
        write(box, layers()[0])
        box.env["TERM"] = "xterm"

        def on_terminal():
            ours, theirs = os.openpty()
            began = time.perf_counter()
            client = box.start("boot", stdout=theirs, stderr=theirs)
            os.close(theirs)
            with open(ours, "rb", buffering=0) as screen:
                try:
                    while screen.read(65536):
                        pass
                except OSError:  # which is how a terminal ends
                    assert client.wait() == 0
            return time.perf_counter() - began

        def measure():
            seconds = {}
            for name, boot in (
                ("piped", lambda: timed(box, [*REVL, "boot"])),
                ("live", on_terminal),
            ):
                shutil.rmtree(box.state, ignore_errors=True)
                seconds[name] = boot()
            return seconds

        seconds = interleaved(rounds, measure)
    added = 100 * (seconds["live"] / seconds["piped"] - 1)
    show("48 sleeping tasks, on a terminal (s)", **seconds, percent_added=added)
