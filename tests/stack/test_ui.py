"""`revl ui`, driven by Textual's pilot against real stacks, and on a real terminal."""

import asyncio
import re
import shutil
import signal
import time
from contextlib import asynccontextmanager

import pytest
from sandbox import PATIENCE, require, until
from screen_terminal import Terminal
from textual import events

from revl.client.target import Target
from revl.ui import keys
from revl.ui.app import StackApp
from revl.ui.log_pane import LONGEST_LINE, MOST_LINES

pytestmark = pytest.mark.anyio

STACK = """
[component.data]
description = "Makes the data"
up = "note up data"
down = "note down data"

[component.api]
needs = ["data"]
ports = ["PORT"]
run = "serve api"
ready = { log = "serving" }
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


class User:
    """Reads what is on the screen, and presses keys."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app
        self.press = pilot.press

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.strips)

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.app.error is None, repr(self.app.error)
            assert time.monotonic() < deadline, self.text
            await asyncio.sleep(0.02)

    async def sees(self, *phrases):
        """Spaces and line breaks count as one space."""
        await self.until(lambda: all(one in " ".join(self.text.split()) for one in phrases))

    async def sees_no(self, phrase):
        await self.until(lambda: phrase not in " ".join(self.text.split()))

    async def waits_for_the_change(self, *phrases):
        await self.sees(*phrases)
        await self.until(lambda: not self.app.under_way and self.app.overview.state != "changing")

    async def clicks(self, phrase):
        await self.sees(phrase)
        y, line = next((y, one) for y, one in enumerate(self.text.split("\n")) if phrase in one)
        await self.pilot.click(offset=(line.index(phrase), y))

    async def turns_the_wheel(self, event, widget):
        await self.pilot._post_mouse_events([event], widget, offset=(1, 1))

    def style_of(self, phrase):
        return next(one.style for strip in self.strips for one in strip if phrase in one.text)


@pytest.fixture
def screen(box, monkeypatch):
    @asynccontextmanager
    async def opened(size=(100, 30)):
        app = StackApp(Target(box.location))
        async with app.run_test(size=size) as pilot:
            yield User(pilot)
        assert app.error is None

    for name, value in box.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("NO_COLOR", raising=False)
    return opened


async def test_booting_stopping_starting_restarting_and_tearing_down(box, screen):
    box.write(STACK.replace("note up data", "await gate; note up data"))
    async with screen() as user:
        await user.sees("The stack is down. b boots it", "data down", "Makes the data")
        await user.press("b")
        await user.sees("data starting", "api waiting waiting for data")
        await user.press("b", "j", "r")
        await user.sees("a change is under way")
        box.touch("gate")
        await user.waits_for_the_change("api up", "Owed at teardown: the `down` of data")
        await user.press("a")
        await user.sees("data has no running service")
        await user.press("escape", "down")
        await user.sees_no("no running service")
        port = box.status().records.facts.ports["PORT"]
        await user.sees(f"api up {port} 0% ", f"PORT={port} · pid {box.pid('api')}", "serving")
        box.take_events()
        await user.press("x")
        await user.waits_for_the_change("api stopped")
        await user.press("s")
        await user.waits_for_the_change("api up")
        await user.press("r")
        await user.until(lambda: len(box.events()) == 4)
        await user.waits_for_the_change("api up")
        assert box.take_events() == ["stop api", "start api"] * 2
        await user.press("t")
        await user.sees("The last boot", "Critical path (*): data -> api")
        await user.press("d", "escape", "up", "k", "x")
        await user.sees("Select a component first")
        await user.press("d")
        await user.sees("Run `teardown`?", "down: note down data")
        await user.press("y")
        await user.waits_for_the_change("The stack is down")
    assert box.events() == ["stop api", "down data"]
    until(lambda: not box.processes())


async def test_a_down_runs_only_after_a_yes_to_that_very_down(box, screen):
    box.write(STACK + "[component.other]\nup = 'true'\ndown = 'note down other'").revl("boot")
    box.take_events()
    async with screen() as user:
        await user.clicks("Makes the data")
        await user.press("r")
        await user.sees("Run `restart data`?", "1 `down` command", "down: note down data")
        await user.press("enter", "n")
        box.edit("note up data", "note up again")
        await user.sees("Stale: data", "stale: edited since the boot", "u runs boot")
        await user.press("u")
        await user.sees("Run `boot data`?", "down: note down data")
        await user.clicks("cancel")
        await user.press("b")
        await user.sees("Run `boot`?", "1 `down` command")
        box.edit("up = 'true'", "up = ':'")
        await user.press("y")
        await user.sees("2 `down` commands", "down: note down other")
        assert box.events() == []
        await user.clicks("go ahead")
        await user.until(lambda: "start api" in box.events())
        await user.waits_for_the_change("api up")
        await user.sees_no("Stale")
    downs = [event for event in box.events() if event.startswith("down")]
    assert sorted(downs) == ["down data", "down other"] and "up again" in box.events()


async def test_applying_what_only_a_teardown_or_a_restart_can(box, screen):
    box.write("""
        env = { MODE = "old" }
        [component.api]
        up = "note up"
        down = "note down"
        inputs = ["in"]
        run = "serve api"
    """).write("", "in").revl("boot")
    box.edit("old", "new")
    box.revl("boot")
    async with screen() as user:
        await user.sees("stale: MODE changed")
        await user.press("u")
        await user.sees("Run `teardown api, then boot`?", "down: note down")
        await user.press("y")
        await user.waits_for_the_change("boot: done")
        box.write("edited", "in").revl("boot", code=1)
        await user.waits_for_the_change("stale: its inputs")
        await user.press("down", "r")
        await user.sees("Run `restart api`?", "down: note down")
        await user.press("y")
        await user.waits_for_the_change("restart api: done")
    steps = [event for event in box.events() if " " not in event]
    assert steps == ["up", "down", "up", "down", "up"]


@pytest.fixture
def redis(box):
    """Boots a server, and gives a function that sends it a command."""
    require(shutil.which("redis-server"), "redis is not installed")
    box.write("[component.db]\nuse = 'redis'\n[component.task]\nup = 'true'").revl("boot")
    yield lambda *words: box.revl("connect", "db", "--", *words).stdout.strip()
    box.revl("teardown")


async def test_saving_restoring_and_resetting_a_servers_data(box, screen, redis):
    version = box.status().records.components["db"].instance.version
    redis("set", "row", "first")
    async with screen() as user:
        await user.sees(f"redis {version}")
        await user.press("L")
        await user.sees("There are no snapshots")
        await user.press("S", "enter", *"quickx", "backspace")  # q and k are text here
        await user.sees("Name: quick │")
        await user.press("enter")
        await user.waits_for_the_change("snapshot save quick: done")
        redis("set", "row", "second")

        await user.press("j", "j", "R")
        await user.sees("task is not a built-in server")
        await user.press("k")
        await user.clicks("resets the data")
        await user.sees("Run `reset db`?", "This replaces the data of db")
        await user.press("enter", "n")
        assert not user.app.under_way and redis("get", "row") == "second"
        await user.press("R", "y")
        await user.waits_for_the_change("reset db: done")
        assert redis("get", "row") == ""

        await user.press("L")
        await user.sees("Restore a snapshot", "auto-1", "db · before reset │ │ quick")
        await user.press("down", "enter")
        await user.sees("Run `snapshot restore quick`?", "This replaces the data of db")
        await user.press("y")
        await user.waits_for_the_change("snapshot restore quick: done")
        assert redis("get", "row") == "first"
        await user.press("L")
        await user.clicks("auto-1")
        await user.clicks("choose")
        await user.clicks("go ahead")
        await user.waits_for_the_change("snapshot restore auto-1: done")
        assert redis("get", "row") == "second"


async def test_a_snapshot_is_replaced_only_after_a_yes(box, screen, redis):
    def snapshots():
        return box.revl("snapshot", "list", "--json").stdout

    box.revl("snapshot", "save", "a")
    before = snapshots()
    async with screen() as user:
        await user.sees("db up")
        await user.press("S", "b", "escape", "L", "escape", "S", *"a/b", "enter")
        await user.waits_for_the_change("'a/b' cannot name a snapshot")
        assert snapshots() == before and '"a"' in before
        await user.press("S", "a", "enter")
        await user.sees("This replaces the snapshot that is named 'a'")
        await user.press("n")
        assert not user.app.under_way and snapshots() == before
        await user.press("S", "a", "enter")
        await user.clicks("y go ahead")
        await user.waits_for_the_change("snapshot save a: done")
        assert snapshots() != before


async def test_a_changes_notes_show_until_they_are_dismissed(box, screen, redis):
    async with screen() as user:
        box.edit("use = 'redis'", "use = 'redis'\nwith.init = 'true'")
        await user.sees("Stale: db")
        await user.press("b")
        await user.waits_for_the_change("Note: the new `init` of db runs only on new data")
        await user.press("escape")
        await user.sees_no("Note:")
        box.edit("with.init", "with.data = 'kept'\nwith.init")
        box.revl("boot")
        await user.sees("Note: the data of db has moved")


def test_leaving_does_not_cancel_a_boot(box):
    box.write(STACK.replace("note up data", "note began; await gate"))
    with Terminal(box) as terminal:
        terminal.expect("boots it")
        terminal.type("b")
        box.await_event("began")
        terminal.type("q")
        assert terminal.finish() == 0
    box.touch("gate")
    until(lambda: box.status().state == "up")
    assert box.events() == ["began", "start api"]
    box.revl("teardown")


async def test_logs_scroll_hold_still_and_are_searched(box, screen):
    box.write("""
        [component.count]
        run = "seq -f 'line %03g.' 300; await gate; echo later; sleep 1000"
        [component.other]
        up = "echo hello"
    """).revl("boot")
    async with screen((80, 24)) as user:
        await user.sees("Logs: all", "count │ line 300.")
        await user.press("j", "j")
        await user.sees("Logs: other", "hello")
        assert "line 300." not in user.text
        await user.press("k")
        await user.sees("line 300.", "following")
        await user.press("pageup")
        await user.sees("line 285.", "of 300")
        box.touch("gate")
        await user.until(lambda: b"later" in [one.text for one in user.app._logs._latest])
        assert "line 285." in user.text and "later" not in user.text
        await user.press("pagedown")
        await user.sees("later", "following")
        for oldest, follow in (("home", "end"), ("g", "G")):
            await user.press(oldest)
            await user.sees("line 001.", "line 010.")
            await user.press(follow)
            await user.sees("later")
        await user.press("slash", *"50.", "enter")
        await user.sees("match 3 of 3", "line 250.")
        assert user.style_of("50.").bgcolor.name == "bright_yellow"
        await user.press("n", "n", "N")
        await user.sees("match 2 of 3", "line 150.")
        await user.press("escape", "slash", *"qb")  # these are text now, and no keys
        await user.sees("no match")
        await user.press("escape", "z")
        await user.sees("following", "line 282.")
        assert "NAME" not in user.text
        await user.press("z", "question_mark")
        await user.sees(keys.KEYS[0].help, "more lines")
        await user.press("pagedown", "up", "down")
        await user.sees(keys.KEYS[-1].help)
        await user.press("q")
        await user.sees("NAME")
        await user.press("ctrl+c")
        await user.until(lambda: user.app.return_code == 0)
    assert box.status().state == "up"


async def test_names_and_logs_stay_text_and_memory_is_bounded(box, screen):
    box.script(
        "speak",
        rf"""seq {2 * MOST_LINES}; head -c 50000 /dev/zero | tr '\0' x; echo
printf '\033]0;title\007\033[2J[red]plain[/] \033[32mgreen\033[0m\t\377 日本\n'; sleep 1000""",
    )
    box.write("""
        [component."-[bold]$(a) [@click=app.quit]"]
        description = "[/oops]"
        run = "speak"
    """).revl("boot")
    async with screen((200, 50)) as user:
        await user.sees("[/oops]", "[red]plain[/] green � 日本")
        await user.press("down")
        await user.sees("Logs: -[bold]$(a) [@click=app.quit]", "[red]plain[/] green")
        assert "\x1b" not in user.text and "title" not in user.text
        assert user.style_of("green").color.number == 2
        kept = user.app._logs._latest
        assert len(kept) <= MOST_LINES and max(len(one.text) for one in kept) < LONGEST_LINE + 9
        await user.press("x")
        await user.waits_for_the_change("stopped")


async def test_a_bad_manifest_a_failed_boot_and_a_debt_are_shown(box, screen):
    box.write("[component.a]\nupp = 'true'")
    async with screen() as user:
        await user.sees("upp", "did you mean")
        for key, answer in {"t": "no boot", "u": "Nothing is stale", "d": "down already"}.items():
            await user.press(key)
            await user.sees(answer)
        box.write("[component.a]\nup = 'seq 100 120; exit 3'")
        await user.sees("The stack is down")
        await user.press("b")
        await user.waits_for_the_change("a failed", "a down failed: ", "i shows all")
        await user.press("i")
        await user.sees("Details", "| 120")
        box.write("[component.a]\nup = 'true'\ndown = 'false'\nautostart = false")
        await user.press("escape", "down", "s")
        await user.waits_for_the_change("a up")
        await user.press("d")
        await user.clicks("go ahead")
        await user.waits_for_the_change("a left", "owed: the `down` of a")


async def test_what_was_skipped_or_is_in_doubt_and_a_dead_supervisor(box, screen):
    box.write("""
        [component.build]
        up = "touch out"
        inputs = ["in"]
        creates = ["out"]
        [component.api]
        run = "serve api"
        [component.cut]
        up = "note began; await never"
        down = "true"
        stop_timeout = "0.1s"
        autostart = false
    """).write("", "in")
    box.revl("run", "true")
    box.revl("boot")
    async with screen() as user:
        await user.sees("build up skipped")
        box.write("edited", "in")
        await user.press("down")
        await user.sees("Stale: build")
        client = box.start("boot", "cut")
        await user.until(lambda: "began" in box.events())
        client.terminate()
        await user.sees("in doubt: the `down` of cut", "teardown --force cut")
        box.kill_supervisor()
        await user.sees("The supervisor died")
        await user.press("down", "x")
        await user.sees("the supervisor is gone")


def test_attaching_and_coming_back(box):
    box.write("""
        [component.echo]
        run = 'echo ready; while read line; do echo "got $line"; done'
    """).revl("boot")
    with Terminal(box) as terminal:
        terminal.expect("1 up")
        terminal.type("j")
        terminal.expect("Logs: echo")
        terminal.type("a")
        terminal.expect("\x1b[?1049l")  # the screen gives way
        terminal.expect("ready")
        terminal.type("hello\r")
        terminal.expect("got hello")
        terminal.type("\x1d")
        terminal.expect("Logs: echo")
        terminal.process.send_signal(signal.SIGTERM)
        terminal.finish()
    assert box.status().state == "up"


def test_a_search_typed_in_one_burst_is_not_taken_for_keys(box):
    box.write(STACK.replace("serve api", "echo xrd; serve api")).revl("boot")
    with Terminal(box) as terminal:
        terminal.expect("xrd")
        terminal.type("/xrd\r")
        terminal.expect("match 1 of 1")
        terminal.type("jj/xrd\r")
        terminal.expect("Logs: api")
        terminal.expect("match 1 of 1")
        terminal.type("q")
        assert terminal.finish() == 0
    assert box.events() == ["up data", "start api"]


async def test_the_wheel_and_a_list_that_is_longer_than_the_screen(box, screen):
    box.write("".join(f"[component.t{n}]\nup = 'seq 100'\n" for n in range(30))).revl("boot")
    async with screen((80, 24)) as user:
        await user.sees("t0 up", "0/30", "│ 100")
        for _ in range(10):
            await user.turns_the_wheel(events.MouseScrollDown, "#table")
        await user.sees("t29 up", "30/30", "Logs: t29", "99 100")
        await user.turns_the_wheel(events.MouseScrollUp, "#logs")
        await user.sees("line 97 of 100")
        await user.turns_the_wheel(events.MouseScrollDown, "#logs")
        await user.sees("following")
        await user.clicks("t27")
        await user.sees("Logs: t27")
        await user.clicks("timeline")
        await user.sees("The last boot")


@pytest.mark.parametrize("no_color", ["", "1"])
def test_only_the_terminals_own_colours_are_used(box, no_color):
    box.write(STACK).env |= {"NO_COLOR": no_color} if no_color else {}
    with Terminal(box) as terminal:
        until(lambda: terminal.read() or b"Makes the data" in terminal.seen)
        codes = set(b";".join(re.findall(rb"\x1b\[([\d;]+)m", terminal.seen)).split(b";"))
        terminal.type("q")
        terminal.finish()
    assert codes - {b"0", b"1", b"2", b"7", b"39", b"49"} == (set() if no_color else {b"36"})


def test_it_needs_a_terminal(box):
    assert "needs a terminal" in box.write(STACK).revl("ui", code=2).stderr
