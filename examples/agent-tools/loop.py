"""An agent's tool loop over real files. A script stands in for the model."""

import asyncio
import contextlib
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import revl

LATENCY = 0.2  # of each tool, as if the files were remote


@revl.emission(reads=["{path:path}"])
def read_file(path: str) -> str:
    time.sleep(LATENCY)
    return Path(path).read_text()


@revl.emission(reads=["{folder:path}"])
def list_files(folder: str) -> list[str]:
    time.sleep(LATENCY)
    return sorted(os.listdir(folder))


@revl.emission(writes=["{path:path}"], undo=True)
def replace_text(path: str, old: str, new: str) -> str:
    before = Path(path).read_text()
    time.sleep(LATENCY)
    revl.on_undo(lambda: Path(path).write_text(before))
    Path(path).write_text(before.replace(old, new))
    revl.record(f"{path}: {old} -> {new}")
    return "ok"


TOOLS: dict[str, Callable[..., Any]] = {
    tool.__name__: tool for tool in (read_file, list_files, replace_text)
}
FILES = {"menu.txt": "tea and toast", "hours.txt": "9 to 5"}
TURNS = [
    [
        ("list_files", {"folder": "."}),
        ("read_file", {"path": "menu.txt"}),
        ("read_file", {"path": "prices.txt"}),
    ],
    [
        ("replace_text", {"path": "menu.txt", "old": "tea", "new": "coffee"}),
        ("replace_text", {"path": "./menu.txt", "old": "toast", "new": "cake"}),
        ("replace_text", {"path": "hours.txt", "old": "5", "new": "6"}),
        ("read_file", {"path": "hours.txt"}),
    ],
]


async def main() -> None:
    reports = []
    for turn in TURNS:
        calls = [revl.call(TOOLS[name], **arguments) for name, arguments in turn]
        groups = revl.plan(calls, on_error="continue").groups
        began = time.monotonic()
        report = await revl.emit(calls, on_error="continue")
        took, in_sequence = time.monotonic() - began, len(calls) * LATENCY
        print(f"groups {groups}: {took:.1f}s, not {in_sequence:.1f}s")
        for call, result in zip(calls, report.results, strict=True):
            print(f"  {call!r} -> {result!r}")
        reports.append(report)
    print("audit:", [line for report in reports for line in report.audit])
    print("edited:", {name: Path(name).read_text() for name in FILES})
    for report in reversed(reports):
        await report.undo()
    print("undone:", {name: Path(name).read_text() for name in FILES})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, text in FILES.items():
            Path(name).write_text(text)
        asyncio.run(main())
