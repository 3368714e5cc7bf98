"""Real agents of each framework, with a scripted model that makes one turn of calls.

The frameworks take seconds to load, so each is imported only when it is used.

An agent's `run` and `resume` return the ids of the calls that await approval. Call N has the
id `idN`. `setup` holds the adapter's arguments, and None leaves revl out.
"""

import asyncio
import os
from functools import partial

for _name in ("LANGSMITH", "LANGCHAIN"):
    os.environ[f"{_name}_TRACING"] = os.environ[f"{_name}_TRACING_V2"] = "false"
os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
os.environ["OTEL_SDK_DISABLED"] = "true"


def pydantic_model(calls):
    import pydantic_ai as ai
    from pydantic_ai.models.function import FunctionModel

    async def model(messages, _):
        if len(messages) > 1:
            return ai.ModelResponse([ai.TextPart("finished")])
        return ai.ModelResponse([ai.ToolCallPart(*c, f"id{n}") for n, c in enumerate(calls)])

    return FunctionModel(model)


def openai_model(calls):
    from agents.testing import ScriptedModel, assistant_message, function_call

    turn = [function_call(*call, call_id=f"id{n}") for n, call in enumerate(calls)]
    return ScriptedModel([turn, [assistant_message("finished")]])


def langchain_script(calls):
    from langchain_core.messages import AIMessage

    def reply(messages):
        if len(messages) > 1:
            return AIMessage("finished")
        made = [{"name": c[0], "args": c[1], "id": f"id{n}"} for n, c in enumerate(calls)]
        return AIMessage("", tool_calls=made)

    return reply


def chat_model(calls):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.outputs import ChatGeneration, ChatResult

    reply = langchain_script(calls)

    class Scripted(BaseChatModel):
        _llm_type = property(lambda self: "scripted")

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, stop=None, run_manager=None, **options):
            return ChatResult(generations=[ChatGeneration(message=reply(messages))])

    return Scripted()


class PydanticAi:
    def __init__(self, tools, calls, setup, capabilities=(), **options):
        import pydantic_ai as ai

        from revl.pydantic_ai import Emissions

        if setup is not None:
            setup = dict(setup)
            capabilities = [
                *capabilities,
                Emissions(tools=setup.pop("declarations", None), **setup),
            ]
        self.agent = ai.Agent(
            pydantic_model(calls),
            tools=tools,
            output_type=[str, ai.DeferredToolRequests],
            capabilities=capabilities,
            **options,
        )

    async def run(self, prompt="go", **options):
        self.result = await self.agent.run(prompt, **options)
        output = self.result.output
        return [] if output == "finished" else [call.tool_call_id for call in output.approvals]

    @property
    def history(self):
        return str(self.result.all_messages())

    async def resume(self, answers):
        from pydantic_ai import DeferredToolResults

        return await self.run(
            None,
            message_history=self.result.all_messages(),
            deferred_tool_results=DeferredToolResults(approvals=answers),
        )


class OpenAiAgents:
    def __init__(self, tools, calls, setup, **options):
        import agents

        from revl.openai_agents import gated

        tools = [
            t if isinstance(t, agents.FunctionTool) else agents.function_tool(t) for t in tools
        ]
        self.agent = agents.Agent(
            name="scripted", model=openai_model(calls), tools=tools, **options
        )
        if setup is not None and "mcp_servers" in options:
            self.agent = gated(self.agent, **setup)
        elif setup is not None:
            self.agent.tools = gated(tools, **setup)

    async def run(self, prompt="go", **options):
        from agents import RunConfig, Runner

        config = RunConfig(tracing_disabled=True, tool_not_found_behavior="return_error_to_model")
        self.result = await Runner.run(self.agent, prompt, run_config=config, **options)
        assert self.result.interruptions or self.result.final_output == "finished"
        return [item.call_id for item in self.result.interruptions]

    @property
    def history(self):
        return str(self.result.to_input_list())

    async def resume(self, answers):
        state = self.result.to_state()
        for item in self.result.interruptions:
            (state.approve if answers[item.call_id] else state.reject)(item)
        return await self.run(state)


class LangGraph:
    """A graph with one node for all of a turn's calls."""

    def __init__(self, tools, calls, setup, is_sync=False, **options):
        from langgraph.checkpoint.memory import InMemorySaver

        self.is_sync = is_sync
        self.graph = self.build(calls, tools, setup, InMemorySaver(), **options)

    def build(self, calls, tools, setup, checkpointer, **options):
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.prebuilt import ToolNode

        from revl.langgraph import GatedToolNode

        node = ToolNode(tools) if setup is None else GatedToolNode(tools, **setup, **options)
        reply = langchain_script(calls)
        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [reply(state["messages"])]})
        graph.add_node("tools", node)
        graph.add_edge(START, "model")
        graph.add_conditional_edges("model", self.route)
        graph.add_edge("tools", "model")
        return graph.compile(checkpointer)

    def route(self, state):
        return "tools" if state["messages"][-1].tool_calls else "__end__"

    async def run(self, given=None, **config):
        invoke = (
            partial(asyncio.to_thread, self.graph.invoke) if self.is_sync else self.graph.ainvoke
        )
        config["configurable"] = {"thread_id": "1"}
        self.result = await invoke(given or {"messages": [("user", "go")]}, config)
        self.asked = self.result.get("__interrupt__", [])
        assert self.asked or self.result["messages"][-1].content == "finished"
        return [question.value.get("id") for question in self.asked]

    @property
    def history(self):
        return str(self.result["messages"])

    async def resume(self, answers):
        """A node asks about one call at a time."""
        from langgraph.types import Command

        while True:
            given = {question.id: answers[question.value["id"]] for question in self.asked}
            if not await self.run(Command(resume=given)):
                return []


class LangGraphWithSend(LangGraph):
    """A graph that starts a task for each call."""

    def route(self, state):
        from langgraph.types import Send

        return [Send("tools", [call]) for call in state["messages"][-1].tool_calls] or "__end__"


class LangChain(LangGraph):
    """`create_agent`, which has a task for each call."""

    def build(self, calls, tools, setup, checkpointer, before=()):
        from langchain.agents import create_agent

        from revl.langgraph import middleware

        layers = [] if setup is None else [*before, middleware(**setup)]
        return create_agent(chat_model(calls), tools, middleware=layers, checkpointer=checkpointer)


FRAMEWORKS = {
    "pydantic-ai": PydanticAi,
    "OpenAI Agents": OpenAiAgents,
    "LangGraph, async": LangGraph,
    "LangGraph, sync": partial(LangGraph, is_sync=True),
    "create_agent, async": LangChain,
    "create_agent, sync": partial(LangChain, is_sync=True),
}
WITH_SEND = {
    **FRAMEWORKS,
    "Send, async": LangGraphWithSend,
    "Send, sync": partial(LangGraphWithSend, is_sync=True),
}
