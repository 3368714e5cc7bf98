import os
import subprocess

import pytest

from revl.host.platform import system
from revl.host.platform.linux import system as linux
from revl.host.platform.portable import system as portable
from revl.host.process.sessions import Sessions
from revl.host.process.shell import exec_line
from revl.host.processes import Process

VARIABLES = {"PYTHON": "python3", "SAY": "echo -n", "BASH_FUNC_mine%%": "() { :; }"}


@pytest.mark.parametrize(
    "line",
    [
        '^server --port "$PORT"',
        "\n ^server 'a; b' \\\n  --x=${X:-1} $(cat port) a\\;b *.txt\n",
        "A=1 B='x y' ^server",
        "2>errors ^server > log 2>&1 < /dev/null",
        '^"$PYTHON" -m x',
        '^"$HOME/bin/x" a#b',
        "^~/bin/x",
        *("a; b", "a && b", "a | b", "a &", "a\nb", "(a)", "{ a; }", "! a", "a &> b", "a <<E\nE"),
        *("A=1", "> f", "cd /", "A=1 echo $A", "'exit' 1", "exec a", "time a", "[ a ]", ": a"),
        *(
            "$SAY a",
            "$UNSET a",
            "${X:-cd} a",
            "$(a) b",
            "mine",
            "-a",
            "a 'b",
            "a `b`",
            "a #'\nb #'",
        ),
        "a " + '"$x"y' * 5000 + ";",
    ],
    ids=lambda line: line[:30],
)
def test_only_one_simple_command_replaces_its_shell(line):
    assert exec_line(line.replace("^", ""), VARIABLES) == line.replace("^", "exec ")


def test_sessions_that_are_empty_are_forgotten():
    sessions = Sessions()
    with subprocess.Popen(["sleep", "100"], start_new_session=True) as live:
        sessions.open(live.pid, 7)
        for gone in range(2**23, 2**23 + 3000):
            sessions.open(gone, 8)
            sessions.close(gone)
        process = system.describe(live.pid)
        live.kill()
    assert len(sessions) < 600
    assert sessions.mark_of_descendant(process) == 7


def test_a_session_whose_number_may_have_changed_hands_proves_nothing():
    sessions, now = Sessions(), system.start_time_now()
    sessions.vouch(os.getpid(), 7, now)
    member = Process(2**23, now, 1, os.getpid(), os.getpid(), False)
    assert sessions.proven_by(member) == 7
    assert not sessions.proven_by(member._replace(started=now + 60 * system.START_TIMES_A_SECOND))


def test_both_sides_have_the_same_functions():
    def functions(side):
        ours = (k for k, v in vars(side).items() if getattr(v, "__module__", "") == side.__name__)
        return {name for name in ours if not name.startswith("_")}

    assert functions(linux) - {"read_proc"} == functions(portable)
