"""Progress as plain lines on standard error, fit for a CI log."""

import sys
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from revl.cli.views.text import Painter, duration, listed, safe, say
from revl.client.link.conversation import Observer
from revl.client.reports.text import UNDER_WAY
from revl.protocol import Event

_SILENCE = 10.0  # after this long without a line, one says what is still awaited
_WORDS = {
    "starting": ("starting", "dim"),
    "up": ("up", "green"),
    "failed": ("failed", "red"),
    "restarting": ("restart", "yellow"),
    "stopping": ("stopping", "dim"),
    "stopped": ("stopped", "blue"),
    "down": ("down", "blue"),
    "left": ("left", "red"),
    "notice": ("note", "yellow"),
}


class ProgressRow(NamedTuple):
    stage: str
    detail: str
    since: float


class Progress(Observer):
    """Also keeps what is under way, for the periodic line and for the live view."""

    def __init__(self, is_quiet: bool = False) -> None:
        self.waits_for: Callable[[str], Iterable[str]] = lambda _: ()
        self.rows: dict[str, ProgressRow] = {}
        self.finished = 0
        self.began = time.time()
        self.paint = Painter(sys.stderr)
        self._is_quiet = is_quiet
        self._last_line = time.monotonic()

    def show(self, events: Iterable[Event]) -> None:
        if not self._is_quiet:
            self._write([line for event in events if (line := self._track(event))])

    def summary(self, text: str) -> None:
        if not self._is_quiet:
            self._write([text])

    def tick(self) -> None:
        active = self.active()
        if active and time.monotonic() - self._last_line >= _SILENCE:
            awaited = listed((self._awaited(name, row) for name, row in active.items()), 5)
            rest = len(self.rows) - len(active)
            self._write([f" waiting  for {awaited}" + (f"; {rest} more to come" if rest else "")])

    def finish(self) -> None:
        self.rows.clear()

    def active(self) -> dict[str, ProgressRow]:
        return {n: row for n, row in self.rows.items() if row.stage in ("starting", "stopping")}

    def is_worth_a_line(self, event: Event) -> bool:
        return event.stage in _WORDS

    def write(self, lines: list[str]) -> None:
        say("\n".join(lines))

    def _write(self, lines: list[str]) -> None:
        if lines:
            self._last_line = time.monotonic()
            self.write(lines)

    def _track(self, event: Event) -> str | None:
        row = self.rows.get(event.name)
        is_update = row is not None and row.stage == event.stage
        if event.stage == "leaving" and row is None:
            self._drop_unstarted()
        if event.stage not in UNDER_WAY:
            self.finished += self.rows.pop(event.name, None) is not None
        elif row and is_update:
            self.rows[event.name] = row._replace(detail=event.detail)
        else:
            if not self.rows:
                self.began, self.finished = time.time(), 0
            self.rows[event.name] = ProgressRow(event.stage, event.detail, time.time())
        if not self.is_worth_a_line(event):
            return None
        word, style = _WORDS[event.stage]
        if is_update:
            return f"{'':>8}  {event.name}: {safe(event.detail)}" if event.detail else None
        took = f" in {duration(event.seconds)}" if event.stage in ("up", "down", "stopped") else ""
        subject = event.name + self.paint(took, "dim")
        text = ": ".join(filter(None, (subject, safe(event.detail))))
        return f"{self.paint(f'{word:>8}', style)}  {text}"

    def _drop_unstarted(self) -> None:
        """A rollback has begun, so what still waits to start never will."""
        if self.rows and next(iter(self.rows.values())).stage != "leaving":
            self.rows = {name: row for name, row in self.rows.items() if row.stage != "waiting"}

    def _awaited(self, name: str, row: ProgressRow) -> str:
        detail = f", {safe(row.detail)}" if row.detail else ""
        return f"{name} ({duration(time.time() - row.since)}{detail})"


class NoticesOnly(Progress):
    """For a boot among many: only notices, and the line on what is still awaited."""

    def is_worth_a_line(self, event: Event) -> bool:
        return event.stage == "notice"
