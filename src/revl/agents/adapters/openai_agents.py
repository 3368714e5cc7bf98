"""Keeps conflicting tool calls of an OpenAI Agents SDK agent in the model's order.

agent = gated(Agent(name="coder", tools=[read, edit]))

The gate is entered in an input guardrail. The SDK runs that in the call's own task, before hooks
that could reorder calls and before the tool's time limit starts.
"""

import asyncio
import copy
import inspect
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import Any, TypeGuard, overload
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

from revl.agents.adapters.model_turn import NOT_RUN
from revl.agents.adapters.shared import (
    DEFAULT_LIMIT,
    UNREADABLE,
    AgentGate,
    Declarations,
    needs_extra,
    parsed,
)
from revl.agents.declaration import Declaration, declared_on, is_async
from revl.agents.file_paths import Folder
from revl.agents.gate.gate import Gate, ToolUse
from revl.agents.gate.tool_tables import DeclarationError
from revl.agents.invoking import invoke
from revl.agents.shielding import Starting, keeping_its_place
from revl.agents.side_work import within

with needs_extra("openai-agents"):
    from agents import (
        Agent,
        FunctionTool,
        RunContextWrapper,
        Tool,
        ToolGuardrailFunctionOutput,
        ToolInputGuardrail,
        ToolInputGuardrailData,
        ToolOutputGuardrail,
        ToolOutputGuardrailData,
        UserError,
        function_tool,
    )
    from agents.tool_context import ToolContext


_Policy = Callable[[RunContextWrapper[Any], dict[str, Any], str], Awaitable[bool]]

# An approval policy may await before its call reaches the gate. Each run has a lock, which is
# first come, first served, so that later calls do not overtake meanwhile.
_lines: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
_past_the_line: WeakSet[asyncio.Task[Any]] = WeakSet()

# By the SDK's record of a call: the task of a sub-agent, and the model's request after which a call
# was first seen to wait.
_sub_agents: WeakKeyDictionary[Any, asyncio.Task[Any]] = WeakKeyDictionary()
_waiting_since: WeakKeyDictionary[Any, int] = WeakKeyDictionary()


@overload
def gated(
    tools: Agent[Any],
    declarations: Declarations = ...,
    *,
    root: Folder = ...,
    limit: int | None = ...,
) -> Agent[Any]: ...


@overload
def gated(
    tools: Iterable[Tool],
    declarations: Declarations = ...,
    *,
    root: Folder = ...,
    limit: int | None = ...,
) -> list[Tool]: ...


def gated(
    tools: Agent[Any] | Iterable[Tool],
    declarations: Declarations = None,
    *,
    root: Folder = None,
    limit: int | None = DEFAULT_LIMIT,
) -> Agent[Any] | list[Tool]:
    """A copy of an agent, whose function tools and MCP tools pass through one gate.

    Given a list of tools, it returns copies of the function tools, and the others unchanged.
    `declarations` is a `revl.Gate` to share, or the declarations that one takes.
    """
    agent_gate = AgentGate(declarations, root, limit)
    if not isinstance(tools, Agent):
        return _all_gated(list(tools), agent_gate)

    # The class holds the gate, so that a clone of the agent has it too.
    class GatedAgent(type(tools)):  # type: ignore[misc]
        _gates_mcp_tools = True

        async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
            offered = await super().get_all_tools(run_context)
            return _all_gated(offered, agent_gate, maybe_disabled=self.tools)

    agent = copy.copy(tools)
    agent.__class__ = GatedAgent
    return agent


def _all_gated(
    tools: list[Tool], agent: AgentGate, maybe_disabled: Iterable[Tool] = ()
) -> list[Tool]:
    for plain in filter(inspect.isroutine, tools):
        raise TypeError(f"{plain.__name__} is a function, not a tool; wrap it in function_tool")
    known = [*maybe_disabled, *tools]
    declared = {one.qualified_name: _declaration_of(one) for one in known if _is_function(one)}
    for tool in tools:
        if not _is_function(tool) and tool.name not in declared:
            _check_ungated(tool, agent.gate)
            if getattr(tool, "needs_approval", False):
                declared[tool.name] = Declaration(approval=True)
    agent.check_names(declared, declared.__getitem__)
    return [_gated(tool, agent.gate) if _is_function(tool) else tool for tool in tools]


def _is_function(tool: Tool) -> TypeGuard[FunctionTool]:
    return isinstance(tool, FunctionTool)


def _check_ungated(tool: Tool, gate: Gate) -> None:
    entry = gate.declaration_for(tool.name)
    is_named = entry is not gate.declaration_for("*")
    can_ask = hasattr(tool, "needs_approval")  # as a shell can, and a web search cannot
    if (is_named or can_ask) and entry.approval and not getattr(tool, "needs_approval", False):
        raise DeclarationError(
            f"tools.{tool.name}.approval: a {type(tool).__name__} does not pass through the gate, "
            "so revl cannot ask for approval; use the SDK's own option for that"
        )


def _gated(tool: FunctionTool, gate: Gate) -> FunctionTool:
    name, declaration = tool.qualified_name, _declaration_of(tool)
    needs_approval = gate.declaration_for(name, declaration).approval

    async def wait_for_turn(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        if not isinstance(data.agent, Agent):  # a realtime session may have no task for each call
            raise UserError("revl's gated tools work only in an Agent")
        if data.agent.mcp_servers and not hasattr(data.agent, "_gates_mcp_tools"):
            raise UserError(
                f"the MCP tools of agent '{data.agent.name}' would race with its gated tools; "
                "gate the whole agent instead: gated(Agent(...), declarations)"
            )
        task, context = _current_task(), data.context
        async with _line_of(context):
            pass
        is_approved = needs_approval or context.get_approval_status(
            tool.name, context.tool_call_id, tool_namespace=context.tool_namespace
        )
        use = ToolUse(name, parsed(context.tool_arguments), declaration)
        turn = gate._enter(use, bool(is_approved))
        # However the call ends, its task does.
        task.add_done_callback(lambda _: turn.leave())
        await turn.__aenter__()
        if _follows_a_paused_call(context):
            return ToolGuardrailFunctionOutput.reject_content(NOT_RUN)
        if tool._is_agent_tool:
            _sub_agents[context._tool_invocations[context.tool_call_id]] = task
        return ToolGuardrailFunctionOutput.allow()

    own = copy.copy(tool)
    guardrail: ToolInputGuardrail[Any] = ToolInputGuardrail(wait_for_turn, name="revl")
    own.tool_input_guardrails = [guardrail, *(tool.tool_input_guardrails or ())]
    if tool._is_agent_tool:
        ending: ToolOutputGuardrail[Any] = ToolOutputGuardrail(_note_answer, name="revl")
        own.tool_output_guardrails = [ending, *(tool.tool_output_guardrails or ())]
    if needs_approval:
        own.needs_approval = True
    elif callable(tool.needs_approval):
        own.needs_approval = _in_line(tool.needs_approval)
    if function := getattr(tool, "__wrapped__", None):
        own.on_invoke_tool = _Invoker(own.on_invoke_tool, is_threaded=not is_async(function))
        if declaration.timeout and is_async(function):
            own.timeout_seconds = min(declaration.timeout, tool.timeout_seconds or math.inf)
    return own


def _note_answer(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
    """A sub-agent whose task ends without an answer is waiting for an approval."""
    _sub_agents.pop(data.context._tool_invocations[data.context.tool_call_id], None)
    return ToolGuardrailFunctionOutput.allow()


def _follows_a_paused_call(context: ToolContext[Any]) -> bool:
    """The SDK calls nothing of ours for a call that it pauses, but it records all calls in order.

    It does not record their arguments, so a paused call is taken to conflict with every other.
    """
    rejected = {id for answers in context._approvals.values() for id in answers.rejected}
    for id, record in context._tool_invocations.items():
        if id == context.tool_call_id:
            break
        if record.invocation_type != "function_call" or record.completed or id in rejected:
            continue
        if not record.executed or (record in _sub_agents and _sub_agents[record].done()):
            # A context may be used again, with a call in it that nobody ever answered.
            requests = context.usage.requests
            if _waiting_since.setdefault(record, requests) == requests:
                return True
    return False


class _Invoker:
    """Keeps a cancelled call's task alive until its threads end.

    It passes for the invoker that it wraps. The SDK checks that an approval policy saw the real
    arguments only where it finds its own.
    """

    def __init__(self, invoke: Callable[[Any, str], Awaitable[Any]], is_threaded: bool) -> None:
        self._invoke, self._is_threaded = invoke, is_threaded

    async def __call__(self, context: Any, arguments: str) -> Any:
        if not self._is_threaded:
            return await within(None, "", self._invoke(context, arguments))

        async def run(starting: Starting) -> Any:
            await starting()
            return await self._invoke(context, arguments)

        return await keeping_its_place(run, is_threaded=True)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_invoke"), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._invoke)


def _in_line(policy: _Policy) -> _Policy:
    async def decide(context: RunContextWrapper[Any], arguments: dict[str, Any], id: str) -> Any:
        async with _line_of(context):
            return await invoke(partial(policy, context, arguments, id), in_thread=False)

    return decide


@asynccontextmanager
async def _line_of(context: RunContextWrapper[Any]) -> AsyncIterator[None]:
    """A call waits in line only once."""
    # Each call has a context of its own, but all of one run count into the same usage.
    task, line = _current_task(), _lines.setdefault(id(context.usage), asyncio.Lock())
    async with nullcontext() if task in _past_the_line else line:
        _past_the_line.add(task)
        yield


def _current_task() -> asyncio.Task[Any]:
    task = asyncio.current_task()
    assert task
    return task


def _declaration_of(tool: FunctionTool) -> Declaration:
    function = getattr(tool, "__wrapped__", None)
    # A sub-agent has no function either, so only a tool that is known to have one can tell.
    if function is None and not hasattr(function_tool(_probe), "__wrapped__"):
        return UNREADABLE
    return declared_on(function)


def _probe() -> None: ...
