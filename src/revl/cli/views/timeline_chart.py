"""A Gantt chart for the terminal."""

import math
import sys

from revl.cli.views.text import Painter, chain, duration, listed, safe
from revl.client.timeline import Bar, Timeline


def headline(timeline: Timeline) -> str:
    outcome = "Booted in" if all(bar.outcome == "up" for bar in timeline.bars) else "Stopped after"
    return (
        f"{outcome} {duration(timeline.seconds)}. One at a time would take "
        f"{duration(timeline.sequential)}, so overlap saved {duration(timeline.saved)}."
    )


def print_chart(timeline: Timeline) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(color_system="standard" if Painter(sys.stdout).is_on else None)
    longest = max((Text(bar.name).cell_len for bar in timeline.bars), default=0)
    name_width = max(min(longest, console.width // 3), 4)
    width = max(console.width - name_width - 21, 10)
    scale = duration(timeline.seconds).rjust(width - 1)
    lines = [Text(headline(timeline)), Text()]
    lines.append(Text(f"  {'NAME':<{name_width}}    TIME   SLACK  0{scale}", "dim"))
    marks = "#=" if console.options.ascii_only else "█░"
    for bar in timeline.bars:
        name = Text(bar.name)
        name.truncate(name_width, overflow="ellipsis", pad=True)
        first = min(int(bar.start / timeline.seconds * width), width - 1)
        cells = max(min(math.floor(bar.end / timeline.seconds * width + 0.5), width) - first, 1)
        style = "red" if bar.outcome != "up" else "yellow" if bar.is_critical else "cyan"
        slack = "-" if bar.is_critical else duration(bar.slack)
        figures = f" {duration(bar.seconds):>7} {slack:>7}  " + " " * first
        drawn = (marks[not bar.is_critical] * cells, style)
        lines.append(Text.assemble("* " if bar.is_critical else "  ", name, figures, drawn))
    lines += [Text(), *map(Text, _findings(timeline))]
    with console.capture() as captured:
        console.print(Text("\n").join(lines), soft_wrap=True)
    sys.stdout.write(captured.get())


def _findings(timeline: Timeline) -> list[str]:
    findings = [f"Critical path (*): {chain(timeline.critical_path)}"]
    if critical := [bar for bar in timeline.bars if bar.is_critical]:
        slowest = max(critical, key=lambda bar: bar.seconds)
        share = f"{slowest.seconds / timeline.seconds:.0%} of the boot"
        findings.append(f"Slowest on it: {slowest.name}, {share}{_parts(slowest)}")
    findings += [f"{bar.name}: {safe(bar.note)}" for bar in timeline.bars if bar.note]
    for outcome in ("failed", "cancelled"):
        if names := [bar.name for bar in timeline.bars if bar.outcome == outcome]:
            findings.append(f"{outcome.title()}: {listed(names)}")
    return [*findings, f"Not started: {listed(timeline.skipped)}"] if timeline.skipped else findings


def _parts(bar: Bar) -> str:
    parts = sorted(bar.parts, key=lambda part: part.start - part.end)
    shown = (f"{part.label} {duration(part.end - part.start)}" for part in parts)
    return f" ({listed(shown, 4)})" if len(parts) > 1 else ""
