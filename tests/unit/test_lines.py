"""A line is what a terminal would show, and the wall clock has no say in the order of lines."""

import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import pytest

from revl.core.engine.flags import Flag
from revl.host.output import logs
from revl.host.output.framing import LineBuffer
from revl.host.output.line_watch import LineWatch
from revl.host.output.log_reader import LogReader
from revl.host.output.logs import Log, log_path


def texts(reader, **options):
    return [line.text.decode() for line in reader.read(**options)]


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("10%\r50%\r100%\r\n", "100%"),
        ("loading\rok\n", "okading"),
        ("loading\r\x1b[Kok\n", "ok"),
        ("loading\x1b[2K\x1b[1Gok\r\r\n", "ok"),
        ("wait |\b/\b-\bdone\n", "wait done"),
        ("abcdef\x1b[3GX\x1b[2DY\x1b[2CZ\n", "aYXdZf"),
        ("abcdef\x1b[3G\x1b[1K\n", "   def"),
        ("日本語\rabc\n", "abc 語"),
        ("cafe\u0301 1\r\x1b[5C2\n", "cafe\u0301 2"),
        ("\x1b[31m1\x1b[0m\r\x1b[32mé\x1b[0m\n", "\x1b[0m\x1b[32mé\x1b[0m"),
        ("a\tb\x1b[K\r\n", "a\tb"),
        ("1\rPassword: ", "Password: "),
    ],
)
def test_the_log_and_the_probe_agree_wherever_a_read_ends(tmp_path, printed, shown):
    data = printed.encode()
    for size in range(1, len(data) + 1):
        log, seen = Log(str(tmp_path), str(size)), Flag()
        end = "$" if printed.endswith("\n") else ""
        watch = LineWatch("^" + shown.replace("[", r"\[") + end, seen)
        for start in range(0, len(data), size):
            log.write(data[start : start + size])
            watch(data[start : start + size])
        assert texts(LogReader(str(tmp_path), [str(size)]), is_last=True) == [shown]
        assert seen


def test_frames_fill_neither_the_file_nor_a_follower(tmp_path, monkeypatch):
    log, reader, seen = Log(str(tmp_path), "a"), LogReader(str(tmp_path)), []
    monkeypatch.setattr(time, "monotonic", count(step=0.1).__next__)
    for number in range(500):
        log.write(b"\r\x1b[32m%d\x1b[39m of 500" % number)
        seen += texts(reader)
    assert Path(log_path(str(tmp_path), "a")).stat().st_size < 100
    log.write(b"\r\x1b[K\x1b[0mdone\nName: ")
    for _ in range(50):
        seen += texts(reader)
    assert seen == ["\x1b[0mdone", "Name: "]
    log.write(b"x\n")
    assert texts(reader) == ["x"]


def test_a_log_of_0_1_0_opens_whole_and_goes_on(tmp_path):
    old = b"#a\n1700000002.000000 one\r\n1700000001.000000 1%\r2%\nbare\n1700000003.000000 ha"
    Path(log_path(str(tmp_path), "a")).write_bytes(old)
    assert texts(LogReader(str(tmp_path)), is_last=True) == ["one", "2%", "bare", "ha"]
    Log(str(tmp_path), "a").write(b"lf\n")
    assert texts(LogReader(str(tmp_path)), tail=2) == ["bare", "half"]


def test_writers_take_over_in_the_middle_of_a_line(tmp_path):
    supervisor, keeper, successor = (Log(str(tmp_path), "a") for _ in range(3))
    supervisor.write(b"one caf\xc3")
    keeper.write(b"\xa9\ntwo")
    successor.note("three")
    assert texts(LogReader(str(tmp_path))) == ["one café", "two", "revl: three"]


def test_steps_of_the_clock_lose_and_reorder_nothing(tmp_path, monkeypatch):
    folder, now = str(tmp_path), time.time()
    writers, follower, followed = [Log(folder, "a"), Log(folder, "b")], LogReader(folder), []
    expected = []
    for step in (0, 7200, -3600, -3600, 60):
        monkeypatch.setattr(time, "time", lambda step=step: now + step)
        for log in (*writers, *writers):
            expected += [f"{len(expected)} {'x' * 40_000}"]
            log.write(expected[-1].encode() + b"\n")
        followed += texts(follower)
    later = "import sys, revl.host.output.logs as m; m.Log(sys.argv[1], 'c').write(b'last\\n')"
    subprocess.run([sys.executable, "-c", later, folder], check=True)
    assert followed == expected
    assert texts(LogReader(folder)) == [*expected, "last"]
    assert texts(LogReader(folder), tail=1) == [*expected[-2:], "last"]
    assert list(LogReader(folder).read())[8].time == pytest.approx(now - 3600, abs=0.01)


def test_a_log_rotates_though_every_read_ends_inside_a_line(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "ROTATE_BYTES", 500)
    log = Log(str(tmp_path), "a")
    for number in range(200):
        log.write(b"%d\nline " % number)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 1100
    whole = texts(LogReader(str(tmp_path)), is_last=True)
    assert whole[-3:] == ["line 198", "line 199", "line "]
    for tail in range(1, len(whole) + 3):
        assert texts(LogReader(str(tmp_path)), tail=tail, is_last=True) == whole[-tail:]


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="nothing counts the bytes read")
def test_a_tail_reads_only_the_end(tmp_path):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    log = Log(str(tmp_path), "a")
    for _ in range(19):
        log.write((b"x" * 999 + b"\n") * 1000)
    log.write(b"last\n")
    before = bytes_read()
    assert texts(LogReader(str(tmp_path)), tail=1) == ["last"]
    assert bytes_read() - before < 200_000


def test_a_stream_gives_the_same_lines_wherever_it_is_cut():
    stream = b"one\n\ntwo\r\nopen"
    for size in range(1, len(stream) + 1):
        buffer = LineBuffer()
        pieces = (stream[start : start + size] for start in range(0, len(stream), size))
        lines = [line for piece in pieces for line in buffer.feed(piece)]
        assert (lines, buffer.rest) == ([b"one\n", b"\n", b"two\r\n"], b"open")


@pytest.mark.parametrize(
    ("pattern", "passes"),
    [("ready$", False), (r"ready\b", False), (r"^\w+$", False), ("ready.", False), ("^read", True)],
)
def test_a_line_that_has_not_ended_passes_only_if_its_rest_cannot_matter(pattern, passes):
    LineWatch(pattern, seen := Flag())(b"\x1b[1mready")
    assert bool(seen) == passes
