"""What is particular to pydantic-ai. It is slow to load, so the tests import it when they run."""

import asyncio
import importlib
import time

import pytest
from agent_frameworks import PydanticAi
from agent_workspace import EDITS, READS, edits

import revl


@pytest.fixture
def ai():
    return importlib.import_module("pydantic_ai")


def run(work, calls, tools=(), **options):
    return asyncio.run(PydanticAi([*work.tools, *tools], calls, work.setup, **options).run())


def test_arguments_that_are_no_json_hold_up_nobody(work):
    run(work, [READS[0], EDITS[0], ("edit", "{not json"), EDITS[1], READS[1]])
    assert work.text == "12"


def test_the_agents_own_approval_holds_up_only_later_calls_that_conflict(work, ai):
    own = ai.Tool(work.edit, name="own", requires_approval=True)
    calls = [READS[0], *edits("0"), *edits("1x2", "own"), *edits("y"), READS[1]]
    agent = PydanticAi([*work.tools, own], calls, work.setup)
    assert (len(asyncio.run(agent.run())), work.text) == (3, "0")
    asyncio.run(agent.resume({"id4": True, "id3": False, "id2": True}))
    assert work.text == "012"


def test_another_capability_that_awaits_does_not_reorder_calls(work, ai):
    class Slow(ai.capabilities.AbstractCapability):
        async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
            await asyncio.sleep(0.1 if args["text"] == "1" else 0)
            return "skipped" if args["text"] == "x" else await handler(args)

    run(work, edits("1x2"), capabilities=[Slow()])
    assert work.text == "12"


@pytest.mark.parametrize("hook", ["wrap_tool_execute", "before_tool_execute"])
@pytest.mark.parametrize("is_first", [True, False])
def test_a_path_that_another_capability_rewrites_counts_as_rewritten(work, ai, hook, is_first):
    from revl.pydantic_ai import Emissions

    async def rewrite(self, ctx, *, call, tool_def, args, handler=None):
        args = {**args, "path": "a"}
        return await handler(args) if handler else args

    both = [type("Alias", (ai.capabilities.AbstractCapability,), {hook: rewrite})()]
    both.insert(is_first, Emissions(work.root))
    calls = [("edit", {"path": path, "text": text}) for path, text in ("x1", "y2")]
    asyncio.run(PydanticAi(work.tools, calls, None, both).run())
    assert work.text == "12"


def test_two_runs_that_share_the_capability_lose_no_edit(work):
    agent = PydanticAi(work.tools, edits("1"), work.setup)

    async def main():
        await asyncio.gather(agent.run(), agent.run())

    asyncio.run(main())
    assert work.text == "11"


def test_the_agents_own_cap_on_tools_keeps_the_order(work):
    run(work, edits("12345"), max_tool_concurrency=2)
    assert work.text == "12345"


def test_declarations_are_found_through_a_wrapped_toolset(work, ai):
    toolset = ai.FunctionToolset([work.read]).prefixed("fs")
    run(work, [(f"fs_{name}", args) for name, args in READS], toolsets=[toolset])
    assert len(work.met) == 2


def test_a_tool_that_calls_tools_does_not_wait_for_itself(work, ai):
    async def batch(ctx: ai.RunContext) -> None:
        await asyncio.gather(*(ctx.tool_manager.handle_call(ai.ToolCallPart(*c)) for c in EDITS))

    run(work, [("batch", {}), *edits("3")], [batch])
    assert work.text == "123"


def test_a_plain_tools_exception_keeps_its_cause(work):
    def broken() -> None:
        raise KeyError("outer") from OSError("inner")

    with pytest.raises(KeyError) as raised:
        run(work, [("broken", {})], [broken])
    assert isinstance(raised.value.__cause__, OSError)


def test_a_tool_whose_function_is_hidden_asks_for_approval(work, ai):
    class Changed(ai.FunctionToolset):
        async def get_tools(self, ctx):
            tools = await super().get_tools(ctx)
            for tool in tools.values():
                tool.call_func = lambda *args, call=tool.call_func: call(*args)
            return tools

    agent = PydanticAi([], edits("1", "guarded"), work.setup, toolsets=[Changed([work.guarded])])
    assert (asyncio.run(agent.run()), work.text) == (["id0"], "")


def test_declarations_in_the_place_of_root_are_refused():
    from revl.pydantic_ai import Emissions

    with pytest.raises(TypeError, match="tools="):
        Emissions({"edit": {"writes": ["a"]}})


@pytest.mark.parametrize("where", ["tool", "toolset", "agent", "decorator"])
def test_a_plain_tool_that_timed_out_keeps_its_place_until_its_thread_ends(work, ai, where):
    @revl.emission(writes="{path:path}", timeout=0.1 if where == "decorator" else None)
    def slow(path: str) -> None:
        before = work.text
        time.sleep(0.3)
        (work.root / path).write_text(before + "0")

    options = {
        "tool": {"tools": [ai.Tool(slow, timeout=0.1)]},
        "toolset": {"toolsets": [ai.FunctionToolset([slow], timeout=0.1)]},
        "agent": {"tools": [slow], "tool_timeout": 0.1},
        "decorator": {"tools": [slow]},
    }[where]
    tools = [ai.Tool(work.edit, timeout=20), *options.pop("tools", [])]
    calls = [("slow", {"path": "a"}), *edits("2")]
    agent = PydanticAi(tools, calls, work.setup, **options)
    asyncio.run(agent.run())
    assert (work.text, "Timed out" in agent.history) == ("02", True)


@pytest.mark.parametrize("where", ["function", "validator"])
def test_no_edit_overtakes_a_tool_that_asks_for_approval_itself(work, ai, where):
    def ask(ctx: ai.RunContext, path: str, text: str) -> None:
        if not ctx.tool_call_approved:
            raise ai.ApprovalRequired

    def own(ctx: ai.RunContext, path: str, text: str) -> None:
        ask(ctx, path, text)
        work.guarded(path, text)

    tool = ai.Tool(own, args_validator=ask if where == "validator" else None)
    agent = PydanticAi([work.edit, tool], [*edits("1", "own"), *edits("x")], work.setup)
    assert asyncio.run(agent.run()) == ["id0"]
    asyncio.run(agent.resume({"id0": True}))
    assert work.text == "1"
