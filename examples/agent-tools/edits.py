"""Two edits of one file: run at once they lose one, and behind a gate both survive."""

import asyncio
import contextlib
import tempfile
from pathlib import Path

import revl

TURN = [
    {"path": "menu.txt", "old": "tea", "new": "coffee"},
    {"path": "./menu.txt", "old": "toast", "new": "cake"},
]

gate = revl.Gate({"edit_file": {"writes": ["{path:path}"]}})


async def edit_file(path: str, old: str, new: str) -> None:
    before = Path(path).read_text()
    await asyncio.sleep(0.01)  # as if the file were remote
    Path(path).write_text(before.replace(old, new))


async def gated_edit_file(**arguments: str) -> None:
    async with gate.enter("edit_file", arguments):
        await edit_file(**arguments)


async def main() -> None:
    for title, tool in (("all at once", edit_file), ("with a gate", gated_edit_file)):
        Path("menu.txt").write_text("tea and toast")
        await asyncio.gather(*(tool(**arguments) for arguments in TURN))
        print(f"{title}: {Path('menu.txt').read_text()}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        asyncio.run(main())
