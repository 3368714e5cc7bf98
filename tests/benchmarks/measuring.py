"""What the benchmarks share: whole-process timing, and tables."""

import statistics
import subprocess
import time


def timed(box, command, **options):
    """Seconds for one whole process, whose output goes to a pipe."""
    began = time.perf_counter()
    done = subprocess.run(command, cwd=box.folder, env=box.env, capture_output=True, **options)
    seconds = time.perf_counter() - began
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return seconds


def interleaved(rounds, measure):
    """The median of each figure that `measure` returns. A first round warms the caches."""
    samples = [measure() for _ in range(rounds + 1)][1:]
    return {name: statistics.median(sample[name] for sample in samples) for name in samples[0]}


def ratios(seconds, *pairs):
    return {f"{one}_/_{other}": seconds[one] / seconds[other] for one, other in pairs}


def show(title, **figures):
    print(f"\n{title}")
    for name, value in figures.items():
        text = f"{value:.3f}" if isinstance(value, float) else value
        print(f"  {name.replace('_', ' '):<44} {text}", flush=True)
