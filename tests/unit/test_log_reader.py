"""Searching, seeking and skipping in logs give what reading all of them and filtering would."""

import random
import re

import pytest

from revl.host.output import logs
from revl.host.output.log_filter import LogFilter, plain_text
from revl.host.output.log_reader import LogReader
from revl.host.output.logs import Log

WORDS = [b"error", b"\x1b[31mer\x1b[0mror", b"ok", b"", b"caf\xc3\xa9", b"\xff", b"x\rerror", b"17"]
PATTERNS = [None, "error", "^error$", r"\d", "^$", "31m", "café", "(?i)OK|none", r"(?<!\S)ok"]


def write_logs(folder, chance, monkeypatch):
    now = [1_700_000_000.0]
    monkeypatch.setattr(logs, "ROTATE_BYTES", chance.choice([3000, 40_000, 10**7]))
    writers = [Log(str(folder), name) for name in ("a", "b.1", "c")]
    with monkeypatch.context() as patch:
        patch.setattr(logs.time, "time", lambda: now[0])
        for _ in range(chance.choice([3, 300])):
            now[0] += chance.choice([0, 0.25, 1, 1, -2])  # the clock may step back
            lines = (
                b" ".join(chance.choices(WORDS, k=chance.choice([1, 1, 3, 200])))
                for _ in range(chance.randint(1, 4))
            )
            chance.choice(writers).write(b"\n".join(lines) + chance.choice([b"\n", b"\n", b""]))
    return list(LogReader(str(folder)).read(is_last=True))


@pytest.mark.parametrize("seed", range(8))
def test_filters_and_tails_agree_with_a_scan(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    everything = write_logs(tmp_path, chance, monkeypatch)
    for pattern in PATTERNS:
        since = chance.choice([0.0, chance.choice(everything).time, 2e9, 1.0])
        tail = chance.choice([None, 0, 1, 7, 1000])
        if not pattern and since:
            tail = None  # after a step of the clock, the last lines need not be the latest
        expected = [
            line
            for line in everything
            if line.time >= since and re.search(pattern or "", plain_text(line.text))
        ]
        wanted = LogFilter(pattern or "", since)
        found = list(LogReader(str(tmp_path), (), wanted).read(tail, is_last=True))
        for name in ("a", "b.1", "c"):
            own = [line for line in expected if line.name == name]
            own = own if tail is None else own[max(len(own) - tail, 0) :]
            assert [line for line in found if line.name == name] == own, (pattern, since, tail)
    for count in (0, 1, 30, 5000):
        last = LogReader(str(tmp_path)).read_last(count)
        assert last == everything[max(len(everything) - count, 0) :]


def test_a_flood_is_skipped_and_a_quiet_log_is_not(tmp_path):
    flood, quiet = Log(str(tmp_path), "flood"), Log(str(tmp_path), "quiet")
    reader = LogReader(str(tmp_path))
    assert reader.read_last(10) == []
    for _ in range(2):
        quiet.write(b"one\n")
        flood.write(b"".join(b"%d\n" % number for number in range(50_000)))
        lines, skipped = reader.read_latest(100)
        assert [line.text for line in lines] == [
            b"one",
            *(b"%d" % n for n in range(49_900, 50_000)),
        ]
        assert skipped == ["flood"]
    flood.write(b"%b\n" % (b"long" * 500) * 50)
    lines, skipped = reader.read_latest(50)
    assert (len(lines), skipped) == (50, [])
