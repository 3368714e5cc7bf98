import os
import signal
import subprocess

import pytest

from revl.host import processes
from revl.host.output import logs
from revl.host.output.log_reader import LogReader
from revl.host.platform.portable import system as portable_system
from revl.host.process.shell import plain_words


@pytest.fixture
def sleeper():
    with subprocess.Popen(["sleep", "100"]) as process:
        yield process
        process.kill()


def test_a_pid_with_another_start_time_is_never_signalled(sleeper):
    process = processes.describe(sleeper.pid)
    processes.send(process._replace(started=process.started - 1), signal.SIGKILL)
    processes.send(process, signal.SIGUSR1)
    assert sleeper.wait() == -signal.SIGUSR1


def test_the_portable_description_agrees_with_proc(sleeper):
    portable, direct = portable_system.describe(sleeper.pid), processes.describe(sleeper.pid)
    assert portable._replace(started=0) == direct._replace(started=0)
    assert direct.parent == os.getpid()


@pytest.mark.parametrize(
    "line",
    ["echo a", "cd /", "A=1 x", "x $A", "x *", "x ~", "x; y", "x\ny", "x 'a'", "x #c", "x {a,b}"],
)
def test_lines_that_need_a_shell(line):
    assert plain_words(line) is None


def test_plain_words():
    assert plain_words(" ./load  --to=a:1 x.sql ") == ["./load", "--to=a:1", "x.sql"]


def test_a_reader_follows_rotations_without_losing_or_repeating_a_line(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "ROTATE_BYTES", 500)
    log, reader = logs.Log(str(tmp_path), "../a/b"), LogReader(str(tmp_path))
    seen = []
    for number in range(300):
        log.write(b"line %d" % number)
        log.write(b"\n")
        if number % 7 == 0:
            seen += reader.read()
    seen += reader.read()
    assert [line.text for line in seen] == [b"line %d" % number for number in range(300)]
    assert {line.name for line in seen} == {"../a/b"}
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 1100


def test_an_endless_line_is_broken_up(tmp_path):
    log = logs.Log(str(tmp_path), "a")
    for _ in range(100):
        log.write(b"x" * 10_000)
    lines = [line.text for line in LogReader(str(tmp_path)).read(is_last=True)]
    assert sum(map(len, lines)) == 1_000_000
    assert max(map(len, lines)) < 2 * logs.LONGEST_LINE
