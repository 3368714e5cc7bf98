"""What is particular to the OpenAI Agents SDK. It is slow to load, so a fixture imports it."""

import asyncio
import importlib

import pytest
from agent_frameworks import OpenAiAgents
from agent_mcp import openai_server, serving
from agent_workspace import EDITS, READS, edits, named

import revl


@pytest.fixture
def sdk():
    return importlib.import_module("agents")


@pytest.mark.parametrize("text", ["{not json", "[1]", ""])
def test_arguments_that_are_no_object_hold_up_nobody(work, text):
    calls = [EDITS[0], ("edit", text), READS[0], EDITS[1], READS[1]]
    asyncio.run(OpenAiAgents(work.tools, calls, work.setup).run())
    assert (work.text, len(work.met)) == ("12", 2)


def test_a_hook_that_awaits_does_not_reorder_calls(work, sdk):
    class Slow(sdk.RunHooks):
        async def on_tool_start(self, context, agent, tool):
            await asyncio.sleep(0.1 if context.tool_call_id == "id0" else 0)

    asyncio.run(OpenAiAgents(work.tools, EDITS, work.setup).run(hooks=Slow()))
    assert work.text == "12"


def test_a_guardrail_that_awaits_or_rejects_does_not_reorder_calls(work, sdk):
    @sdk.tool_input_guardrail
    async def check(data):
        await asyncio.sleep(0.1 if data.context.tool_call_id == "id0" else 0)
        output = sdk.ToolGuardrailFunctionOutput
        return output.reject_content("no") if data.context.tool_call_id == "id1" else output.allow()

    tool = sdk.function_tool(work.edit, tool_input_guardrails=[check])
    asyncio.run(OpenAiAgents([tool], edits("1x2"), work.setup).run())
    assert (work.text, tool.tool_input_guardrails) == ("12", [check])


def test_an_approval_policy_that_awaits_does_not_reorder_calls(work, sdk):
    async def policy(context, arguments, call_id):
        await asyncio.sleep(0.1 if call_id == "id0" else 0)
        return arguments["text"] == "4"

    tool = sdk.function_tool(work.edit, name_override="own", needs_approval=policy)
    calls = [*edits("1", "own"), *edits("2"), *edits("34", "own"), *edits("x")]
    agent = OpenAiAgents([work.edit, tool], calls, work.setup)
    assert (asyncio.run(agent.run()), work.text) == (["id3"], "123")
    asyncio.run(agent.resume({"id3": True}))
    assert work.text == "1234"


def test_a_policy_still_cannot_pass_arguments_that_it_did_not_see(work, sdk):
    def remove(path: str = "a") -> None:
        (work.root / path).unlink()

    tool = sdk.function_tool(remove, needs_approval=lambda _, given, id: "path" in given)
    assert asyncio.run(OpenAiAgents([tool], [("remove", {})], work.setup).run()) == ["id0"]


def test_the_wait_at_the_gate_does_not_count_against_a_time_limit(work, sdk):
    async def slow() -> None:
        await asyncio.sleep(0.3)

    async def quick() -> None:
        work.edit("a", "2")

    tools = [slow, sdk.function_tool(quick, timeout=0.1)]
    asyncio.run(OpenAiAgents(tools, [("slow", {}), ("quick", {})], work.setup).run())
    assert work.text == "2"


def test_an_agent_as_a_tool_shares_the_gate(work):
    setup = {"declarations": revl.Gate(root=work.root, limit=1)}
    inner = OpenAiAgents(work.tools, EDITS, setup).agent.as_tool("delegate", "Edit.")
    calls = [*edits("0"), ("delegate", {"input": "go"}), *edits("3")]
    asyncio.run(OpenAiAgents([work.edit, inner], calls, setup).run())
    assert work.text == "0123"


def test_a_streamed_run_keeps_the_order(work, sdk):
    async def main():
        agent = OpenAiAgents(work.tools, [READS[0], *EDITS, READS[1]], work.setup).agent
        async for _ in sdk.Runner.run_streamed(agent, "go").stream_events():
            pass

    asyncio.run(main())
    assert (work.text, len(work.met)) == ("12", 2)


def test_if_the_sdk_hides_functions_every_tool_asks_for_approval(work, sdk, monkeypatch):
    monkeypatch.setattr(sdk.FunctionTool, "__wrapped__", property(), raising=False)
    agent = OpenAiAgents(work.tools, [*edits("1", "guarded"), *edits("2")], work.setup)
    assert (asyncio.run(agent.run()), work.text) == (["id0", "id1"], "")
    asyncio.run(agent.resume({"id0": True, "id1": True}))
    assert work.text == "12"


def test_a_bare_function_is_refused(work):
    from revl.openai_agents import gated

    with pytest.raises(TypeError, match=r"edit is a function.*function_tool"):
        gated([work.edit])


def test_no_edit_overtakes_a_sub_agent_that_waits_for_approval(work):
    inner = OpenAiAgents(work.tools, [("guarded", {"path": "a", "text": "1"})], work.setup)
    calls = [("delegate", {"input": "go"}), *edits("x")]
    agent = OpenAiAgents([work.edit, inner.agent.as_tool("delegate", "Edit.")], calls, work.setup)
    assert (len(asyncio.run(agent.run())), work.text) == (1, "")


def test_an_approved_call_does_not_overtake_one_that_is_still_unanswered(work):
    agent = OpenAiAgents(work.tools, edits("1x", "guarded"), work.setup)
    asyncio.run(agent.run())
    state = agent.result.to_state()
    state.approve(agent.result.interruptions[1])
    assert (asyncio.run(agent.run(state)), work.text) == (["id0"], "")


def test_a_handoff_in_the_turn_holds_up_nobody(work, sdk):
    from agents.testing import ScriptedModel, assistant_message

    other = sdk.Agent(name="other", model=ScriptedModel([[assistant_message("finished")]]))
    calls = [("transfer_to_other", {}), *EDITS]
    asyncio.run(OpenAiAgents(work.tools, calls, work.setup, handoffs=[other]).run())
    assert work.text == "12"


def test_local_and_mcp_tools_share_one_order(work, sdk):
    from revl.openai_agents import gated

    async def main():
        async with serving([named("remote", work.undeclared[0])]) as client:
            servers = [openai_server(client)]
            calls = [*edits("1", "remote"), *edits("2"), *edits("1"), *edits("3", "remote")]
            setup = {"declarations": {"remote": {"writes": "{path:path}"}}, **work.setup}
            agent = OpenAiAgents([work.edit], calls, setup, mcp_servers=servers)
            agent.agent = agent.agent.clone(name="clone")
            await agent.run()
            assert work.text == "1213"
            half_gated = OpenAiAgents([], edits("x"), None, mcp_servers=servers)
            half_gated.agent.tools = gated([sdk.function_tool(work.edit)])
            with pytest.raises(sdk.UserError, match="gate the whole agent"):
                await half_gated.run()

    asyncio.run(main())
