"""`revl mcp` between the official client and real servers."""

import asyncio
import os
import sys
import tomllib
from pathlib import Path

import pytest
from file_server import MISSING, PROGRAM, PROXY, PROXY_WITH_TOOLS, connect, edit
from mcp.types import ElicitResult
from sandbox import EXAMPLES, require

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=[PROXY, PROXY_WITH_TOOLS], ids=["hints", "declarations"])
async def client(request, box):
    require(PROGRAM.exists(), MISSING)
    async with connect(box, *request.param, PROGRAM, box.folder) as connected:
        await connected.list_tools()
        yield connected
    assert box.processes() == []


def read(client, path):
    return client.call_tool("read_text_file", {"path": str(path)})


def opened_by_server(fifo):
    return asyncio.to_thread(fifo.open, "w")


async def test_edits_survive_in_order_while_reads_overlap(client, box):
    file, fifos = box.folder / "file", [box.folder / "a", box.folder / "b"]
    file.write_text("one\ntwo\n")
    for fifo in fifos:
        os.mkfifo(fifo)
    turn = asyncio.gather(
        edit(client, file, "one", "first"),
        client.call_tool("no_such_tool", {}),
        edit(client, "file", "two", "second"),  # from the server's folder, which is not revl's
        client.call_tool("edit_file", {"path": 7}),
        edit(client, file, "first\nsecond", "first\nsecond\nthird"),
        *(read(client, path) for path in (*fifos, file)),
    )
    for writer in [await opened_by_server(fifo) for fifo in fifos]:  # both reads are under way
        with writer:
            writer.write("met")
    results = await turn
    assert [n for n, result in enumerate(results) if result.is_error] == [1, 3]
    texts = [result.content[0].text for result in results[5:]]
    assert texts == ["met", "met", "first\nsecond\nthird\n"]

    # The example names every tool that the server has, but for the two that must run alone.
    declared = tomllib.loads((EXAMPLES / "mcp-files/tools.toml").read_text())["tools"]
    tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert tools.keys() ^ declared.keys() == {"create_directory", "move_file"}
    for name, declaration in declared.items():
        assert ("reads" in declaration) == tools[name].annotations.read_only_hint
        for text in next(iter(declaration.values())):
            assert text[1:].removesuffix(":path}") in tools[name].input_schema["properties"]


async def test_the_next_edit_waits_for_one_that_is_applied_though_cancelled(client, box):
    os.mkfifo(file := box.folder / "file")  # the edit replaces it with a regular file
    running = asyncio.create_task(edit(client, file, "one", "first"))
    with await opened_by_server(file) as writer:
        queued = asyncio.create_task(edit(client, file, "three", "never"))
        last = asyncio.create_task(edit(client, file, "two", "second"))
        await client.list_tools(cache_mode="refresh")
        for task in (running, queued):
            task.cancel()
        await asyncio.wait([running, queued])
        await client.list_tools(cache_mode="refresh")
        writer.write("one\ntwo\nthree\n")
    assert not (await last).is_error
    assert file.read_text() == "first\nsecond\nthree\n"


@pytest.mark.parametrize(("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
async def test_later_calls_wait_for_an_approval(box, mode, revision):
    async def approve(context, params):
        asked.set()
        await answered.wait()
        return ElicitResult(action="accept", content={"is_approved": True})

    asked, answered = asyncio.Event(), asyncio.Event()
    (file := box.folder / "file").write_text("start")
    server = [sys.executable, Path(__file__).with_name("approving_server.py")]
    async with connect(box, *PROXY, *server, mode=mode, elicitation_callback=approve) as client:
        assert client.protocol_version == revision
        await client.list_tools()
        turn = asyncio.gather(
            client.call_tool("append", {"path": str(file), "text": "risky"}),
            client.call_tool("append", {"path": str(file), "text": "plain"}),
            client.call_tool("read", {"path": str(file)}),
        )
        await asked.wait()
        await client.list_tools(cache_mode="refresh")
        answered.set()
        assert (await turn)[2].content[0].text == "start risky plain"
