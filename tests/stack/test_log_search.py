"""`revl logs --grep`, `--since` and `--json`, and a viewer's feed of lines."""

import json
import time
from datetime import UTC, datetime

import pytest

from revl.client.feed.log_feed import LogFeed
from revl.client.target import Target

TALKERS = r"""
[component.worker]
replicas = 3
run = '''printf '\033[31mERR\033[0mOR old\nfine\n'; await go; echo ERROR new; echo fine; sleep 99'''
ready = { log = "fine" }
"""


def test_grep_since_and_json_follow_replicas_until_the_pipe_closes(box):
    box.write(TALKERS).revl("boot")
    between = datetime.now(UTC)
    assert box.revl("logs", "worker.1", "--grep", "^ERROR").stdout == "\x1b[31mERR\x1b[0mOR old\n"
    follower = box.start("logs", "worker", "--follow", "--json", "--grep", "ERROR", "-n", "1")
    old = [json.loads(follower.stdout.readline()) for _ in range(3)]
    assert {one["name"] for one in old} == {"worker.1", "worker.2", "worker.3"}
    assert all(one["text"] == "ERROR old" and one["time"] < time.time() for one in old)
    box.touch("go")
    assert [json.loads(follower.stdout.readline())["text"] for _ in range(3)] == ["ERROR new"] * 3
    follower.stdout.close()
    follower.wait(20)
    assert follower.stderr.read() == ""
    for since, count in ((between.isoformat(), 3), ("10m", 6), ("0s", 0)):
        assert box.revl("logs", "--since", since, "--grep", "ERROR").stdout.count("\n") == count

    box.edit("replicas = 3", "replicas = 2")
    box.revl("boot")
    assert "worker.3" not in box.revl("logs", "worker.5", code=2).stderr
    assert "ERROR new" in box.revl("logs", "worker.3").stdout


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--grep", "a(", "missing )"),
        ("--grep", "[[:digit:]]", r"write \d"),
        ("--since", "yesterday", "neither a duration"),
        ("--since", "2027-13-01", "neither a duration"),
    ],
)
def test_a_bad_pattern_or_time_is_refused(box, flag, value, cause):
    assert cause in box.write(TALKERS).revl("logs", flag, value, code=2).stderr


def test_a_feed_of_lines_starts_before_the_state_folder_and_outlasts_a_teardown(box):
    feed = LogFeed(Target(box.write('[component.a]\nup = "echo $WORD"').location))
    batches = iter(feed)
    assert next(batches).lines == []
    for word in ("first", "second"):
        boot = box.start("boot", env={"WORD": word})
        assert [line.text.decode() for line in next(batches).lines] == [word]
        box.finish(boot)
        box.revl("teardown")
    feed.close()
    assert list(batches) == []
