"""Keeps conflicting tool calls of an OpenAI Agents SDK agent in the model's order.

agent = Agent(name="coder", tools=gated([read, edit]))

The gate is entered in an input guardrail. The SDK runs that in the call's own task, before hooks
that could reorder calls and before the tool's time limit starts.
"""

import asyncio
import copy
import inspect
import json
from collections.abc import Awaitable, Callable, Iterable
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from revl.agents.adapters.shared import (
    DEFAULT_LIMIT,
    UNREADABLE,
    Declarations,
    NameCheck,
    declared_on,
    gate_for,
    needs_extra,
)
from revl.agents.declaration import Declaration, is_async
from revl.agents.emit.emitting import Root
from revl.agents.gate.gate import Gate
from revl.agents.gate.threaded_calls import Starting, keeping_its_place
from revl.agents.gate.tool_tables import DeclarationError

with needs_extra("openai-agents"):
    from agents import (
        Agent,
        FunctionTool,
        RunContextWrapper,
        Tool,
        ToolGuardrailFunctionOutput,
        ToolInputGuardrail,
        ToolInputGuardrailData,
        UserError,
        function_tool,
    )


_Policy = Callable[[RunContextWrapper[Any], dict[str, Any], str], Awaitable[bool]]

# An approval policy may await before its call reaches the gate. Each run has a lock, which is
# first come, first served, so that later calls do not overtake meanwhile.
_lines: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
_past_the_line: WeakSet[asyncio.Task[Any]] = WeakSet()


def gated(
    tools: Iterable[Tool],
    declarations: Declarations = None,
    *,
    root: Root = None,
    limit: int | None = DEFAULT_LIMIT,
) -> list[Tool]:
    """Copies of the function tools, whose calls pass through one gate. Others are unchanged.

    `declarations` is a `revl.Gate` to share, or the declarations that one takes.
    """
    gate = gate_for(declarations, root, limit)
    tools = list(tools)
    for plain in filter(inspect.isroutine, tools):
        raise TypeError(f"{plain.__name__} is a function, not a tool; wrap it in function_tool")
    by_name = {tool.qualified_name: tool for tool in tools if isinstance(tool, FunctionTool)}
    for tool in tools:
        if not isinstance(tool, FunctionTool) and tool.name not in by_name:
            _check_ungated(tool, gate)
    check_names = NameCheck(gate, is_shared=gate is declarations)
    check_names(by_name, lambda name: _declaration_of(by_name[name]))
    return [_gated(tool, gate) if isinstance(tool, FunctionTool) else tool for tool in tools]


def _check_ungated(tool: Tool, gate: Gate) -> None:
    entry = gate.declaration_for(tool.name)
    is_named = entry is not gate.declaration_for("*")
    if is_named and entry.approval and not getattr(tool, "needs_approval", False):
        raise DeclarationError(
            f"tools.{tool.name}.approval: a {type(tool).__name__} does not pass through the gate, "
            "so revl cannot ask for approval; use the SDK's own option for that"
        )


def _gated(tool: FunctionTool, gate: Gate) -> FunctionTool:
    name, declaration = tool.qualified_name, _declaration_of(tool)

    async def wait_for_turn(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        if not isinstance(data.agent, Agent):  # a realtime session may have no task for each call
            raise UserError("revl's gated tools work only in an Agent")
        task = _current_task()
        if task not in _past_the_line:
            async with _line_of(data.context):
                _past_the_line.add(task)
        turn = gate.enter(name, _parsed(data.context.tool_arguments), declaration)
        # However the call ends, its task does.
        task.add_done_callback(lambda _: turn.leave())
        await turn.__aenter__()
        return ToolGuardrailFunctionOutput.allow()

    own = copy.copy(tool)
    guardrail: ToolInputGuardrail[Any] = ToolInputGuardrail(wait_for_turn, name="revl")
    own.tool_input_guardrails = [guardrail, *(tool.tool_input_guardrails or ())]
    if gate.declaration_for(name, declaration).approval:
        own.needs_approval = True
    elif callable(tool.needs_approval):
        own.needs_approval = _in_line(tool.needs_approval)
    if (function := getattr(tool, "__wrapped__", None)) and not is_async(function):
        own.on_invoke_tool = _ThreadedInvoker(own.on_invoke_tool)
    return own


class _ThreadedInvoker:
    """Keeps a cancelled call's task alive until its thread ends.

    It passes for the invoker that it wraps. The SDK checks that an approval policy saw the real
    arguments only where it finds its own.
    """

    def __init__(self, invoke: Callable[[Any, str], Awaitable[Any]]) -> None:
        self._invoke = invoke

    async def __call__(self, context: Any, arguments: str) -> Any:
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
    async def decide(context: RunContextWrapper[Any], arguments: dict[str, Any], id: str) -> bool:
        if (task := _current_task()) in _past_the_line:
            return await _awaited(policy(context, arguments, id))
        async with _line_of(context):
            _past_the_line.add(task)
            return await _awaited(policy(context, arguments, id))

    return decide


async def _awaited(answer: Awaitable[bool] | bool) -> bool:
    return await answer if inspect.isawaitable(answer) else answer


def _line_of(context: RunContextWrapper[Any]) -> asyncio.Lock:
    # Each call has a context of its own, but all of one run count into the same usage.
    return _lines.setdefault(id(context.usage), asyncio.Lock())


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


def _parsed(text: str) -> dict[str, Any]:
    """Without arguments a call covers all that its templates could name."""
    try:
        arguments = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}
