"""What the benchmarks share: scratch stacks, whole-process timing, and tables."""

import contextlib
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sandbox import Sandbox

FLOOR = [sys.executable, "-c", "import typer\napp = typer.Typer()\napp.command()(lambda: 0)\napp()"]


@contextlib.contextmanager
def scratch():
    base = Path(tempfile.mkdtemp(prefix="revl-bench.", dir="/tmp"))
    base.chmod(0o755)
    box = Sandbox(base)
    try:
        yield box
    finally:
        box.close()
        shutil.rmtree(base)


def timed(box, command, **options):
    """Seconds for one whole process, whose output goes to a pipe."""
    began = time.perf_counter()
    done = subprocess.run(command, cwd=box.folder, env=box.env, capture_output=True, **options)
    seconds = time.perf_counter() - began
    assert done.returncode == 0, done.stderr.decode()
    return seconds


def interleaved(rounds, measure):
    """The median of each figure that `measure` returns. A first round warms the caches."""
    samples = [measure() for _ in range(rounds + 1)][1:]
    return {name: statistics.median(sample[name] for sample in samples) for name in samples[0]}


def show(title, **figures):
    print(f"\n{title}")
    for name, value in figures.items():
        text = f"{value:.3f}" if isinstance(value, float) else value
        print(f"  {name.replace('_', ' '):<44} {text}", flush=True)
