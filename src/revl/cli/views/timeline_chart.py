"""Prints the chart of a boot."""

import sys

from revl.cli.views.text import Painter
from revl.client.timeline import Timeline


def print_chart(timeline: Timeline) -> None:
    from rich.console import Console
    from rich.text import Text

    from revl.client.timeline_chart import chart_lines

    console = Console(color_system="standard" if Painter(sys.stdout).is_on else None)
    lines = chart_lines(timeline, console.width, console.options.ascii_only)
    with console.capture() as captured:
        console.print(Text("\n").join(lines), soft_wrap=True)
    sys.stdout.write(captured.get())
