"""Runs the benchmarks: all of them, or those that are named."""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import peers

BENCHMARKS = {
    name.removeprefix("bench_"): function
    for module in (
        "database",
        "snapshots",
        "fetching",
        "commands",
        "graphs",
        "services",
        "watching",
        "log_search",
        "web",
        "emissions",
        "mcp_calls",
        "agent_edits",
        "gate_cost",
        "fixture",
        "clean_data",
        "screen",
    )
    for name, function in vars(importlib.import_module(module)).items()
    if name.startswith("bench_")
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peers", metavar="FOLDER", help="keep wireit and 0.1.0 installed here")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory(prefix="revl-peers.") as temporary:
        peers.folder = Path(options.peers or temporary).resolve()
        for name in options.names or BENCHMARKS:
            print(f"\n== {name}, rounds: {options.rounds}")
            BENCHMARKS[name](options.rounds)
