"""`revl mcp` with the test on both sides: as the client, and through two FIFOs as the server."""

import json
import os
import subprocess
import sys
import threading

import pytest
from sandbox import REVL

SERVER = ["sh", "-c", "cat said & exec cat > heard"]
FILES = "[tools]\nget = { reads = '{path:path}' }\nput = { writes = '{path:path}' }\n"


def line(**fields):
    return json.dumps({"jsonrpc": "2.0", **fields}).encode() + b"\n"


def call(id, name, **arguments):
    return line(id=id, method="tools/call", params={"name": name, "arguments": arguments})


def reply(id, **result):
    return line(id=id, result=result)


def cancel(id):
    return line(method="notifications/cancelled", params={"requestId": id})


def batch(*lines):
    return b"[" + b",".join(one.strip() for one in lines) + b"]\n"


def listing(id, **hints):
    tools = [{"name": name, "annotations": {"readOnlyHint": hint}} for name, hint in hints.items()]
    return reply(id, tools=tools)


def revl_with(setting):
    code = f"from revl.agents.mcp import proxy; proxy.{setting}; import revl.__main__"
    return [sys.executable, "-c", code]


class Wire:
    def __init__(self, box, *options, program=REVL):
        self.box = box
        for name in ("said", "heard"):
            os.mkfifo(box.folder / name)
        words = ["mcp", *options, "--", *SERVER]
        self.process = box.start(*words, program=program, stdin=subprocess.PIPE, text=False)
        self.said = (box.folder / "said").open("wb")
        self.heard = (box.folder / "heard").open("rb")

    def send(self, *lines):
        self.process.stdin.write(b"".join(lines))
        self.process.stdin.flush()

    def say(self, *lines):
        self.said.write(b"".join(lines))
        self.said.flush()

    def server_gets(self, *lines):
        assert [self.heard.readline() for _ in lines] == list(lines)

    def server_gets_only(self, *lines):
        """Whatever else had been let through would come before this notification."""
        self.server_gets(*lines)
        self.passes(line(method="notifications/marker"))

    def client_gets(self, *lines):
        assert [self.process.stdout.readline() for _ in lines] == list(lines)

    def passes(self, *lines):
        self.send(*lines)
        self.server_gets(*lines)

    def answer(self, *lines):
        self.say(*lines)
        self.client_gets(*lines)

    def list_tools(self, **hints):
        self.passes(line(id="list", method="tools/list"))
        self.answer(listing("list", **hints))

    def finish(self, code=0):
        """Also checks that the client gets nothing more."""
        done = self.box.finish(self.process, code)
        assert done.stdout == b""
        return done.stderr.decode()


@pytest.fixture
def wire(box):
    wires = []
    yield lambda *options, **more: wires.append(Wire(box, *options, **more)) or wires[0]
    wires[0].said.close()
    wires[0].heard.close()


def test_reads_overlap_and_all_else_runs_alone_in_order(wire):
    w = wire()
    w.list_tools(get=True, put=False, odd="true")
    calls = [call(n, name) for n, name in enumerate([*["get"] * 9, "put", "odd", "unknown", "get"])]
    w.send(*calls)
    w.server_gets_only(*calls[:9])
    w.answer(*map(reply, range(1, 9)))
    w.server_gets_only()
    w.answer(line(id=0, error={"code": -32602, "message": "bad arguments"}))
    for n in range(9, 13):
        w.server_gets_only(calls[n])
        w.answer(reply(n))
    assert w.finish() == ""


def test_ids_keep_their_type_and_their_direction(wire):
    w = wire()
    w.send(call(1, "put"), call("1", "put"), call(1, "again"))
    assert json.loads(w.process.stdout.readline())["error"]["code"] == -32600
    w.server_gets_only(call(1, "put"))
    progress = line(method="notifications/progress", params={"progressToken": 1, "progress": 1})
    w.answer(line(id=1, method="elicitation/create"), progress, cancel(1), reply(True))
    w.passes(reply(1, action="accept"), line(id=2, method="ping"))
    w.answer(reply(2))
    w.server_gets_only()
    w.answer(reply(1))
    w.server_gets_only(call("1", "put"))


def test_bytes_pass_unchanged_and_only_protocol_reaches_the_client(wire):
    w = wire()
    odd = (
        b' { "id":1.0, "method":"tools\\/call","jsonrpc":"2.0","params":{"n":1e999,"name":[]}}\r\n'
    )
    w.passes(odd, b"nonsense \xff\n", b"[]\n", b"\n", line(method="tools/call"))
    w.send(line(id=2, method="tools/call", params=3))
    w.server_gets_only()
    w.say(
        b"Listening \x1b[2J\xff\n", b"\n", b"42\n", b'{"id": 1, "result": 0}\n', b"[" * 9999 + b"\n"
    )
    w.answer(b'{"result":{"text":"\xc3\xa9\xe2\x80\xa8\xff"} , "jsonrpc":"2.0","id":1}\r\n')
    w.server_gets_only(line(id=2, method="tools/call", params=3))
    w.answer(line(id=2, result=None), line(id=None, error={"code": -32700}))
    log = w.finish()
    assert log.count("not JSON-RPC") == 4 and "Listening" in log and "\x1b" not in log


def test_hints_come_from_every_page_and_lapse_when_the_list_changes(wire):
    w = wire()

    def overlaps(name):
        w.send(call(1, name), call(2, name), marker := line(method="notifications/marker"))
        w.server_gets(call(1, name))
        second = w.heard.readline()
        w.answer(reply(1))
        assert {second, w.heard.readline()} == {call(2, name), marker}
        w.answer(reply(2))
        return second != marker

    assert not overlaps("a"), "before any list"
    w.list_tools(a=True)
    w.passes(line(id=3, method="tools/list", params={"cursor": "next"}))
    w.answer(listing(3, b=True))
    w.passes(line(id=4, method="other/list"))
    w.answer(listing(4, c=True))
    assert overlaps("a") and overlaps("b") and not overlaps("c")
    w.list_tools(a=False)
    assert not overlaps("a")
    w.passes(line(id=5, method="tools/list"))
    w.answer(line(method="notifications/tools/list_changed"), listing(5, b=True))
    assert not overlaps("b"), "that list may be from before the change"
    w.passes(line(id=6, method="tools/list"))
    w.answer(reply(6, tools=[1, {"name": {}}, {"name": "a", "annotations": None}]))
    w.list_tools(b=True)
    assert overlaps("b")


def test_declarations_refine_the_hints(wire, box):
    box.write("\ufeff" + FILES.replace("\n", "\r\n") + "liar = { writes = '*' }", "tools.toml")
    w = wire("--tools", "tools.toml")
    w.list_tools(get=True, put=False, liar=True, search=True)
    a, b, link = (str(box.folder / name) for name in ("a", "b", "link"))
    os.symlink(a, link)
    calls = [call(0, "put", path=a), call(1, "put", path=b), call(2, "get", path=link)]
    w.send(*calls, call(3, "search"), call(4, "liar"))
    w.server_gets_only(*calls[:2])
    w.answer(reply(0))
    w.server_gets_only(calls[2])
    w.answer(reply(1))
    w.server_gets_only(call(3, "search"))
    w.answer(reply(2), reply(3))
    w.server_gets_only(call(4, "liar"))


def test_a_declaration_that_does_not_fit_the_list_is_reported_once(wire, box):
    box.write(FILES + "'*' = { reads = '*' }\nserach = { reads = '*' }", "tools.toml")
    w = wire("--tools", "tools.toml")
    put = {"name": "put", "inputSchema": {"properties": {"paths": {}}}}
    for _ in range(2):
        w.passes(line(id=1, method="tools/list"))
        w.answer(reply(1, tools=[put], nextCursor="more"))
        w.list_tools(get=True, search=False)
    assert w.finish().splitlines() == [
        "revl: warning: tools.toml: tools.put: the tool has no argument 'path'; "
        "did you mean 'paths'?",
        "revl: warning: tools.toml: the server lists no tool 'serach'; did you mean 'search'?",
    ]


def test_a_tool_whose_name_was_mistyped_does_not_fall_to_the_entry_for_the_rest(wire, box):
    box.write("[tools]\nPut = { writes = 'x' }\n'*' = { reads = '*' }", "tools.toml")
    w = wire("--tools", "tools.toml")
    w.list_tools(put=False)
    w.send(call(1, "put"), call(2, "put"))
    w.server_gets_only(call(1, "put"))
    w.answer(reply(1))
    w.server_gets(call(2, "put"))


def test_a_path_that_only_the_server_can_resolve_may_be_any_file(wire, box):
    box.write(FILES, "tools.toml")
    w = wire("--tools", "tools.toml")
    for path in (
        "a",
        "~/a",
        "file:///srv/a",
        "",
        7,
        None,
        {},
        "/x/../b",
        "/nul\0",
        "/\ud800",
        ["/b", "a"],
    ):
        w.send(call(1, "put", path="/srv/a"), call(2, "put", path=path))
        w.server_gets_only(call(1, "put", path="/srv/a"))
        w.answer(reply(1))
        w.server_gets(call(2, "put", path=path))
        w.answer(reply(2))
    w.send(call(1, "put", path="/srv/\u00e9"), call(2, "put", path="/srv/e\u0301"))
    w.server_gets_only(call(1, "put", path="/srv/\u00e9"))


def test_a_cancelled_call_that_was_queued_never_runs_and_a_read_is_released(wire):
    w = wire()
    w.list_tools(get=True)
    w.send(call(1, "get"), call(2, "put"), call(3, "get"), cancel(2))
    w.server_gets_only(call(1, "get"), call(3, "get"))
    w.send(call(4, "put"))
    w.passes(cancel("1"), cancel(1), cancel(3))
    w.server_gets_only(call(4, "put"))
    w.answer(reply(4))
    w.finish()


def test_a_cancelled_write_keeps_its_turn_until_the_reply_which_is_dropped(wire):
    w = wire("--grace", "1h")
    w.passes(call(1, "put"))
    w.send(call(2, "put"), cancel(1), cancel(1))
    w.server_gets(cancel(1))
    w.say(line(id=1, error={"code": 0, "message": "cancelled"}))
    w.answer(line(method="notifications/marker"))
    w.server_gets_only()
    w.say(reply(1))
    w.server_gets_only(call(2, "put"))
    w.answer(reply(2))
    assert w.finish() == ""


def test_a_write_that_replies_soon_never_hears_of_its_cancellation(wire):
    w = wire(program=revl_with("_SECONDS_TO_WITHHOLD_CANCELLATION = 1000"))
    w.passes(call(1, "put"))
    w.send(call(2, "put"), cancel(1))
    w.server_gets_only()
    w.say(reply(1))
    w.server_gets(call(2, "put"))
    w.passes(reply(9))
    w.answer(reply(2))


def test_writes_that_conflict_with_a_cancelled_one_fail_until_its_result(wire, box):
    (box.folder / "tools.toml").write_text(FILES)
    w = wire("--grace", "0.1s", "--tools", "tools.toml")
    w.passes(call(1, "put", path="/a"))
    w.answer(line(id=9, method="elicitation/create"))
    w.send(call(2, "put", path="/a"), call(3, "get", path="/a"))
    w.send(cancel(1), reply(9, action="accept"))
    w.server_gets(cancel(1), reply(9, action="accept"), call(3, "get", path="/a"))
    refusal = json.loads(w.process.stdout.readline())
    assert refusal["id"] == 2 and "was not run" in refusal["error"]["message"]
    w.passes(call(4, "put", path="/b"))
    w.say(reply(1))
    w.answer(reply(3), reply(4))
    w.passes(call(5, "put", path="/a"))
    w.answer(reply(5))
    assert "the cancelled call of 'put' gave no result" in w.finish()


def test_requests_that_read_take_their_turn_between_writes(wire):
    w = wire()
    methods = ["resources/read", "resources/list", "prompts/get", "completion/complete"]
    reads = [line(id=method, method=method) for method in methods]
    w.send(call(1, "put"), *reads, call(2, "put"))
    w.server_gets_only(call(1, "put"))
    w.answer(reply(1))
    w.server_gets_only(*reads)
    w.answer(*map(reply, methods))
    w.server_gets(call(2, "put"))
    w.answer(line(id=9, method="sampling/createMessage"))
    w.passes(reads[0], reply(9))  # the answer may depend on the read
    w.send(reads[1])
    w.server_gets_only()


def test_a_batch_is_ordered_and_answered_as_one(wire):
    w = wire()
    ping, exact = line(id="p", method="ping"), call(2, "put", n=1).replace(b"1}", b"1.10}")
    w.passes(batch(ping, line(id="l", method="tools/list")))
    w.answer(batch(reply("p"), listing("l", get=True)))
    w.send(batch(call(1, "put"), exact, call(3, "put"), ping, call(4, "get"), call(5, "get")))
    assert {w.heard.readline(), w.heard.readline()} == {call(1, "put"), ping}
    w.send(cancel(3))
    w.server_gets_only()
    w.say(batch(reply("p"), log := line(method="notifications/message"), reply(1)))
    w.client_gets(batch(log))
    w.server_gets_only(exact)
    w.say(reply(2))
    w.server_gets_only(call(4, "get"), call(5, "get"))
    w.say(reply(5), reply(4))
    w.client_gets(batch(*map(reply, ["p", 1, 2, 5, 4])))


@pytest.mark.parametrize("is_extension", [False, True])
def test_a_task_keeps_its_turn_until_it_ends(wire, is_extension):
    def task(name, milliseconds):
        fields = {"taskId": name, "status": "working"}
        if is_extension:
            return {"resultType": "task", "pollIntervalMs": milliseconds, **fields}
        return {"task": {"pollInterval": milliseconds, **fields}}

    w = wire()
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
    params = {"name": "put", "_meta": meta | {"progressToken": 1}}
    w.passes(line(id=1, method="tools/call", params=params))
    w.send(call(2, "put"), call(3, "put"), call(4, "put"))
    w.answer(reply(1, **task("a", 1)))
    for status in ("working", "input_required", "completed"):
        poll = json.loads(w.heard.readline())
        assert (poll["method"], poll["params"]) == ("tasks/get", {"taskId": "a", "_meta": meta})
        w.say(reply(poll["id"], taskId="a", status=status))
    w.server_gets(call(2, "put"))
    w.answer(reply(2, **task("b", 1)))
    w.say(line(id=json.loads(w.heard.readline())["id"], error={"message": "expired"}))
    w.server_gets(call(3, "put"))
    w.answer(reply(3, **task("c", 5000)))
    w.server_gets_only()
    method = "notifications/tasks" if is_extension else "notifications/tasks/status"
    w.answer(line(method=method, params={"taskId": "c", "status": "failed"}))
    w.server_gets(call(4, "put"))


def test_a_call_that_needs_input_keeps_its_turn_for_the_retry(wire):
    def retry(id, state):
        params = {"name": "put", "arguments": {}, "requestState": state, "inputResponses": {}}
        return line(id=id, method="tools/call", params=params)

    w = wire()
    w.send(call(1, "put"), call(2, "put"))
    w.server_gets(call(1, "put"))
    w.answer(reply(1, resultType="input_required", requestState="s"))
    w.send(retry(3, "another call's"), retry(4, "s"))
    w.server_gets_only(retry(4, "s"))
    w.answer(reply(4))
    w.server_gets_only(call(2, "put"))


def test_a_retry_that_never_comes_is_given_up(wire):
    w = wire(program=revl_with("_SECONDS_TO_AWAIT_RETRY = 0"))
    w.send(call(1, "put"), call(2, "put"))
    w.server_gets(call(1, "put"))
    w.answer(reply(1, resultType="input_required", requestState="s"))
    w.server_gets(call(2, "put"))


def test_large_messages_cross_while_neither_side_reads(wire):
    w = wire()
    text = "x" * 12_000_000
    requests = [call(1, "put", text=text), line(method="notifications/large", params=[text])]
    logs = [line(method="notifications/message", params=[text])] * 3
    speaker = threading.Thread(target=w.say, args=logs)
    speaker.start()
    w.send(*requests)
    assert all(w.process.stdout.readline() == one for one in logs)
    assert all(w.heard.readline() == one for one in requests)
    speaker.join()


def test_queued_calls_still_run_after_the_client_closes_its_input(wire):
    w = wire()
    w.send(call(1, "put"), call(2, "put").strip())
    w.process.stdin.close()
    for n in (1, 2):
        w.server_gets(call(n, "put"))
        w.answer(reply(n))
    assert (w.heard.read(), w.process.wait()) == (b"", 0)
