"""Runs each example in docs/agents.md, with a model that makes two edits of one file."""

import asyncio
import json

import pytest
from agent_frameworks import chat_model, langchain_script, openai_model, pydantic_model
from file_server import MISSING, PROGRAM, connect, edit
from page_runner import blocks_in
from sandbox import REVL, ROOT, require

BLOCKS = blocks_in(ROOT / "docs/agents.md")
EXAMPLES = [text for language, _, text in BLOCKS if language == "python"]
CALLS = [
    ("edit_file", {"path": "menu.txt", "old": "tea", "new": "coffee"}),
    ("edit_file", {"path": "./menu.txt", "old": "coffee", "new": "cocoa"}),
]


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_example_keeps_both_edits(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "menu.txt").write_text("tea")
    names = {"model": pydantic_model(CALLS)}
    exec(EXAMPLES[0], names)

    def agent(model):
        names["model"] = model
        exec(example, names)
        return names["agent"]

    if "DeferredToolResults" in example:
        asked = []
        names["input"] = lambda question: asked.append(question) or "y"
        # `run_sync` leaves its event loop open, so it gets one that is closed afterwards.
        with asyncio.Runner():
            agent(pydantic_model(CALLS))
        assert len(asked) == 2
    elif "create_agent" in example:
        agent(chat_model(CALLS)).invoke({"messages": [("user", "go")]})
    elif "StateGraph" in example:
        agent(None).invoke({"messages": [langchain_script(CALLS)([])]})
    elif "function_tool" in example:
        from agents import Runner

        asyncio.run(Runner.run(agent(openai_model(CALLS)), "go"))
    else:
        asyncio.run(agent(pydantic_model(CALLS)).run("go"))
    assert (tmp_path / "menu.txt").read_text() == "cocoa"


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_the_mcp_configuration_and_its_declarations_keep_both_edits(box):
    require(PROGRAM.exists(), MISSING)
    [configuration, tools] = [text for language, _, text in BLOCKS if language != "python"]
    server = json.loads(configuration)["mcpServers"]["files"]
    assert [server["command"], *server["args"][:3]] == ["revl", "mcp", "--", "npx"]
    menu = box.write("tea", "menu.txt").write(tools, "tools.toml").folder / "menu.txt"
    options = ["mcp", "--tools", box.folder / "tools.toml", "--"]
    async with connect(box, *REVL, *options, PROGRAM, box.folder) as client:
        await client.list_tools()
        await asyncio.gather(*(edit(client, menu, call["old"], call["new"]) for _, call in CALLS))
    assert menu.read_text() == "cocoa"
