"""How `revl mcp` starts and ends, and that it leaves no process behind."""

import json
import signal
import subprocess
import sys

import pytest
from sandbox import until

READY = """echo '{"jsonrpc": "2.0", "method": "ready"}'"""
CALLS = "".join(
    json.dumps({"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": {"name": "put"}})
    + "\n"
    for n in (1, 2)
)


def errors(output):
    return {one["id"]: one["error"]["message"] for one in map(json.loads, output.splitlines())}


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_it(box, ending):
    """The launcher exits with its input, and passes no signal on."""
    script = f"sh -c 'sleep 1000; true' & (sleep 1000 &); {READY}; cat > /dev/null"
    proxy = box.start("mcp", "--", "sh", "-c", script, stdin=subprocess.PIPE)
    assert "ready" in proxy.stdout.readline()
    if ending:
        proxy.send_signal(ending)
        proxy.wait()
    box.finish(proxy, {None: 0, signal.SIGKILL: -9}.get(ending, 128 + (ending or 0)))
    if ending == signal.SIGKILL:
        until(lambda: not box.processes())
    assert box.processes() == []


def test_a_server_that_hangs_is_stopped_after_the_end_of_input(box):
    done = box.revl("mcp", "--grace", "0.1s", "sleep", "1000", input=CALLS, code=1)
    assert "may have taken effect" in errors(done.stdout)[1]
    assert "was not run" in errors(done.stdout)[2] and "2 calls did not finish" in done.stderr
    assert box.processes() == []


@pytest.mark.parametrize(
    ("death", "code", "words"),
    [("exit 3", 3, "exited with status 3"), ("kill -9 $$", 137, "was killed by SIGKILL")],
)
def test_a_server_that_dies_fails_each_call_and_says_whether_it_ran(box, death, code, words):
    script = f"sleep 1000 & read call; read marker; echo last words >&2; {death}"
    proxy = box.start("mcp", "sh", "-c", script, stdin=subprocess.PIPE)
    proxy.stdin.write(CALLS + "{}\n")
    proxy.stdin.flush()
    proxy.wait()
    done = box.finish(proxy, code)
    assert words in errors(done.stdout)[1] and "was not run" in errors(done.stdout)[2]
    assert "last words" in done.stderr and words in done.stderr and box.processes() == []


def test_all_that_a_server_wrote_before_its_exit_arrives(box):
    proxy = box.start("mcp", "sh", "-c", f'yes "$({READY})" | head -n 20000', stdin=-1)
    assert len(proxy.stdout.readlines()) == 20000 and proxy.wait() == 0


def test_it_ends_when_the_client_stops_reading(box):
    script = f"read go; {READY}; cat > /dev/null"
    proxy = box.start("mcp", "sh", "-c", script, stdin=subprocess.PIPE)
    proxy.stdout.close()
    proxy.stdin.write("{}\n")
    proxy.stdin.flush()
    assert proxy.wait() == 0 and box.processes() == []


def test_a_server_that_cannot_start(box):
    done = box.revl("mcp", "--", "no-such-server", code=127)
    assert done.stdout == "" and "'no-such-server' cannot be run" in done.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[tools.put]\nwrites = 'a'\napproval = true", "approval"),
        ("[tools.'*']\napproval = true", "approval"),
        ("[tools.put]\nwrites = 'a'\nidempotent = true", "idempotent"),
        ("[tools.put]\nwrites = 'a'\ntimeout = 5", "timeout"),
        ("[tools.put]\nwrite = 'a'", "'writes'"),
        ("[tools.put]\nwrites = '{a'", "brace"),
        ("[tools.put", "line 1"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_is_refused_before_the_server_starts(box, text, words):
    if text:
        box.write(text + "\n", "tools.toml")
    done = box.revl("mcp", "--tools", "tools.toml", "--", "note", "started", code=2)
    assert "tools.toml" in done.stderr and words in done.stderr
    assert (done.stdout, box.events()) == ("", [])


def test_it_loads_nothing_slow_and_leaves_the_servers_options_alone(box):
    words = ["-X", "importtime", "-m", "revl", "mcp", "note", "--tools", "--help"]
    log = box.revl(*words, program=[sys.executable]).stderr
    loaded = {line.split()[-1] for line in log.splitlines()}
    assert "asyncio" in loaded and box.events() == ["--tools --help"]
    assert loaded & {"typer", "pydantic", "rich", "psutil", "sqlite3", "mcp"} == set()


def test_it_stops_on_term_while_the_client_reads_nothing(box):
    script = f'note started; exec yes "$({READY})"'
    proxy = box.start("mcp", "sh", "-c", script, stdin=subprocess.PIPE)
    box.await_event("started")
    proxy.stdout.readline()
    proxy.terminate()
    assert proxy.wait() == 128 + signal.SIGTERM and box.processes() == []
    assert proxy.stderr.read() == ""


def test_its_standard_streams_may_be_closed(box):
    box.revl("-c", "revl mcp cat <&- >&- 2>&-", program=["sh"])


def test_its_input_and_output_may_be_files(box):
    box.write(CALLS, "calls")
    with (box.folder / "calls").open() as calls, (box.folder / "replies").open("w") as replies:
        box.revl("mcp", "sed", "-u", 's/"method".*/"result": 0}/', stdin=calls, stdout=replies)
    lines = (box.folder / "replies").read_text().splitlines()
    assert [json.loads(line)["id"] for line in lines] == [1, 2]
