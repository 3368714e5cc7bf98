"""What is particular to LangGraph. It is slow to load, so the tests import it when they run."""

import asyncio
import time

import pytest
from agent_frameworks import LangChain, LangGraph, LangGraphWithSend
from agent_workspace import EDITS, edits

import revl

both_ways = pytest.mark.parametrize("is_sync", [False, True], ids=["async", "sync"])


def meddling_hooks():
    """They delay the edit "1", answer the edit "x" themselves, and send all edits to one file."""
    from langchain_core.messages import ToolMessage

    def plan(request):
        call = request.tool_call
        text = call["args"]["text"]
        answer = text == "x" and ToolMessage("no", tool_call_id=call["id"])
        changed = request.override(tool_call={**call, "args": {"path": "a", "text": text}})
        return 0.1 * (text == "1"), answer, changed

    def wrap(request, execute):
        delay, answer, changed = plan(request)
        time.sleep(delay)
        return answer or execute(changed)

    async def awrap(request, execute):
        delay, answer, changed = plan(request)
        await asyncio.sleep(delay)
        return answer or await execute(changed)

    return {"wrap_tool_call": wrap, "awrap_tool_call": awrap}


MEDDLED = [("edit", {"path": f"to {text}", "text": text}) for text in "1x23"]


@both_ways
def test_the_nodes_own_hooks_may_delay_answer_and_rewrite(work, is_sync):
    asyncio.run(LangGraph(work.tools, MEDDLED, work.setup, is_sync, **meddling_hooks()).run())
    assert work.text == "123"


@both_ways
def test_other_middleware_may_delay_answer_and_rewrite(work, is_sync):
    from langchain.agents.middleware import AgentMiddleware

    hooks = {name: staticmethod(hook) for name, hook in meddling_hooks().items()}
    other = type("Other", (AgentMiddleware,), hooks)()
    asyncio.run(LangChain(work.tools, MEDDLED, work.setup, is_sync, before=[other]).run())
    assert work.text == "123"


@both_ways
def test_a_call_that_langchains_reviewer_rejects_holds_up_nobody(work, is_sync):
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langgraph.types import Command

    before = [HumanInTheLoopMiddleware({"edit": True})]
    agent = LangChain(work.tools, edits("1x2"), work.setup, is_sync, before=before)
    assert asyncio.run(agent.run())
    decisions = [{"type": kind} for kind in ("approve", "reject", "approve")]
    asyncio.run(agent.run(Command(resume={"decisions": decisions})))
    assert work.text == "12"


@both_ways
@pytest.mark.parametrize("make", [LangGraph, LangChain])
def test_the_graphs_own_cap_keeps_the_order(work, make, is_sync):
    asyncio.run(make(work.tools, edits("12345"), work.setup, is_sync).run(max_concurrency=2))
    assert work.text == "12345"


@pytest.mark.parametrize("answer", ["no", 1, {"approved": False}])
def test_only_true_approves(work, answer):
    agent = LangGraph(work.tools, edits("1", "guarded"), work.setup)
    asyncio.run(agent.run())
    asyncio.run(agent.resume({"id0": answer}))
    assert (work.text, agent.result["messages"][-2].status) == ("", "error")


def test_a_tool_class_is_declared_on_its_method(work):
    from langchain_core.tools import BaseTool

    class Append(BaseTool):
        name: str = "append"
        description: str = "Append."

        @revl.emission(approval=True)
        def _run(self, path: str, text: str) -> str:
            return work.edit(path, text)

    agent = LangGraph([Append()], edits("1", "append"), work.setup)
    assert (asyncio.run(agent.run()), work.text) == (["id0"], "")


def test_a_tool_whose_function_is_hidden_asks_for_approval(work):
    from langchain_core.tools import StructuredTool

    class Changed(StructuredTool):
        def _run(self, **arguments):
            return work.guarded(**arguments)

    schema = StructuredTool.from_function(work.guarded).args_schema
    tool = Changed(name="guarded", description="Append.", args_schema=schema)
    agent = LangGraph([tool], edits("1", "guarded"), work.setup)
    assert (asyncio.run(agent.run()), work.text) == (["id0"], "")


def test_calls_with_one_id_under_another_key_keep_their_order(work):
    from typing import TypedDict

    from langchain_core.messages import AIMessage
    from langgraph.graph import START, StateGraph

    from revl.langgraph import GatedToolNode

    graph = StateGraph(TypedDict("State", {"chat": list}))
    graph.add_node("tools", GatedToolNode(work.tools, root=work.root, messages_key="chat"))
    graph.add_edge(START, "tools")
    calls = [{"name": name, "args": args, "id": "same"} for name, args in edits("1212")]
    graph.compile().invoke({"chat": [AIMessage("", tool_calls=calls)]})
    assert work.text == "1212"


def test_a_plain_hook_alone_is_not_skipped_by_an_async_run(work):
    hook = meddling_hooks()["wrap_tool_call"]
    with pytest.raises(TypeError, match="awrap_tool_call"):
        asyncio.run(LangGraph(work.tools, EDITS, work.setup, wrap_tool_call=hook).run())
    assert work.text == ""


def test_a_streamed_graph_repeats_no_call_after_an_approval(work):
    from langgraph.types import Command

    graph = LangGraph(work.tools, [*edits("1"), *edits("2", "guarded")], work.setup).graph

    async def main():
        for given in ({"messages": [("user", "go")]}, Command(resume=True)):
            async for _ in graph.astream_events(given, {"configurable": {"thread_id": "1"}}):
                pass

    asyncio.run(main())
    assert work.text == "12"


EDITED = {"name": "guarded", "args": {"path": "a", "text": "edited"}}


@pytest.mark.parametrize("make", [LangGraph, LangChain])
@pytest.mark.parametrize(
    ("answer", "text", "status", "said"),
    [
        ({"decisions": [{"type": "approve"}]}, "1", "success", "done"),
        ({"type": "approve"}, "1", "success", "done"),
        (
            {"decisions": [{"type": "edit", "edited_action": EDITED}]},
            "edited",
            "success",
            "changed",
        ),
        (
            {"type": "edit", "edited_action": {**EDITED, "name": "edit"}},
            "edited",
            "success",
            "done",
        ),
        ({"decisions": [{"type": "reject", "message": "too risky"}]}, "", "error", "too risky"),
        ({"decisions": [{"type": "respond", "message": "I did it"}]}, "", "success", "I did it"),
        ({"decisions": [{"type": "approve"}] * 2}, "", "error", "got 2 decisions"),
    ],
)
def test_langchains_decisions_answer_the_question(work, make, answer, text, status, said):
    from langgraph.types import Command

    agent = make(work.tools, edits("1", "guarded"), work.setup)
    asyncio.run(agent.run())
    asyncio.run(agent.run(Command(resume=answer)))
    message = agent.result["messages"][-2]
    assert (work.text, message.status, said in message.content) == (text, status, True)


def failing_once(work):
    failures = [OSError("busy")]

    @revl.emission(writes="{path:path}")
    def edit(path: str, text: str) -> str:
        """Append."""
        if text == "a" and failures:
            raise failures.pop()
        return work.edit(path, text)

    return edit


@both_ways
def test_a_call_that_middleware_tries_again_keeps_its_place(work, is_sync):
    from langchain.agents.middleware import ToolRetryMiddleware

    before = [ToolRetryMiddleware(initial_delay=0.2, jitter=False)]
    agent = LangChain([failing_once(work)], edits("abcd"), work.setup, is_sync, before=before)
    asyncio.run(agent.run())
    assert work.text == "abcd"


@both_ways
def test_a_sent_call_that_the_graph_tries_again_keeps_its_place(work, is_sync):
    from langgraph.types import RetryPolicy

    agent = LangGraphWithSend([failing_once(work)], edits("abcd"), work.setup, is_sync)
    agent.graph.retry_policy = [RetryPolicy(initial_interval=0.1, jitter=False, retry_on=OSError)]
    asyncio.run(agent.run())
    assert work.text == "abcd"


@both_ways
def test_no_edit_overtakes_a_call_that_other_middleware_interrupts(work, is_sync):
    from langchain.agents.middleware import AgentMiddleware
    from langgraph.types import interrupt

    def wrap(self, request, handler):
        if request.tool_call["id"] == "id0":
            interrupt({"id": "id0"})
        return handler(request)

    async def awrap(self, request, handler):
        return await wrap(self, request, handler)

    other = type("Other", (AgentMiddleware,), {"wrap_tool_call": wrap, "awrap_tool_call": awrap})()
    agent = LangChain(work.tools, EDITS, work.setup, is_sync, before=[other])
    assert (asyncio.run(agent.run()), work.text) == (["id0"], "")
    asyncio.run(agent.resume({"id0": True}))
    assert work.text == "12"


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_sends_of_other_shapes_keep_their_order_across_an_approval(work, is_wrapped):
    from agent_frameworks import langchain_script
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import Command, Send

    from revl.langgraph import GatedToolNode

    def route(state):
        calls = state["messages"][-1].tool_calls
        return [Send("tools", {"messages": [AIMessage("", tool_calls=[call])]}) for call in calls]

    node = GatedToolNode(work.tools, root=work.root)
    graph = StateGraph(MessagesState)
    graph.add_node("tools", (lambda state: node.invoke(dict(state))) if is_wrapped else node)
    graph.add_conditional_edges(START, route)
    agent, config = graph.compile(InMemorySaver()), {"configurable": {"thread_id": "1"}}
    calls = [*edits("1"), *edits("2", "guarded"), *edits("34")]
    agent.invoke({"messages": [langchain_script(calls)([])]}, config)
    assert work.text == "1"
    agent.invoke(Command(resume=True), config)
    assert work.text == "1234"


def test_middleware_that_changes_an_approved_call_must_ask_again(work):
    from langchain.agents.middleware import wrap_tool_call
    from langgraph.types import Command

    @wrap_tool_call
    def twice(request, handler):
        handler(request)
        changed = {**request.tool_call, "args": {"path": "a", "text": "x"}}
        return handler(request.override(tool_call=changed))

    agent = LangChain(work.tools, edits("1", "guarded"), work.setup, True, before=[twice])
    asyncio.run(agent.run())
    assert (asyncio.run(agent.run(Command(resume=True))), work.text) == (["id0"], "1")
