"""A boot as a Gantt chart in text, for `revl timeline` and the screen."""

import math

from rich.text import Text

from revl.client.reports.text import chain, duration, listed, safe
from revl.client.reports.timeline import Bar, Timeline, headline


def chart_lines(timeline: Timeline, columns: int, is_ascii: bool = False) -> list[Text]:
    longest = max((Text(bar.name).cell_len for bar in timeline.bars), default=0)
    name_width = max(min(longest, columns // 3), 4)
    width = max(columns - name_width - 21, 10)
    scale = duration(timeline.seconds).rjust(width - 1)
    lines = [Text(headline(timeline)), Text()]
    lines.append(Text(f"  {'NAME':<{name_width}}    TIME   SLACK  0{scale}", "dim"))
    critical_mark, other_mark = ("#", "=") if is_ascii else ("█", "░")
    for bar in timeline.bars:
        name = Text(bar.name)
        name.truncate(name_width, overflow="ellipsis", pad=True)
        first = min(int(bar.start / timeline.seconds * width), width - 1)
        cells = max(min(math.floor(bar.end / timeline.seconds * width + 0.5), width) - first, 1)
        style = "red" if bar.outcome != "up" else "yellow" if bar.is_critical else "cyan"
        slack = "-" if bar.is_critical else duration(bar.slack)
        figures = f" {duration(bar.seconds):>7} {slack:>7}  " + " " * first
        drawn = ((critical_mark if bar.is_critical else other_mark) * cells, style)
        lines.append(Text.assemble("* " if bar.is_critical else "  ", name, figures, drawn))
    return [*lines, Text(), *map(Text, _findings(timeline))]


def _findings(timeline: Timeline) -> list[str]:
    findings = [f"Critical path (*): {chain(timeline.critical_path)}"]
    if critical := [bar for bar in timeline.bars if bar.is_critical]:
        slowest = max(critical, key=lambda bar: bar.seconds)
        share = f"{slowest.seconds / timeline.seconds:.0%} of the boot"
        findings.append(f"Slowest on that path: {slowest.name}, {share}{_parts(slowest)}")
    findings += [f"{bar.name}: {safe(bar.note)}" for bar in timeline.bars if bar.note]
    for outcome in ("failed", "cancelled"):
        if names := [bar.name for bar in timeline.bars if bar.outcome == outcome]:
            findings.append(f"{outcome.title()}: {listed(names)}")
    return [*findings, f"Not started: {listed(timeline.skipped)}"] if timeline.skipped else findings


def _parts(bar: Bar) -> str:
    parts = sorted(bar.parts, key=lambda part: part.start - part.end)
    shown = (f"{part.label} {duration(part.end - part.start)}" for part in parts)
    return f" ({listed(shown, 4)})" if len(parts) > 1 else ""
