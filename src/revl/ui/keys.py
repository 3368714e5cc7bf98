"""The one list of keys, from which come the bindings, the bar at the bottom and the help."""

from typing import NamedTuple

from rich.text import Text
from textual.binding import Binding, BindingType

from revl.ui.pane import Pane, button


class Key(NamedTuple):
    keys: str
    shown: str
    action: str
    label: str  # in the bar, if it is there
    help: str


KEYS = (
    Key("down,j", "↓ j", "select(1)", "", "Select the next component, and show its logs"),
    Key("up,k", "↑ k", "select(-1)", "", "Select the previous one; (all) shows every log"),
    Key("b", "b", "boot", "boot", "Boot the stack, or make it match the manifest"),
    Key("s", "s", "start", "start", "Start the component"),
    Key("x", "x", "stop", "stop", "Stop the service"),
    Key("r", "r", "restart", "restart", "Restart the service, or run the task again"),
    Key("a", "a", "attach", "attach", "Type into the service; Ctrl-] comes back"),
    Key("u", "u", "apply", "", "Apply the change that a stale component lacks"),
    Key("d", "d", "teardown", "teardown", "Tear the component down, or the stack on (all)"),
    Key("S", "S", "save", "", "Save a snapshot of the servers' data"),
    Key("L", "L", "restore", "", "List the snapshots, and restore one"),
    Key("R", "R", "reset", "", "Reset the server: give it new data"),
    Key("slash", "/", "search", "search", "Search the logs"),
    Key("n", "n", "match(-1)", "", "Go to the next older match"),
    Key("N", "N", "match(1)", "", "Go to the next newer match"),
    Key("pageup", "PgUp", "turn(-1)", "scroll", "Scroll the logs back"),
    Key("pagedown", "PgDn", "turn(1)", "", "Scroll the logs forward"),
    Key("home,g", "Home g", "oldest", "", "Go to the oldest line"),
    Key("end,G", "End G", "follow", "", "Follow the logs again"),
    Key("escape", "Esc", "clear", "", "End the search, and dismiss an error or a note"),
    Key("z", "z", "zoom", "zoom", "Give the logs the whole screen, or go back"),
    Key("i", "i", "info", "info", "Show the notices and the component's details in full"),
    Key("t", "t", "timeline", "timeline", "Show the last boot's timeline"),
    Key("question_mark", "?", "help", "help", "Show the keys"),
    Key("q,ctrl+c", "q", "quit", "quit", "Leave; the stack and any change go on"),
)
# With priority, each key takes effect before the next is routed. Otherwise the letters of a
# quickly typed `/error` would be taken for keys, and restart a service.
BINDINGS: list[BindingType] = [
    *(Binding(key.keys, f"app.{key.action}", priority=True) for key in KEYS),
    Binding("enter", "app.end_typing", priority=True),
]


def help_lines() -> list[Text]:
    lines = [Text.assemble((f"{key.shown:<8}", "bold cyan"), key.help) for key in KEYS]
    mouse = "Click a component or a key, and scroll with the wheel. Shift-drag selects text."
    return [*lines, Text(), Text(mouse)]


class KeyBar(Pane):
    def lines(self, width: int, height: int) -> list[Text]:
        rows = [Text.assemble(("↑↓", "bold cyan"), " select")]
        for key in (key for key in KEYS if key.label):
            item = button(key.shown, key.label, f"app.{key.action}")
            if rows[-1].cell_len + 2 + item.cell_len > width:
                rows.append(item)
            else:
                rows[-1].append("  ").append(item)
        self.styles.height = len(rows)
        return rows
