"""Random turns through every adapter. `AGENT_TURNS=300` runs more of them.

No call that needs approval runs without it, and the files end as they would if the calls that
reported success had run in the model's order.
"""

import asyncio
import os
import random
import re
import time
from collections import Counter
from contextlib import suppress

import pytest
from agent_frameworks import WITH_SEND
from agent_mcp import openai_server, pydantic_toolset, serving
from agent_workspace import named

import revl

TURNS = int(os.environ.get("AGENT_TURNS", "20"))
WRITES = {"writes": ["{path:path}"]}
TABLE = {"mcp_edit": WRITES, "mcp_reset": {**WRITES, "approval": True}}
FOR_ALL = ["edit", "edit", "mcp_edit", "mcp_edit", "flaky", "broken", "reset", "mcp_reset"]
ONLY_ASYNC = ["async_edit", "stall"]


class Files:
    """Tools that write their call's number. Each pauses between its read and its write."""

    def __init__(self, root, error):
        self.root, self.error = root, error
        self.clear()

    def clear(self):
        self.written, self.tried, self.is_hanging = [], set(), asyncio.Event()
        for name in "ab":
            (self.root / name).write_text("")

    def write(self, path, before, number):
        (self.root / path).write_text(f"{before}{number} ")
        self.written.append(number)
        return f"wrote:{number};"

    def edit(self, path: str, number: int) -> str:
        """Append."""
        before = (self.root / path).read_text()
        time.sleep(0.001 * (-number % 4))
        return self.write(path, before, number)

    async def async_edit(self, path: str, number: int) -> str:
        """Append."""
        before = (self.root / path).read_text()
        await asyncio.sleep(0.001 * (-number % 4))
        return self.write(path, before, number)

    def reset(self, path: str, number: int) -> str:
        """Overwrite."""
        return self.write(path, "", number)

    def flaky(self, path: str, number: int) -> str:
        """Fail once, then append."""
        if number not in self.tried:
            self.tried.add(number)
            raise self.error("busy")
        return self.edit(path, number)

    def broken(self, path: str, number: int) -> str:
        """Fail."""
        raise self.error("broken")

    async def stall(self, path: str, number: int) -> str:
        """Outlast the time limit."""
        await asyncio.sleep(5)
        return self.write(path, "too late ", -1)

    async def hang(self, path: str, number: int) -> str:
        """Wait for the run to be cancelled."""
        self.is_hanging.set()
        await asyncio.Event().wait()

    def local_tools(self):
        options = {"reset": {"approval": True}, "stall": {"timeout": 0.01}}
        return [
            revl.emission(**WRITES, **options.get(name, {}))(getattr(self, name))
            for name in ("edit", "async_edit", "reset", "flaky", "broken", "stall", "hang")
        ]

    def served_tools(self):
        async def mcp_edit(path: str, number: int) -> str:
            return await self.async_edit(path, number)

        async def mcp_reset(path: str, number: int) -> str:
            return self.reset(path, number)

        return [mcp_edit, mcp_reset]


def forwarded(name, client, is_sync):
    """LangChain takes an MCP tool as a function that calls the client."""
    loop = asyncio.get_running_loop()

    async def call(path: str, number: int) -> str:
        """Call the server."""
        return (await client.call_tool(name, {"path": path, "number": number})).content[0].text

    def call_from_thread(path: str, number: int) -> str:
        """Call the server."""
        return asyncio.run_coroutine_threadsafe(call(path, number), loop).result()

    return named(name, call_from_thread if is_sync else call)


def options_for(name, client):
    """More tools, and the options that add MCP tools and one retry. The OpenAI SDK has no retry."""
    if name == "OpenAI Agents":
        return [], {"mcp_servers": [openai_server(client)]}
    if name == "pydantic-ai":
        import pydantic_ai as ai

        class Retry(ai.capabilities.AbstractCapability):
            async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
                with suppress(ai.exceptions.ToolRetryError):
                    return await handler(args)
                await asyncio.sleep(0.01)
                return await handler(args)

        return [], {"toolsets": [pydantic_toolset(client)], "capabilities": [Retry()], "retries": 9}
    from langchain.agents.middleware import ToolRetryMiddleware

    tools = [forwarded(tool, client, name.endswith(", sync")) for tool in TABLE]
    retry = ToolRetryMiddleware(max_retries=1, initial_delay=0.01)
    if name.startswith("create_agent"):
        return tools, {"before": [retry]}
    return tools, {"wrap_tool_call": retry.wrap_tool_call, "awrap_tool_call": retry.awrap_tool_call}


async def finish(agent, answers):
    if asked := await agent.run():
        is_graph = hasattr(agent, "graph")  # which may ask more as it goes on
        assert not await agent.resume(answers if is_graph else {id: answers[id] for id in asked})


async def check_turn(name, seed, files, client, seen):
    chance = random.Random(seed)
    is_async = not name.endswith(", sync")
    more_tools, options = options_for(name, client)
    setup = {"declarations": revl.Gate(TABLE, root=files.root, limit=chance.choice([1, 4, None]))}
    files.clear()
    made, approved, succeeded, cut_off = [], set(), set(), set()
    for is_cancelled in [True, False] if is_async and seed % 3 == 0 else [False]:
        tools = chance.choices(FOR_ALL + ONLY_ASYNC * is_async, k=chance.randint(2, 7))
        if is_cancelled:
            tools.insert(chance.randint(0, len(tools)), "hang")
        calls = [
            (tool, {"path": chance.choice(["a", "./a", "b"]), "number": len(made) + n})
            for n, tool in enumerate(tools)
        ]
        answers = {f"id{n}": chance.random() < 0.6 for n in range(len(calls))}
        approved |= {len(made) + n for n in range(len(calls)) if answers[f"id{n}"]}
        made += calls
        agent = WITH_SEND[name](files.local_tools() + more_tools, calls, setup, **options)
        run = asyncio.create_task(finish(agent, answers))
        hanging = asyncio.create_task(files.is_hanging.wait())
        await asyncio.wait([run, hanging], return_when=asyncio.FIRST_COMPLETED)
        hanging.cancel()
        if run.done():
            run.result()
            succeeded |= set(map(int, re.findall(r"wrote:(\d+);", agent.history)))
        else:
            run.cancel()
            await asyncio.wait([run])
            files.is_hanging.clear()
            seen["cancelled"] += 1
            # The model hears nothing of a cancelled turn, so its calls count if they returned.
            cut_off = set(range(len(made)))
    succeeded |= cut_off & set(files.written)

    expected = {"a": "", "b": ""}
    for number, (tool, arguments) in enumerate(made):
        if tool.endswith("reset") and number not in approved:
            assert number not in files.written, f"seed {seed}: unapproved call {number} of {made}"
        if number in succeeded:
            path = arguments["path"][-1]
            expected[path] = ("" if tool.endswith("reset") else expected[path]) + f"{number} "
            seen[tool] += 1
    found = {path: (files.root / path).read_text() for path in "ab"}
    assert found == expected, f"seed {seed}: {made}"


@pytest.mark.timeout(60 + TURNS)
@pytest.mark.parametrize("name", WITH_SEND)
def test_random_turns_keep_approvals_and_the_models_order(name, tmp_path):
    from pydantic_ai import ModelRetry

    seen = Counter()

    async def main():
        files = Files(tmp_path, ModelRetry if name == "pydantic-ai" else OSError)
        async with serving(files.served_tools()) as client:
            for seed in range(TURNS):
                await check_turn(name, seed, files, client, seen)

    asyncio.run(main())
    print(name, dict(seen))
    # Refusing every call would satisfy the rule too.
    assert seen["edit"] and seen["mcp_edit"] and seen["reset"] + seen["mcp_reset"]
    assert seen["cancelled"] or name.endswith(", sync")
    assert seen["flaky"] or name == "OpenAI Agents"
