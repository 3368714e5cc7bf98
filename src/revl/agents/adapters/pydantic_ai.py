"""Keeps a pydantic-ai agent's conflicting tool calls in the model's order.

agent = Agent(model, tools=[read, edit], capabilities=[Emissions()])
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from typing import Any, NamedTuple

import anyio
import anyio.lowlevel

from revl.agents.adapters.model_turn import ModelTurn, TurnCall, all_placed
from revl.agents.adapters.shared import (
    DEFAULT_LIMIT,
    UNREADABLE,
    AgentGate,
    Declarations,
    needs_extra,
    parsed,
)
from revl.agents.declaration import UNDECLARED, Declaration, declared_on, is_async
from revl.agents.file_paths import Folder
from revl.agents.gate.gate import ToolUse, Turn
from revl.agents.shielding import Starting, keeping_its_place
from revl.agents.side_work import within

with needs_extra("pydantic-ai"):
    from pydantic_ai import (
        Agent,
        ApprovalRequired,
        CallDeferred,
        FunctionToolset,
        ModelResponse,
        ModelRetry,
        RunContext,
        ToolCallPart,
        ToolDefinition,
    )
    from pydantic_ai.capabilities import (
        AbstractCapability,
        CapabilityOrdering,
        CombinedCapability,
        WrapToolExecuteHandler,
        WrapToolValidateHandler,
    )
    from pydantic_ai.exceptions import ToolFailed


@dataclass
class Emissions(AbstractCapability[Any]):
    """Tool calls overlap only where their declarations show that they may.

    `tools` is a `revl.Gate` to share, or the declarations that one takes.
    """

    root: Folder = None
    limit: int | None = DEFAULT_LIMIT
    _: KW_ONLY
    tools: Declarations = None

    def __post_init__(self) -> None:
        if not isinstance(self.root, str | bytes | PathLike | None):
            raise TypeError("the first argument is `root`; write Emissions(tools=...)")
        self._agent = AgentGate(self.tools, self.root, self.limit)

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        # Other capabilities may delay a call, and may change its arguments. So its place is
        # taken outside them all, and what it touches is read inside them all.
        return CombinedCapability([_Arrival(self._agent), _Entry()])


class _Tool(NamedTuple):
    declaration: Declaration
    is_threaded: bool = False
    is_async: bool = False  # neither, for a tool that is no function, such as an MCP server's
    toolset_timeout: float | None = None


@dataclass
class _Place:
    """A call between its arrival and its end."""

    run: "_Arrival"
    tool: _Tool
    call: TurnCall
    earlier: list[TurnCall]
    # Calls that this one makes line up among themselves, or they would wait for it.
    inner_line: list[TurnCall] = field(default_factory=list)


_place: ContextVar[_Place] = ContextVar("revl_place")
_holding: ContextVar[tuple[ExitStack, anyio.CancelScope, Starting]] = ContextVar("revl_holding")


@dataclass
class _Arrival(AbstractCapability[Any]):
    """A call that never gets here, being unknown, invalid, denied or deferred, holds up nobody."""

    agent: AgentGate
    line: list[TurnCall] = field(default_factory=list)
    step: tuple[int, bool] | None = None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def wrap_tool_validate(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        handler: WrapToolValidateHandler,
    ) -> Any:
        try:
            return await handler(args)
        except Exception as error:
            # What an `args_validator` raises arrives inside another error.
            if isinstance(getattr(error, "deferral", error), ApprovalRequired | CallDeferred):
                self._turn_call(ctx, call).is_paused = True
            raise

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
            self.agent.check_names(tools, lambda name: _read_tool(ctx, name).declaration)
        tool = _read_tool(ctx, call.tool_name)
        needs_approval = self.agent.needs_approval(call.tool_name, tool.declaration)
        turn_call = self._turn_call(ctx, call)
        outer = _place.get(None)
        line = outer.inner_line if outer and outer.run is self else self.line
        place = _Place(self, tool, turn_call, list(line))
        line.append(turn_call)
        token = _place.set(place)
        try:
            if needs_approval and not ctx.tool_call_approved:
                raise ApprovalRequired
            if ctx.tool_call_approved and line is self.line:
                # A handler of deferred calls starts them in another order than the model's.
                await anyio.lowlevel.checkpoint()
                place.earlier = [one for one in line if one.position < turn_call.position]
            return await handler(args)
        except (ApprovalRequired, CallDeferred):
            turn_call.is_paused = True
            raise
        finally:
            _place.reset(token)
            turn_call.end()
            line.remove(turn_call)

    def _turn_call(self, ctx: RunContext[Any], call: ToolCallPart) -> TurnCall:
        responses = (one for one in reversed(ctx.messages) if isinstance(one, ModelResponse))
        calls = next((response.tool_calls for response in responses), [])
        ids = [one.tool_call_id for one in calls]
        outer = _place.get(None)
        if call.tool_call_id not in ids or (outer and outer.run is self):  # a tool made it
            return ModelTurn(self.agent.gate).call(())
        if self.step != (step := (ctx.run_step, ctx.tool_call_approved)):
            self.step, self.turn = step, ModelTurn(self.agent.gate)
            if not ctx.tool_call_approved:
                self._note_deferred(ctx, calls)
        return self.turn.call((ids.index(call.tool_call_id),))

    def _note_deferred(self, ctx: RunContext[Any], calls: list[ToolCallPart]) -> None:
        """pydantic-ai sets these calls aside itself, and tells no hook before the others run."""
        for index, call in enumerate(calls):
            tool = _tools_of(ctx).get(call.tool_name)
            if tool and tool.tool_def.kind in ("unapproved", "external"):
                deferred = self.turn.call((index,))
                declaration = _read_tool(ctx, call.tool_name).declaration
                arguments = call.args if isinstance(call.args, dict) else parsed(call.args or "")
                deferred.use = ToolUse(call.tool_name, arguments, declaration)
                deferred.is_paused = True


@dataclass
class _Entry(AbstractCapability[Any]):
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
        place = _place.get()

        async def hold(starting: Starting) -> Any:
            with anyio.CancelScope() as limit, ExitStack() as stack:
                stack.callback(_holding.reset, _holding.set((stack, limit, starting)))
                work = handler(args)
                try:
                    result = await (within(None, "", work) if place.tool.is_async else work)
                except (ApprovalRequired, CallDeferred):
                    place.call.is_paused = True  # before a later call can start
                    raise
                # After a failure the call keeps its place, as another capability may try again.
                place.call.leave()
                return result
            raise ModelRetry(f"Timed out after {place.tool.declaration.timeout} seconds.")

        return await keeping_its_place(hold, place.tool.is_threaded)

    async def before_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
    ) -> dict[str, Any]:
        """The last hook to see the arguments. It runs inside every `wrap_tool_execute`."""
        place, (stack, limit, starting) = _place.get(), _holding.get()
        await all_placed(place.earlier)
        declaration = place.tool.declaration
        turn = place.call.enter(ToolUse(call.tool_name, args, declaration), ctx.tool_call_approved)
        await turn.__aenter__()
        if obstacle := place.call.start():
            raise ToolFailed(obstacle)
        is_limited = declaration.timeout or tool_def.timeout or place.tool.toolset_timeout
        if place.tool.is_threaded and is_limited:
            # At the time limit pydantic-ai abandons the thread, which only its pool can then see.
            pool = ThreadPoolExecutor()
            place.call.hand_over()
            stack.callback(threading.Thread(target=_leave_after, args=(pool, turn)).start)
            stack.enter_context(Agent.using_thread_executor(pool))
        await starting()
        if declaration.timeout:
            limit.deadline = anyio.current_time() + declaration.timeout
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
        return _Tool(declared_on(function), not is_async(function), is_async(function), timeout)
    is_function = hasattr(tool, "call_func") or isinstance(tool.toolset, FunctionToolset)
    return _Tool(UNREADABLE if is_function else UNDECLARED)
