"""`revl mcp` in front of the reference file server: lost edits, and the cost of a call."""

import asyncio
import json
import subprocess
import time

from measuring import interleaved, show
from sandbox import scratch

CALLS = 1000


def bench_mcp(rounds):
    from file_server import MISSING, PROGRAM, PROXY, PROXY_WITH_TOOLS

    if not PROGRAM.exists():
        print(f"\nSkipped: {MISSING}")
        return
    ways = {"direct": [], "revl_mcp": PROXY, "revl_mcp_--tools": PROXY_WITH_TOOLS}
    with scratch() as box:
        commands = {name: [*way, PROGRAM, box.folder] for name, way in ways.items()}
        wrong = {name: asyncio.run(runs_wrong(box, words)) for name, words in commands.items()}
        show("Runs wrong in 100, of two edits of one file", **wrong)

        # This server answers at once, so that its own time does not drown the proxy's.
        echo = ["sed", "-u", 's/"method".*/"result": {}}/']
        figures = interleaved(
            rounds,
            lambda: {
                (name, kind): value
                for name, way in ways.items()
                for kind, value in timings(box, [*way, *echo]).items()
            },
        )
        for kind in ("Start, to the first reply", "A call and its reply"):
            show(f"{kind} (ms)", **{name: 1000 * figures[name, kind] for name in ways})


async def runs_wrong(box, words):
    from file_server import connect, edit

    file, wrong = box.folder / "file", 0
    async with connect(box, *words) as client:
        await client.list_tools()
        for _ in range(100):
            file.write_text("one\ntwo\n")
            await asyncio.gather(edit(client, file, "one", "1"), edit(client, file, "two", "2"))
            wrong += file.read_text() != "1\n2\n"
    return wrong


def timings(box, words):
    def round_trip(id):
        request = {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}
        server.stdin.write(json.dumps(request) + "\n")
        server.stdin.flush()
        assert json.loads(server.stdout.readline())["result"] == {}

    params = {"name": "edit_file", "arguments": {"path": str(box.folder / "file")}}
    began = time.perf_counter()
    server = box.start(program=words, stdin=subprocess.PIPE)
    round_trip(-1)
    started = time.perf_counter()
    for id in range(CALLS):
        round_trip(id)
    each = (time.perf_counter() - started) / CALLS
    box.finish(server)
    return {"Start, to the first reply": started - began, "A call and its reply": each}
