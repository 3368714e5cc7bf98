"""The screen: its layout, and what each key does."""

import asyncio
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import Any, ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import BindingType
from textual.containers import Container
from textual.screen import Screen
from textual.widgets import Input

from revl.client.data import home_of
from revl.client.reports.text import one_line_of
from revl.client.reports.timeline import analyse
from revl.client.reports.timeline_chart import chart_lines
from revl.client.target import Target
from revl.core.errors import RevlError
from revl.decisions.actions import Action, downs_in
from revl.servers.data_home import name_in
from revl.servers.snapshots import Snapshot, Snapshots
from revl.state.timings import read_timings
from revl.ui import keys, wording
from revl.ui.changes import (
    CommandResult,
    DetachedCommands,
    Order,
    attach,
    consequences,
    orders_for_one,
    orders_to_apply,
    title_of,
)
from revl.ui.dialogs import Choice, NamePrompt, Page, Question
from revl.ui.log_pane import LogPane
from revl.ui.overview import Overview, Row
from revl.ui.pane import Paragraphs
from revl.ui.sources import Sources
from revl.ui.table import ComponentPane
from revl.ui.usage import Usage

_SIDE_BY_SIDE = 150  # from this many columns on


class MainScreen(Screen[None]):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = keys.BINDINGS


class StackApp(App[None], inherit_bindings=False):
    """It uses only the terminal's own colours, so it suits a light one and a dark one."""

    ENABLE_COMMAND_PALETTE = False
    CSS = """
    Screen { overflow: hidden hidden; }
    Paragraphs, KeyBar { height: 1; }
    #keys { padding: 0 1; }
    #panes { height: 1fr; }
    #components { height: auto; }
    #logs { height: 1fr; }
    .wide #panes { layout: horizontal; }
    .wide #components { width: 42%; height: 1fr; margin-right: 2; }
    .wide #details { margin-top: 1; }
    .wide #logs { width: 1fr; }
    .zoomed #components { display: none; }
    #search, #search:focus {
        display: none; height: 1; padding: 0 1; background: ansi_default;
        border: none; border-left: thick ansi_cyan;
    }
    #search > .input--cursor { background: ansi_default; color: ansi_default; text-style: reverse; }
    .searching #search, .searching #search:focus { display: block; }
    """

    def __init__(self, target: Target) -> None:
        super().__init__(ansi_color=True)  # without it, NO_COLOR gives black on black
        self.theme = "ansi-dark"
        self.target = target
        self.overview = Overview()
        self.error: Exception | None = None
        self.under_way: list[str] = []
        self._failure = ""  # of the last change
        self._hint = ""  # why a key did nothing
        self._done = ""
        self._dismissed_notes: Sequence[str] = ()
        self._is_deciding = False
        self._main = MainScreen()
        self._header, self._notices = Paragraphs("header", 1), Paragraphs("notices", 7)
        self._table, self._details = ComponentPane(self._take_selection), Paragraphs("details", 4)
        self._logs = LogPane()
        self._search = Input(placeholder="Search the logs", id="search")
        self._search.cursor_blink = False
        self._sources = Sources(target, self._in_background, self._on_loop)

    def get_default_screen(self) -> Screen[None]:
        return self._main

    def compose(self) -> ComposeResult:
        yield from (self._header, self._notices)
        yield Container(
            Container(self._table, self._details, id="components"), self._logs, id="panes"
        )
        yield from (self._search, keys.KeyBar("keys"))

    def on_mount(self) -> None:
        for number in (signal.SIGTERM, signal.SIGHUP):  # so that the terminal is restored
            asyncio.get_running_loop().add_signal_handler(number, self.exit)
        self._sources.follow_stack(self._take_overview)
        self._sources.follow_usage(self._table.pids_in_view, self._take_usage)
        self._take_selection()

    def on_unmount(self) -> None:
        self._sources.close()

    def on_resize(self, event: events.Resize) -> None:
        self._main.set_class(event.size.width >= _SIDE_BY_SIDE, "wide")
        self.call_later(self._show)

    def on_app_focus(self) -> None:
        self._sources.check_inputs()

    def _handle_exception(self, error: Exception) -> None:
        """Textual would print a traceback with every local variable, secrets included."""
        self.error = self.error or error
        self.exit()

    # Threads

    def _in_background(self, work: Callable[[], None]) -> None:
        """A daemon thread, as Textual's workers would make leaving wait for a boot."""

        def run() -> None:
            try:
                work()
            except Exception as error:
                self._on_loop(self._handle_exception, error)

        Thread(target=run, daemon=True).start()

    def _on_loop(self, function: Callable[..., None], *arguments: Any) -> None:
        """Returns once it has run, so that no thread can get ahead of the screen."""
        if self.is_running:
            with suppress(RuntimeError):  # the screen has closed meanwhile
                self.call_from_thread(function, *arguments)

    # What is shown

    def _take_overview(self, overview: Overview) -> None:
        if self._hint == self.overview.problem or self.overview.state != overview.state:
            self._hint = ""
        if self.overview.notes != overview.notes:
            self._dismissed_notes = ()
        self.overview = overview
        self._table.show(overview.rows)
        self._show()

    def _take_usage(self, usage: Mapping[str, Usage]) -> None:
        self._table.usage = usage
        self._table.redraw()

    def _show(self) -> None:
        row, height, is_wide = self._table.selected, self.size.height, self._main.has_class("wide")
        header = wording.header(self.target, self.overview, self.under_way, self._done)
        header.truncate(self.size.width - 1, overflow="ellipsis")
        self._header.show([header])
        self._notices.most_rows = max(height // 4, 2)
        self._notices.show(self._notice_lines())
        self._details.most_rows = max(height // (3 if is_wide else 6), 2)
        self._details.show(wording.details(row) if row else [], row.name if row else "")
        most = height * 3 // 5 if is_wide else height // 3
        self._table.styles.height = max(min(len(self.overview.rows) + 2, most), 2)

    def _notice_lines(self) -> list[Text]:
        lines = wording.notices(self.target, self.overview, (self._hint, self._failure))
        notes = [
            note
            for note in self.overview.notes
            if note not in self._dismissed_notes and note not in self._failure
        ]
        return [*lines, *wording.notes(notes)]

    def _say(self, hint: str) -> None:
        self._hint = hint
        self._show()

    def _take_selection(self) -> None:
        row = self._table.selected
        replicas = row.declaration.replicas if row and row.declaration else ()
        self._close_search()
        self._logs.begin(row.name if row else "all", has_names=not row or bool(replicas))
        self._sources.follow_logs([row.name, *replicas] if row else [], self._logs.add)
        self._sources.check_inputs()
        self._say("")

    # Keys that only look

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """While the search has the keyboard, Home and End move its cursor."""
        return self._main.focused is not self._search or action not in ("oldest", "follow")

    def action_select(self, by: int) -> None:
        self._table.move(by)

    def action_turn(self, pages: int) -> None:
        self._logs.scroll_rows(pages * max(self._logs.size.height - 2, 1))

    def action_oldest(self) -> None:
        self._logs.scroll_to_start()

    def action_follow(self) -> None:
        self._close_search()
        self._logs.follow()

    def action_clear(self) -> None:
        self._failure, self._dismissed_notes = "", self.overview.notes
        self.action_follow()
        self._say("")

    def action_search(self) -> None:
        self._main.add_class("searching")
        self._main.set_focus(self._search)

    def on_input_changed(self, event: Input.Changed) -> None:
        self._logs.find(event.value)

    def on_input_blurred(self) -> None:
        if self.app_focus and self._main.focused is not self._search:  # after a click elsewhere
            self.action_end_typing()

    def action_end_typing(self) -> None:
        self._main.set_focus(None)
        self._main.remove_class("searching")

    def _close_search(self) -> None:
        self.action_end_typing()
        with self._search.prevent(Input.Changed):
            self._search.value = ""

    def action_match(self, by: int) -> None:
        self._logs.go_to_match(by)

    def action_zoom(self) -> None:
        self._main.toggle_class("zoomed")

    def action_info(self) -> None:
        lines = [Text(one_line_of(self.target.location.manifest), "dim"), *self._notice_lines()]
        if row := self._table.selected:
            lines += [Text(), Text(row.name, "bold"), *wording.details(row)]
        self.push_screen(Page("Details", lambda _: lines))

    def action_timeline(self) -> None:
        try:
            timeline = analyse(read_timings(self.target.location.timings))
        except (RevlError, OSError) as error:
            self._say(str(error))
        else:
            self.push_screen(Page("The last boot", partial(chart_lines, timeline)))

    def action_help(self) -> None:
        self.push_screen(Page("Keys", lambda _: keys.help_lines()))

    # Keys that act

    def action_boot(self) -> None:
        self._ask_for([Order("boot")])

    def action_start(self) -> None:
        if row := self._chosen():
            self._ask_for([Order("start" if row.is_recorded else "boot", [row.name])])

    def action_stop(self) -> None:
        if (row := self._chosen_and_up()) and row.declaration and not row.declaration.run:
            self._say(f"{row.name} has no service to stop. Press d to tear it down.")
        elif row:
            self._ask_for([Order("stop", [row.name])])

    def action_restart(self) -> None:
        if row := self._chosen_and_up():
            self._ask_for([Order("restart", [row.name])])

    def action_teardown(self) -> None:
        row = self._table.selected
        if self.overview.state == "down" or (row and not row.is_recorded):
            self._say(f"{row.name if row else 'The stack'} is down already.")
        else:
            self._ask_for([Order("teardown", [row.name] if row else [])])

    def action_apply(self) -> None:
        row, stale = self._table.selected, self.overview.stale
        if row and row.stale:
            self._ask_for(orders_for_one(row.stale))
        elif stale:
            self._ask_for(orders_to_apply([one for one in stale if one.remedy == stale[0].remedy]))
        else:
            self._say("Nothing is stale.")

    def action_attach(self) -> None:
        if (row := self._chosen()) and not row.pid:
            self._say(f"{row.name} has no running service to attach to.")
        elif row:
            self._say("")
            with self.suspend():
                attach(self.target, row.name)

    def action_save(self) -> None:
        def named(name: str | None) -> None:
            if not name or (snapshots := self._snapshots()) is None:
                return
            if any(snapshot.name == name for snapshot in snapshots):
                warning = Text(f"This replaces the snapshot that is named '{name}'.", "red")
                self._confirm(Order("snapshot save", [name], ["--yes"]), [warning])
            else:
                self._ask_for([Order("snapshot save", [name])])

        if any(row.is_server for row in self.overview.rows):
            hint = "Each server stops while its data is copied, so open connections drop."
            self.push_screen(NamePrompt("Save a snapshot", hint), named)
        else:
            self._say("The stack has no built-in server, so there is no data to save.")

    def action_restore(self) -> None:
        def chosen(snapshots: Sequence[Snapshot], position: int | None) -> None:
            if position is not None:
                snapshot = snapshots[position]
                warning = wording.replacement_warning([name_in(slot) for slot in snapshot.servers])
                self._confirm(Order("snapshot restore", [snapshot.name]), warning)

        if snapshots := self._snapshots():
            choice = Choice("Restore a snapshot", wording.snapshot_lines(snapshots))
            self.push_screen(choice, partial(chosen, snapshots))
        elif snapshots is not None:
            self._say("There are no snapshots. Press S to save one.")

    def action_reset(self) -> None:
        if (row := self._chosen()) and not row.is_server:
            self._say(f"{row.name} is not a built-in server, so it has no data to reset.")
        elif row:
            order = Order("reset", [row.name], ["--yes"])
            self._confirm(order, wording.replacement_warning([row.name]))

    def _snapshots(self) -> list[Snapshot] | None:
        """None if they cannot be read, which the screen then says."""
        try:
            return Snapshots(home_of(self.target)).all()
        except (RevlError, OSError) as error:
            self._say(str(error))
            return None

    def _confirm(self, order: Order, warning: list[Text]) -> None:
        def answered(is_agreed: bool | None) -> None:
            if is_agreed:
                self._ask_for([order])

        self.push_screen(Question(f"Run `{title_of([order])}`?", lambda _: warning), answered)

    def _chosen(self) -> Row | None:
        if self._table.selected is None:
            self._say("Select a component first, with the arrow keys or a click.")
        return self._table.selected

    def _chosen_and_up(self) -> Row | None:
        if (row := self._chosen()) and not row.is_recorded:
            self._say(f"{row.name} is down. Press s to boot it.")
            return None
        return row

    def _ask_for(self, orders: Sequence[Order], agreed: Sequence[Action] | None = None) -> None:
        """The dry run is repeated after a yes, as the files or the stack may have changed."""

        def decide() -> None:
            try:
                actions = consequences(self.target, orders)
                is_agreed = agreed is not None and {*downs_in(actions)} <= {*downs_in(agreed)}
                change = None
                if is_agreed or not actions:
                    change = DetachedCommands(self.target, orders, is_agreed)
            except (RevlError, OSError) as error:
                self._on_loop(decided, str(error))
                return
            self._on_loop(decided, "", actions, change)
            if change:
                self._on_loop(ended, change.wait())

        def decided(
            refusal: str, actions: Sequence[Action] = (), change: DetachedCommands | None = None
        ) -> None:
            self._is_deciding = False
            if change:
                self.under_way.append(title)
                self._failure = self._done = ""
            elif actions:
                lines = wording.question(actions, self.overview.state == "changing")
                question = Question(f"Run `{title}`?", lambda _: lines)
                self.push_screen(question, partial(answered, actions))
            self._say(refusal)

        def answered(actions: Sequence[Action], is_agreed: bool | None) -> None:
            if is_agreed:
                self._ask_for(orders, actions)

        def ended(outcome: CommandResult) -> None:
            self.under_way.remove(title)
            if outcome.is_success:
                self._done = title
            else:
                self._failure = outcome.text or f"{title} was killed"
            self._say("")

        title = title_of(orders)
        if not self._is_deciding and title not in self.under_way:
            self._is_deciding = True
            self._in_background(decide)
