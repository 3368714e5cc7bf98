"""Pages that cover the screen: questions, the list of snapshots, the timeline, details and help."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Generic, TypeVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.screen import ModalScreen

from revl.ui.pane import Pane, Paragraphs, button, wrapped

Content = Callable[[int], list[Text]]  # is given the width
Answer = TypeVar("Answer")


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


class _Options(Pane):
    def __init__(self, options: Sequence[str]) -> None:
        super().__init__("body")
        self._options = options
        self._top = 0
        self.cursor = 0

    def scroll_rows(self, rows: int) -> None:
        self.cursor = min(max(self.cursor + rows, 0), len(self._options) - 1)
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) and at.y < len(self.drawn):
            self.scroll_rows(self._top + at.y - self.cursor)

    def lines(self, width: int, height: int) -> list[Text]:
        self._top = max(min(self._top, self.cursor), self.cursor - max(height, 1) + 1)
        shown = enumerate(self._options[self._top : self._top + height], self._top)
        return [Text(option, "reverse" if at == self.cursor else "") for at, option in shown]


class Dialog(ModalScreen[Answer], Generic[Answer]):
    """A frame with a title, a body and keys. Closing it gives the answer None."""

    DEFAULT_CSS = """
    Dialog { background: ansi_default; overflow: hidden hidden; }
    Dialog #frame { border: round ansi_blue; }
    Dialog #title { margin-bottom: 1; }
    Dialog #body { height: 1fr; padding: 0 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,ctrl+c", "dismiss", priority=True),
        Binding("up,k", "move(-1)", priority=True),
        Binding("down,j", "move(1)", priority=True),
        Binding("pageup", "turn(-1)", priority=True),
        Binding("pagedown,space", "turn(1)", priority=True),
    ]

    def __init__(self, title: str, body: Pane) -> None:
        super().__init__()
        self._heading, self._keys = Paragraphs("title", 2), Paragraphs("answers", 1)
        self._body = body
        self._heading.show([Text(title, "bold")])
        self._keys.show([Text("   ").join(self.buttons())])

    def buttons(self) -> list[Text]:
        return [button("Esc", "close", "screen.dismiss")]

    def compose(self) -> ComposeResult:
        yield Container(self._heading, self._body, self._keys, id="frame")

    def action_move(self, by: int) -> None:
        self._body.scroll_rows(by)

    def action_turn(self, pages: int) -> None:
        self._body.scroll_rows(pages * (self._body.size.height - 1))


class Page(Dialog[bool]):
    def __init__(self, title: str, content: Content) -> None:
        super().__init__(title, _Body(content))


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


class Choice(Dialog[int]):
    """Its answer is the position of an option."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose", priority=True)]

    def __init__(self, title: str, options: Sequence[str]) -> None:
        self._options = _Options(options)
        super().__init__(title, self._options)

    def buttons(self) -> list[Text]:
        return [button("Enter", "choose", "screen.choose"), *super().buttons()]

    def action_choose(self) -> None:
        self.dismiss(self._options.cursor)


class NamePrompt(Dialog[str], inherit_bindings=False):
    """It reads the keys itself, as an `Input` would lose those typed before it has the focus."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,ctrl+c", "dismiss", priority=True)]

    def __init__(self, title: str, hint: str) -> None:
        self._lines = Paragraphs("body", 8)
        self._hint = hint
        super().__init__(title, self._lines)
        self._set_text("")

    def buttons(self) -> list[Text]:
        return [button("Enter", "go ahead", "screen.submit"), *super().buttons()]

    def on_key(self, event: events.Key) -> None:
        if event.key == "enter":
            self.action_submit()
        elif event.key == "backspace":
            self._set_text(self._text[:-1])
        elif event.is_printable and event.character:
            self._set_text(self._text + event.character)

    def on_paste(self, event: events.Paste) -> None:
        self._set_text(self._text + "".join(filter(str.isprintable, event.text)))

    def action_submit(self) -> None:
        if self._text:
            self.dismiss(self._text)

    def _set_text(self, text: str) -> None:
        self._text = text
        line = Text.assemble(("Name: ", "bold"), text, (" ", "reverse"))
        self._lines.show([line, Text(), Text(self._hint, "dim")])
