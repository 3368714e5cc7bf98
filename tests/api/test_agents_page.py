"""Runs each example in docs/agents.md, with a model that makes two edits of one file."""

import asyncio
import re

import pytest
from agent_frameworks import chat_model, langchain_script, openai_model, pydantic_model
from sandbox import ROOT

EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/agents.md").read_text(), re.DOTALL)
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
