"""A timeline as a chart in the terminal, as a picture, and as a trace."""

import json
import sys
from html import escape
from typing import Any

from revl.cli.views.text import Painter, duration
from revl.client.reports.timeline import Timeline, headline

_ROW, _TOP, _BARS, _CHARACTER, _LONGEST_NAME = 20, 40, 460, 7.3, 40
_COLOURS = {"critical": "#e8890c", "other": "#7aa7d6", "failed": "#d1242f"}


def as_svg(timeline: Timeline) -> str:
    names = [bar.name[:_LONGEST_NAME] for bar in timeline.bars]
    left = round(24 + _CHARACTER * max(map(len, names), default=0))
    width, bottom = left + _BARS + 170, _TOP + _ROW * len(names)
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 30}" '
        'font-family="monospace" font-size="12" fill="#1f2328">',
        '<rect width="100%" height="100%" rx="6" fill="#f6f8fa"/>',
        f'<text x="12" y="22" font-weight="bold">{escape(headline(timeline))}</text>',
    ]
    for row, (name, bar) in enumerate(zip(names, timeline.bars, strict=True)):
        y = _TOP + _ROW * row
        x = left + bar.start / timeline.seconds * _BARS
        length = max(bar.seconds / timeline.seconds * _BARS, 1)
        kind = "failed" if bar.outcome != "up" else "critical" if bar.is_critical else "other"
        note = duration(bar.seconds) + ("" if bar.is_critical else f", slack {duration(bar.slack)}")
        shapes += [
            f'<text x="12" y="{y + 11}">{escape(name)}</text>',
            f'<rect x="{x:.1f}" y="{y}" width="{length:.1f}" height="14" fill="{_COLOURS[kind]}"/>',
            f'<text x="{x + length + 6:.1f}" y="{y + 11}" fill="#59636e">{note}</text>',
        ]
    shapes += [
        f'<rect x="12" y="{bottom + 7}" width="12" height="12" fill="{_COLOURS["critical"]}"/>',
        f'<text x="30" y="{bottom + 17}" fill="#59636e">critical path</text>',
    ]
    return "\n".join([*shapes, "</svg>\n"])


def as_trace(timeline: Timeline) -> str:
    """In Chrome's trace event format, where slices of one track must nest."""
    events: list[dict[str, Any]] = []
    track = 0

    def add_track(name: str) -> None:
        nonlocal track
        track += 1
        events.append(
            {"ph": "M", "name": "thread_name", "pid": 1, "tid": track, "args": {"name": name}}
        )

    def add_slice(name: str, start: float, end: float, **details: object) -> None:
        times = {"ts": round(start * 1e6), "dur": round(end * 1e6) - round(start * 1e6)}
        events.append({"ph": "X", "name": name, "pid": 1, "tid": track, **times, "args": details})

    for bar in timeline.bars:
        add_track(bar.name)
        add_slice(bar.name, bar.start, bar.end, critical=bar.is_critical, slack=bar.slack)
        free_from = bar.start
        for part in sorted(bar.parts, key=lambda part: part.start):
            if part.start < free_from:  # steps that overlap cannot share a track
                add_track(bar.name)
            add_slice(*part)
            free_from = part.end
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"})


def print_chart(timeline: Timeline) -> None:
    from rich.console import Console
    from rich.text import Text

    from revl.client.reports.timeline_chart import chart_lines

    console = Console(color_system="standard" if Painter(sys.stdout).is_on else None)
    lines = chart_lines(timeline, console.width, console.options.ascii_only)
    with console.capture() as captured:
        console.print(Text("\n").join(lines), soft_wrap=True)
    sys.stdout.write(captured.get())
