"""Boots a copy of examples/dev-stack, and saves a picture of `revl ui` as docs/ui.svg."""

import asyncio
import io
import os
import re
import urllib.request

from rich.console import Console
from rich.segment import Segment, Segments
from rich.terminal_theme import TerminalTheme
from sandbox import ROOT, scratch

from revl.client.target import Target
from revl.ui.app import StackApp

SIZE = (104, 25)
COLOURS = ("000000", "f47067", "57ab5a", "daaa3f", "539bf5", "dc8cf0", "39c5cf", "cdd9e5")
THEME = TerminalTheme((28, 33, 40), (205, 217, 229), [tuple(bytes.fromhex(c)) for c in COLOURS])


async def picture(box):
    app = StackApp(Target(box.location))
    async with app.run_test(size=SIZE) as pilot:
        await pilot.pause(3)  # for a measurement of CPU
        strips = app.screen._compositor.render_strips()
    console = Console(width=SIZE[0], file=io.StringIO(), record=True)
    console.print(Segments(one for strip in strips for one in (*strip.simplify(), Segment.line())))
    svg = console.export_svg(title="revl ui", theme=THEME, unique_id="ui")
    svg = re.sub(r"@font-face \{.*?\}|<!--.*?-->", "", svg, flags=re.DOTALL)  # it fetches nothing
    svg = re.sub(
        r'<clipPath id="ui-line.*?</clipPath>| clip-path="url\(#ui-line.*?"',
        "",
        svg,
        flags=re.DOTALL,
    )
    return re.sub(r"\n\s+", "\n", svg)


if __name__ == "__main__":
    with scratch() as box:
        box.folder = box.folder.rename(box.base / "dev-stack")
        box.copy_example("dev-stack")
        os.environ.update(box.env)
        box.revl("boot", "packages")
        box.revl("teardown")
        port = box.json("boot")["ports"]["API_PORT"]
        for text in (b"one two three", b"to be or not to be", b"hello world"):
            urllib.request.urlopen(f"http://127.0.0.1:{port}/jobs", text).close()
        box.edit("app/worker.py", "-u app/worker.py")
        svg = asyncio.run(picture(box))
        box.revl("teardown")
    assert str(box.base) not in svg
    (ROOT / "docs/ui.svg").write_text(svg)
