"""How often each agent framework gets two edits of one file wrong, without revl and with it."""

import asyncio
import tempfile
from pathlib import Path

from agent_frameworks import FRAMEWORKS
from measuring import show

RUNS = 100
REST = "a line that no edit touches\n" * 2000
CALLS = [
    ("edit_file", {"path": "menu.txt", "old": "tea", "new": "coffee"}),
    ("edit_file", {"path": "menu.txt", "old": "toast", "new": "cake"}),
]


async def wrong_runs(make, root, setup):
    def edit_file(path: str, old: str, new: str) -> str:
        """Replace text in a file. Nothing here sleeps."""
        file = root / path
        file.write_text(file.read_text().replace(old, new))
        return "done"

    wrong = 0
    for _ in range(RUNS):
        (root / "menu.txt").write_text("tea and toast\n" + REST)
        await make([edit_file], CALLS, setup).run()
        wrong += (root / "menu.txt").read_text() != "coffee and cake\n" + REST
    return wrong


def bench_lost_edits(_):
    with tempfile.TemporaryDirectory(prefix="revl-edits.") as scratch:
        root = Path(scratch)
        setup = {"declarations": {"edit_file": {"writes": ["{path:path}"]}}, "root": root}
        for name, make in FRAMEWORKS.items():
            show(
                f"{name}: runs in {RUNS} that leave the file wrong",
                without_revl=asyncio.run(wrong_runs(make, root, None)),
                with_revl=asyncio.run(wrong_runs(make, root, setup)),
            )
