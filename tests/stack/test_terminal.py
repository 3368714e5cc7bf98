"""The live view and the completions, in a real terminal and real shells."""

import shutil
import subprocess

import pytest
from sandbox import ROOT, require, until

from revl.host.files.tree_copy import Progress
from revl.servers.data_home import DataHome
from revl.servers.snapshots import Snapshots

SHELLS = {
    "bash": ("bash --norc", "source {}"),
    "zsh": ("zsh -f", "autoload -U compinit; compinit -u -D; source {}"),
    "fish": ("fish --no-config", "source {}"),
}


class Terminal:
    def __init__(self, box):
        require(shutil.which("tmux"), "needs tmux")
        self._box = box
        self._env = box.env | {"LANG": "C.UTF-8", "LC_ALL": "C.UTF-8", "HOME": str(box.base)}

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", "../tmux", *map(str, arguments)]
        return subprocess.check_output(command, cwd=self._box.folder, env=self._env, text=True)

    def open(self, shell, columns=80):
        self.tmux("new-session", "-d", "-x", columns, "-y", 24, shell)

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def screen_with(self, text, *options):
        def look():
            screen = self.tmux("capture-pane", "-p", *options)
            return text in screen and screen

        return until(look, f"'{text}' on the screen")


@pytest.fixture
def terminal(box):
    return Terminal(box)


@pytest.mark.parametrize(("columns", "no_color"), [(50, ""), (200, "1")])
def test_the_live_view_fits_a_large_graph_and_keeps_text_as_text(box, terminal, columns, no_color):
    slow = r"""up = 'printf "\033[2J\033[5m[red]latest %0300d\n" 0; await go'"""
    waiting = "".join(f"[component.w{n}]\nneeds = '[b]slow'\n" for n in range(300))
    box.write(f"[component.first]\n[component.'[b]slow']\n{slow}\n{waiting}")
    terminal.open("bash --norc", columns)
    terminal.type(f"clear; NO_COLOR={no_color} revl boot\n")
    terminal.screen_with("[red]latest")

    def whole_frame():
        screen = terminal.screen_with(" more", "-S", "-")
        return screen if screen.count("for [b]slow") == 19 else None

    screen = until(whole_frame)
    assert screen.count("Booting 1/302") == screen.count("up  first") == 1
    assert len(screen.rstrip().splitlines()) == 23
    assert ("\x1b[" in terminal.screen_with("Booting", "-e")) is (not no_color)
    box.touch("go")
    screen = terminal.screen_with("302 components up", "-S", "-")
    assert "Booting" not in screen and screen.count("      up  ") == 302


def test_quiet_shows_nothing_on_a_terminal(box, terminal):
    box.write("[component.a]\nup = 'sleep 0.4'")
    terminal.open("bash --norc")
    terminal.type("clear; revl boot -q; echo done $?\n")
    assert terminal.screen_with("done 0").startswith("done 0")


COMPOSE = """
services:
  cache: {image: redis}
  cabinet: {build: .}
  debugger: {image: redis, profiles: [tools]}
"""


def complete(box, line, **options):
    """What bash would be offered."""
    words = {"COMP_WORDS": f"revl {line}", "COMP_CWORD": str(line.count(" ") + 1)}
    result = box.revl(env={"_REVL_COMPLETE": "complete_bash", **words}, **options)
    assert result.stderr == ""
    return result.stdout.split()


def save_snapshot(box, name):
    (data := box.base / "saved").mkdir(exist_ok=True)
    Snapshots(DataHome.of(box.location, box.env)).save(name, {"cache.redis": str(data)}, Progress())


@pytest.mark.parametrize("shell", SHELLS)
def test_completions_are_current_and_work_in_a_real_shell(box, terminal, shell):
    script = ROOT / "completions" / f"revl.{shell}"
    assert box.revl(env={"_REVL_COMPLETE": f"source_{shell}"}).stdout == script.read_text()
    require(shutil.which(shell), f"needs {shell}")
    save_snapshot(box.write(COMPOSE, "compose.yaml"), "seeded")
    command, load = SHELLS[shell]
    terminal.open(command)
    terminal.type(load.format(script) + "; echo load''ed\n")
    terminal.screen_with("loaded")
    terminal.type("revl snap\trest\tsee\t--on\tca\t")
    terminal.screen_with("revl snapshot restore seeded --only cache")
    terminal.type("\x15revl boot --profile t\t")
    terminal.screen_with("revl boot --profile tools")
    box.write("[component.database]\n[component.'data; touch ran']")
    terminal.type("\x15revl teardown dat\t")
    terminal.screen_with("revl teardown database")


def test_completion_offers_only_what_fits(box):
    box.write(COMPOSE, "compose.yaml").write("""
        include = ['compose.yaml']
        [component.db]
        use = 'postgres'
        [component.web]
        needs = 'a mistake'
    """)
    save_snapshot(box, "seeded")
    for line in ("connect ", "-f . reset ", "snapshot save one --only "):
        assert sorted(complete(box, line)) == ["cache", "db", "debugger"], line
    assert complete(box, "snapshot ") == ["save", "restore", "list", "delete"]
    assert complete(box, "snapshot delete ") == ["seeded"]
    assert complete(box, "snapshot save ") == []
    (other := box.base / "other").mkdir()
    (other / "revl.toml").touch()
    assert complete(box, f"snapshot restore --from {box.folder} ", cwd=other) == ["seeded"]


def test_completion_is_silent_when_nothing_can_be_read(box):
    assert complete(box, "connect ") == []
    box.write("services: [", "compose.yaml")
    for line in ("connect ", "boot --profile ", "snapshot restore --from gone ", "logs -n x "):
        assert complete(box, line) == [], line
