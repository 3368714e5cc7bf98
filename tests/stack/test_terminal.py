"""The live view and the completions, in a real terminal and real shells."""

import shutil
import subprocess

import pytest
from sandbox import ROOT, require, until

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


@pytest.mark.parametrize("shell", SHELLS)
def test_completions_are_current_and_complete_component_names(box, terminal, shell):
    script = ROOT / "completions" / f"revl.{shell}"
    assert box.revl(env={"_REVL_COMPLETE": f"source_{shell}"}).stdout == script.read_text()
    require(shutil.which(shell), f"needs {shell}")
    box.write("[component.database]\n[component.'data; touch ran']")
    command, load = SHELLS[shell]
    terminal.open(command)
    terminal.type(load.format(script) + "; echo load''ed\n")
    terminal.screen_with("loaded")
    terminal.type("revl tear\t")
    terminal.screen_with("revl teardown")
    terminal.type("--dry\t")
    terminal.screen_with("revl teardown --dry-run")
    terminal.type("dat\t")
    terminal.screen_with("revl teardown --dry-run database")
