"""The critical path of a boot, and how much later each component could have been."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from revl.client.reports.text import duration
from revl.state.timings import Span, Timings


class Bar(NamedTuple):
    """Times are seconds from the first start."""

    name: str
    outcome: str
    start: float
    end: float
    slack: float  # how much longer it could have taken without delaying the boot
    is_critical: bool
    parts: Sequence[Span]
    note: str

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Timeline(NamedTuple):
    began: float
    bars: list[Bar]  # by their start
    critical_path: list[str]
    seconds: float
    sequential: float
    skipped: list[str]

    @property
    def saved(self) -> float:
        return max(self.sequential - self.seconds, 0.0)

    def document(self) -> dict[str, Any]:
        components = {
            bar.name: {
                "outcome": bar.outcome,
                "start": bar.start,
                "end": bar.end,
                "slack": bar.slack,
                "critical": bar.is_critical,
                "note": bar.note,
                "parts": [part._asdict() for part in bar.parts],
            }
            for bar in self.bars
        }
        return {
            "began": self.began,
            "seconds": self.seconds,
            "sequential": self.sequential,
            "saved": self.saved,
            "critical_path": self.critical_path,
            "components": components,
            "skipped": self.skipped,
        }


def headline(timeline: Timeline) -> str:
    outcome = "Booted in" if all(bar.outcome == "up" for bar in timeline.bars) else "Stopped after"
    return (
        f"{outcome} {duration(timeline.seconds)}. One at a time would take "
        f"{duration(timeline.sequential)}, so overlap saved {duration(timeline.saved)}."
    )


def analyse(timings: Timings) -> Timeline:
    from revl.core.planner.analysis import CriticalPath

    components = timings.components
    critical_path = CriticalPath(timings.waits, [one.end - one.start for one in components])
    slack, path = critical_path.slack(), critical_path.nodes()
    ran = {
        n: one for n, one in enumerate(components) if one.outcome in ("up", "failed", "cancelled")
    }
    zero, critical = min((one.start for one in ran.values()), default=0.0), set(path)
    bars = []
    for number, one in sorted(ran.items(), key=lambda item: item[1].start):
        parts = [
            Span(label, max(start, one.start) - zero, end - zero) for label, start, end in one.parts
        ]
        times = (one.start - zero, one.end - zero, slack[number])
        bars.append(Bar(one.name, one.outcome, *times, number in critical, parts, one.note))
    # A sequential start would not overlap a component's steps either.
    alone = (max(bar.seconds, sum(part.end - part.start for part in bar.parts)) for bar in bars)
    return Timeline(
        timings.began + zero,
        bars,
        [components[number].name for number in path],
        max((bar.end for bar in bars), default=0.0),
        sum(alone),
        [one.name for one in components if one.outcome == "skipped"],
    )
