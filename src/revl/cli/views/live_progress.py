"""Progress on a terminal: what is done scrolls up, and what is under way is redrawn below."""

import time
from contextlib import suppress
from heapq import nsmallest
from itertools import islice
from typing import TYPE_CHECKING

from revl.cli.views.progress import Progress, ProgressRow
from revl.cli.views.text import duration, listed, safe
from revl.host.output.log_reader import latest_line
from revl.protocol import Event

if TYPE_CHECKING:
    from rich.live import Live
    from rich.text import Text

_BEFORE_FIRST_FRAME = 0.15  # a quicker change is over without loading rich at all
_BETWEEN_FRAMES = 0.1
_SLOW = 1.0  # from here on, a component shows its latest line
_MOST_ROWS = 20


class LiveProgress(Progress):
    def __init__(self, logs: str) -> None:
        super().__init__()
        self._logs = logs
        self._live: Live | None = None
        self._finished_lines: list[str] = []
        self._next_frame = time.monotonic() + _BEFORE_FIRST_FRAME

    def is_worth_a_line(self, event: Event) -> bool:
        return event.stage not in ("starting", "stopping") and super().is_worth_a_line(event)

    def write(self, lines: list[str]) -> None:
        if self._live:
            self._finished_lines += lines
        else:
            super().write(lines)

    def tick(self) -> None:
        if (self._live or self.rows) and time.monotonic() >= self._next_frame:
            with suppress(OSError):  # the terminal has gone
                self._draw(self._live or self._open())
            self._next_frame = time.monotonic() + _BETWEEN_FRAMES * 0.9

    def finish(self) -> None:
        super().finish()
        live, self._live = self._live, None
        if live:
            with suppress(OSError):
                live.update("")
                live.stop()
        if self._finished_lines:
            super().write(self._finished_lines)
            self._finished_lines = []

    def _open(self) -> "Live":
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True, color_system="standard" if self.paint.is_on else None)
        self._live = Live(
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()
        console.show_cursor(True)  # or a kill would leave it hidden
        return self._live

    def _draw(self, live: "Live") -> None:
        from rich.text import Text

        width, height = live.console.size
        frame = self._frame(width, min(height - 3, _MOST_ROWS), live.console.options.ascii_only)
        live.update(Text("\n", no_wrap=True).join(frame))
        if self._finished_lines:
            live.console.print(Text.from_ansi("\n".join(self._finished_lines)), soft_wrap=True)
            self._finished_lines = []
        live.refresh()

    def _frame(self, width: int, most: int, is_ascii: bool) -> "list[Text]":
        """Plain `Text` throughout, so that nothing in a name or a log line is read as markup."""
        from rich.text import Text

        now, active = time.time(), self.active()
        shown = dict(nsmallest(max(most, 1), active.items(), key=lambda item: item[1].since))
        idle = (item for item in self.rows.items() if item[0] not in active)
        shown.update(islice(idle, max(most - len(shown), 0)))
        spinner = "-\\|/" if is_ascii else "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
        is_leaving = any(row.stage in ("leaving", "stopping") for row in shown.values())
        count = f" {self.finished}/{self.finished + len(self.rows)}  {duration(now - self.began)}"
        title = "Taking down" if is_leaving else "Booting"
        lines = [Text.assemble((f"{spinner[int(now * 10) % len(spinner)]} {title}", "bold"), count)]
        overflow = "crop" if is_ascii else "ellipsis"
        name_width = min(max((Text(name).cell_len for name in shown), default=0), width // 3)
        for name, row in shown.items():
            label = Text(name)
            label.truncate(name_width, overflow=overflow, pad=True)  # type: ignore[arg-type]
            word = "queued" if row.stage == "leaving" else row.stage
            elapsed = f"{duration(now - row.since):>6}" if name in active else " " * 6
            state = (f"{word:>8}  ", "cyan" if name in active else "dim")
            lines.append(
                Text.assemble(state, label, f" {elapsed}  ", (self._detail(name, row), "dim"))
            )
        if len(self.rows) > len(shown):
            lines.append(Text(f"{'':>8}  and {len(self.rows) - len(shown)} more", "dim"))
        for line in lines:
            # With room for the echo of ^C, whose wrapping would strand a line.
            line.truncate(width - 3, overflow=overflow)  # type: ignore[arg-type]
        return lines

    def _detail(self, name: str, row: ProgressRow) -> str:
        if row.stage == "waiting":
            awaited = [other for other in islice(self.waits_for(name), 200) if other in self.rows]
            return f"for {listed(awaited, 4)}" if awaited else ""
        said = b""
        if row.stage != "leaving" and time.time() - row.since >= _SLOW:
            said = latest_line(self._logs, name, row.since - 1)
        parts = (row.detail, said.decode(errors="replace"))
        return " | ".join(" ".join(safe(part).split()) for part in parts if part)
