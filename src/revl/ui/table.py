"""The list of components. Its first row stands for all of them."""

from collections.abc import Callable, Mapping, Sequence

from rich.cells import cell_len
from rich.text import Text
from textual import events

from revl.client.reports.text import style_of
from revl.ui.overview import Row
from revl.ui.pane import Pane
from revl.ui.usage import Usage

_WIDEST_NAME = 24
_WIDEST_PORTS = 12


class ComponentPane(Pane):
    def __init__(self, when_selected: Callable[[], None]) -> None:
        super().__init__("table")
        self._when_selected = when_selected
        self.rows: Sequence[Row] = ()
        self.usage: Mapping[str, Usage] = {}
        self._cursor = 0  # 0 is the row for all, so a component's is its index plus one
        self._top = 0

    @property
    def selected(self) -> Row | None:
        return self.rows[self._cursor - 1] if self._cursor else None

    def pids_in_view(self) -> dict[str, int]:
        rows = self.rows[max(self._top - 1, 0) : max(self._top + len(self.drawn) - 2, 0)]
        return {row.name: row.pid for row in rows if row.pid}

    def show(self, rows: Sequence[Row]) -> None:
        """The cursor stays on its component, and goes to the first row if that one is gone."""
        before, names = self.selected, [row.name for row in rows]
        self.rows = rows
        self._cursor = names.index(before.name) + 1 if before and before.name in names else 0
        if before and not self._cursor:
            self._when_selected()
        self.redraw()

    def move(self, by: int) -> None:
        cursor = min(max(self._cursor + by, 0), len(self.rows))
        if cursor != self._cursor:
            self._cursor = cursor
            self.redraw()
            self._when_selected()

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) and 0 < at.y < len(self.drawn):
            self.move(self._top + at.y - 1 - self._cursor)

    def scroll_rows(self, rows: int) -> None:
        self.move(rows)

    def lines(self, width: int, height: int) -> list[Text]:
        room, count = max(height - 1, 1), len(self.rows) + 1
        self._top = max(min(self._top, self._cursor, count - room), self._cursor - room + 1, 0)
        widths = (
            min(max([4, *(cell_len(row.name) for row in self.rows)]), _WIDEST_NAME, width // 4),
            10,
            min(max([5, *(len(_ports(row)) for row in self.rows)]), _WIDEST_PORTS),
        )
        place = f"  {self._cursor}/{count - 1}" if count > room else ""
        heading = _joined(widths, "NAME", Text("STATE"), "PORTS", "CPU", "MEM", Text("NOTE"))
        heading.truncate(width - len(place), pad=True)
        heading.append(place).stylize("dim")
        lines = [heading]
        for number in range(self._top, min(self._top + room, count)):
            line = self._line(self.rows[number - 1], widths) if number else Text(" (all)")
            if number == self._cursor:
                line = Text(line.plain, "reverse")
                line.truncate(width, overflow="ellipsis", pad=True)
            lines.append(line)
        return lines

    def _line(self, row: Row, widths: Sequence[int]) -> Text:
        usage = self.usage.get(row.name) if row.pid else None
        cpu = f"{usage.cpu:.0%}" if usage and usage.cpu is not None else ""
        memory = _size(usage.memory) if usage else ""
        state = Text(row.state, style_of(row.state))
        return _joined(widths, row.name, state, _ports(row), cpu, memory, Text(*row.remark))


def _joined(
    widths: Sequence[int], name: str, state: Text, ports: str, cpu: str, memory: str, note: Text
) -> Text:
    line = Text()
    for cell, width in zip((Text(name), state, Text(ports)), widths, strict=True):
        cell.truncate(width, overflow="ellipsis", pad=True)
        line.append(" ").append(cell).append(" ")
    return line.append(f"{cpu:>4} {memory:>5}  ").append(note)


def _ports(row: Row) -> str:
    return ",".join(map(str, row.ports.values()))


def _size(count: int) -> str:
    return f"{count / 2**20:.0f}M" if count < 1000 * 2**20 else f"{count / 2**30:.1f}G"
