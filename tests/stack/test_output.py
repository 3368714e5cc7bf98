"""Redrawn output in the excerpt and the log, and `log` patterns that take very long."""

import psutil
import pytest
from sandbox import until


def test_a_progress_bar_does_not_bury_an_error(box):
    box.script("build", r"echo 'no such table'; seq 3000 | sed 's/$/ done/' | tr '\n' '\r'; exit 1")
    done = box.write("[component.a]\nup = 'build'").revl("boot", "--foreground", code=1)
    assert "no such table" in done.stderr
    assert done.stdout == "a | no such table\na | 3000 done\n"
    assert box.revl("logs", "a").stdout == "no such table\n3000 done\n"


def test_a_long_line_does_not_bury_an_error(box):
    box.script("build", "echo 'no such table'; printf '%070000d\\n' 0; exit 1")
    assert "no such table" in box.write("[component.a]\nup = 'build'").revl("boot", code=1).stderr


def service(box, pattern, output, timeout=30):
    box.write(output, "output")
    return box.write(f"""
[component.a]
run = 'cat output; await go; cat more; exec sleep 1000'
ready = {{ log = '{pattern}', timeout = {timeout} }}
""")


@pytest.mark.parametrize(
    ("pattern", "slow", "match"),
    [
        (
            ".*server.*listening.*port",
            "port " + "server listening " * 1300,
            "server listening on port 1",
        ),
        ("(a|aa)+$", "a" * 60 + "!", "aaa"),
    ],
    ids=["polynomial", "exponential"],
)
def test_a_slow_line_hides_no_later_match(box, pattern, slow, match):
    service(box, pattern, slow + "\n").write(match + "\n", "more")
    client = box.start("boot")
    until(lambda: slow in box.revl("logs").stdout)
    assert client.poll() is None
    box.touch("go")
    box.finish(client)
    supervisor = psutil.Process(box.status().supervisor)
    until(lambda: supervisor.num_threads() == 1, "the end of the search")
    box.revl("teardown")
    box.assert_nothing_left()


def test_a_slow_match_counts_behind_an_endless_one(box):
    service(box, "^(a|aa)+$|b", f"{'a' * 60}!\n{'a' * 30}b\n").revl("boot")


def test_an_endless_search_times_out(box):
    done = service(box, "(a|aa)+$", "a" * 60 + "!\n", timeout=0.5).revl("boot", code=1)
    assert "not ready after 0.5s" in done.stderr
    box.assert_nothing_left()


def test_an_endless_search_holds_up_no_other_component(box):
    box.write("a" * 60 + "!\n", "output").write("""
        [component.a]
        run = 'cat output; touch $SANDBOX/printed; await go; echo aaa; exec sleep 1000'
        ready = { log = '(a|aa)+$' }
        [component.b]
        up = 'await printed'
        [component.c]
        needs = 'b'
        up = 'touch $SANDBOX/go'
    """).revl("boot")
