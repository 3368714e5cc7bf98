"""The base of the screen's widgets, which draw lines of rich `Text` and so never read markup."""

from collections.abc import Iterable

from rich.console import Console
from rich.style import Style
from rich.text import Text
from textual.strip import Strip
from textual.widget import Widget

_ROWS_A_NOTCH = 3


def wrapped(lines: Iterable[Text], width: int, console: Console) -> list[Text]:
    return [row for line in lines for row in line.wrap(console, max(width, 1))]


def button(key: str, label: str, action: str) -> Text:
    """A key and what it does. A click on it runs the action, as the key would."""
    text = Text.assemble((key, "bold cyan"), f" {label}")
    text.stylize(Style(meta={"@click": action}))
    return text


def rule(title: str, width: int, right: Text | None = None) -> Text:
    """The line at the top of a pane."""
    end = Text.assemble(" ", right, (" ─", "dim")) if right else Text()
    name = Text(title, "bold")
    name.truncate(max(width - end.cell_len - 5, 1), overflow="ellipsis")
    middle = "─" * (width - name.cell_len - end.cell_len - 3)
    return Text.assemble(("─ ", "dim"), name, (f" {middle}", "dim"), end)


class Pane(Widget):
    """Draws what `lines` returns, and repaints only the rows that differ from the last time."""

    ALLOW_SELECT = False

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self.drawn: list[Text] = []

    def lines(self, width: int, height: int) -> list[Text]:
        raise NotImplementedError

    def redraw(self) -> None:
        before, self.drawn = self.drawn, self.lines(*self.size) if self.size.width else []
        changed = [
            self.size.region.grow((-y, 0, y + 1 - self.size.height, 0))
            for y in range(self.size.height)
            if not _are_alike(before[y : y + 1], self.drawn[y : y + 1])
        ]
        if changed:
            self.refresh(*changed)

    def scroll_rows(self, rows: int) -> None:
        """The mouse wheel calls this. A negative number goes back."""

    def on_mouse_scroll_down(self) -> None:
        self.scroll_rows(_ROWS_A_NOTCH)

    def on_mouse_scroll_up(self) -> None:
        self.scroll_rows(-_ROWS_A_NOTCH)

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        line = Text().append_text(self.drawn[y]) if y < len(self.drawn) else Text()
        line.truncate(self.size.width, overflow="ellipsis", pad=True)
        return Strip(line.render(self.app.console)).apply_style(self.rich_style)


def _are_alike(some: list[Text], others: list[Text]) -> bool:
    """Two `Text`s are equal even if their base styles differ."""
    return some == others and [one.style for one in some] == [one.style for one in others]


class Paragraphs(Pane):
    """Wrapped text, as high as it needs to be, up to a limit."""

    def __init__(self, id: str, most_rows: int) -> None:
        super().__init__(id)
        self.most_rows = most_rows
        self._title = ""
        self._paragraphs: list[Text] = []

    def show(self, paragraphs: list[Text], title: str = "") -> None:
        if title != self._title or not _are_alike(paragraphs, self._paragraphs):
            self._title, self._paragraphs = title, paragraphs
            self.redraw()

    def lines(self, width: int, height: int) -> list[Text]:
        rows = wrapped(self._paragraphs[: self.most_rows + 1], width - 1, self.app.console)
        if len(rows) > self.most_rows:
            rows[self.most_rows - 1 :] = [Text("… ").append(button("i", "shows all", "app.info"))]
        rows = [Text.assemble(" ", row) for row in rows]
        rows[:0] = [rule(self._title, width)] if self._title else []
        self.styles.height = len(rows)
        return rows
