"""Pages that cover the screen: a question before a `down`, the timeline, the details and help."""

from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.screen import ModalScreen

from revl.ui.pane import Pane, Paragraphs, button, wrapped

Content = Callable[[int], list[Text]]  # is given the width


class _Body(Pane):
    def __init__(self, content: Content) -> None:
        super().__init__("body")
        self._content = content
        self._rows: dict[int, list[Text]] = {}  # for the latest width
        self._top = 0

    def scroll_rows(self, rows: int) -> None:
        self._top += rows
        self.redraw()

    def lines(self, width: int, height: int) -> list[Text]:
        if width not in self._rows:
            self._rows = {width: wrapped(self._content(width), width, self.app.console)}
        rows = self._rows[width]
        self._top = max(min(self._top, len(rows) - height), 0)
        shown = rows[self._top : self._top + height]
        if (below := len(rows) - self._top - height) > 0:
            shown[-1:] = [Text(f"↓ {below + 1} more lines", "bold")]
        return shown


class Page(ModalScreen[bool]):
    DEFAULT_CSS = """
    Page { background: ansi_default; overflow: hidden hidden; }
    Page #frame { border: round ansi_blue; }
    Page #title { margin-bottom: 1; }
    Page #body { height: 1fr; padding: 0 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,ctrl+c", "dismiss(False)", priority=True),
        Binding("up,k", "move(-1)", priority=True),
        Binding("down,j", "move(1)", priority=True),
        Binding("pageup", "turn(-1)", priority=True),
        Binding("pagedown,space", "turn(1)", priority=True),
    ]

    def __init__(self, title: str, content: Content) -> None:
        super().__init__()
        self._heading, self._keys = Paragraphs("title", 2), Paragraphs("answers", 1)
        self._body = _Body(content)
        self._heading.show([Text(title, "bold")])
        self._keys.show([Text("   ").join(self.buttons())])

    def buttons(self) -> list[Text]:
        return [button("Esc", "close", "screen.dismiss(False)")]

    def compose(self) -> ComposeResult:
        yield Container(self._heading, self._body, self._keys, id="frame")

    def action_move(self, by: int) -> None:
        self._body.scroll_rows(by)

    def action_turn(self, pages: int) -> None:
        self._body.scroll_rows(pages * (self._body.size.height - 1))


class Question(Page):
    """Only `y` agrees, so that a stray Enter deletes nothing."""

    DEFAULT_CSS = "Question #frame { border: round ansi_red; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)", priority=True),
        Binding("n", "dismiss(False)", priority=True),
    ]

    def buttons(self) -> list[Text]:
        return [
            button("y", "go ahead", "screen.dismiss(True)"),
            button("n", "cancel", "screen.dismiss(False)"),
        ]
