"""Keeps a pydantic-ai agent's conflicting tool calls in the model's order.

agent = Agent(model, tools=[read, edit], capabilities=[Emissions()])
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from typing import Any, NamedTuple

import anyio

from revl.agents.adapters.shared import (
    DEFAULT_LIMIT,
    UNREADABLE,
    Declarations,
    NameCheck,
    declared_on,
    gate_for,
    needs_extra,
)
from revl.agents.declaration import UNDECLARED, Declaration, is_async
from revl.agents.emit.emitting import Root
from revl.agents.gate.gate import Gate, Turn
from revl.agents.gate.threaded_calls import Starting, keeping_its_place

with needs_extra("pydantic-ai"):
    from pydantic_ai import (
        Agent,
        ApprovalRequired,
        FunctionToolset,
        RunContext,
        ToolCallPart,
        ToolDefinition,
    )
    from pydantic_ai.capabilities import (
        AbstractCapability,
        CapabilityOrdering,
        CombinedCapability,
        WrapToolExecuteHandler,
    )


@dataclass
class Emissions(AbstractCapability[Any]):
    """Tool calls overlap only where their declarations show that they may.

    `tools` is a `revl.Gate` to share, or the declarations that one takes.
    """

    root: Root = None
    limit: int | None = DEFAULT_LIMIT
    _: KW_ONLY
    tools: Declarations = None

    def __post_init__(self) -> None:
        if not isinstance(self.root, str | bytes | PathLike | None):
            raise TypeError("the first argument is `root`; write Emissions(tools=...)")
        self._gate = gate_for(self.tools, self.root, self.limit)
        self._check_names = NameCheck(self._gate, is_shared=self._gate is self.tools)

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        # Other capabilities may delay a call, and may change its arguments. So its place is
        # taken outside them all, and what it touches is read inside them all.
        return CombinedCapability([_Arrival(self._gate, self._check_names), _Entry(self._gate)])


class _Tool(NamedTuple):
    declaration: Declaration
    is_threaded: bool = False
    toolset_timeout: float | None = None


@dataclass
class _Place:
    """A call between its arrival, which is in the model's order, and the gate."""

    run: "_Arrival"
    tool: _Tool
    earlier: list[anyio.Event]
    passed: anyio.Event = field(default_factory=anyio.Event)
    # Calls that this one makes line up among themselves, or they would wait for it.
    inner_line: list[anyio.Event] = field(default_factory=list)


_place: ContextVar[_Place] = ContextVar("revl_place")
_holding: ContextVar[tuple[AsyncExitStack, Starting]] = ContextVar("revl_holding")


@dataclass
class _Arrival(AbstractCapability[Any]):
    """A call that never gets here, being unknown, invalid, denied or deferred, holds up nobody."""

    gate: Gate
    check_names: NameCheck
    line: list[anyio.Event] = field(default_factory=list)

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        if tools := _tools_of(ctx):
            self.check_names(tools, lambda name: _read_tool(ctx, name).declaration)
        tool = _read_tool(ctx, call.tool_name)
        needs_approval = self.gate.declaration_for(call.tool_name, tool.declaration).approval
        if needs_approval and not ctx.tool_call_approved:
            raise ApprovalRequired
        outer = _place.get(None)
        line = outer.inner_line if outer and outer.run is self else self.line
        place = _Place(self, tool, list(line))
        line.append(place.passed)
        token = _place.set(place)
        try:
            return await handler(args)
        finally:
            _place.reset(token)
            place.passed.set()
            line.remove(place.passed)


@dataclass
class _Entry(AbstractCapability[Any]):
    gate: Gate

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        async def hold(starting: Starting) -> Any:
            async with AsyncExitStack() as turns:
                turns.callback(_holding.reset, _holding.set((turns, starting)))
                return await handler(args)

        return await keeping_its_place(hold, _place.get().tool.is_threaded)

    async def before_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
    ) -> dict[str, Any]:
        """The last hook to see the arguments. It runs inside every `wrap_tool_execute`."""
        place, (turns, starting) = _place.get(), _holding.get()
        for earlier in place.earlier:
            await earlier.wait()
        turn = self.gate.enter(call.tool_name, args, place.tool.declaration)
        place.passed.set()
        if place.tool.is_threaded and (tool_def.timeout or place.tool.toolset_timeout):
            # At the time limit pydantic-ai abandons the thread, which only its pool can then see.
            await turn.__aenter__()
            pool = ThreadPoolExecutor()
            turns.callback(threading.Thread(target=_leave_after, args=(pool, turn)).start)
            turns.enter_context(Agent.using_thread_executor(pool))
        else:
            await turns.enter_async_context(turn)
        await starting()
        return args


def _leave_after(pool: ThreadPoolExecutor, turn: Turn) -> None:
    pool.shutdown()
    turn.leave()


def _tools_of(ctx: RunContext[Any]) -> dict[str, Any]:
    return getattr(ctx.tool_manager, "tools", None) or {}


def _read_tool(ctx: RunContext[Any], name: str) -> _Tool:
    tool = _tools_of(ctx).get(name)
    if tool is None:
        return _Tool(UNREADABLE)
    while source := getattr(tool, "source_tool", None):
        tool = source
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    if function := getattr(schema, "function", None):
        timeout = getattr(tool.toolset, "timeout", None)
        return _Tool(declared_on(function), not is_async(function), timeout)
    is_function = hasattr(tool, "call_func") or isinstance(tool.toolset, FunctionToolset)
    return _Tool(UNREADABLE if is_function else UNDECLARED)
