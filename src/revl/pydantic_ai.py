"""Makes a pydantic-ai agent's tool calls follow revl's plan.

agent = Agent(model, tools=[read, edit], capabilities=[Emissions()])
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Self

import anyio
from pydantic_ai import ApprovalRequired, RunContext, ToolCallPart, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, WrapToolExecuteHandler

from revl.calls.declaration import Declaration, declaration_of
from revl.calls.emitting import Root, check_limit, real_root
from revl.planner import Item, plan_list


class _Ticket:
    def __init__(self, declaration: Declaration) -> None:
        self.is_undeclared = declaration.templates is None
        self.item = Item()
        self.resolved = anyio.Event()
        self.done = anyio.Event()


class _Queue:
    """Calls join in the order in which they reach their tools, which is the model's order.

    One that never gets here, being unknown, invalid, denied or deferred, so holds up nobody.
    """

    def __init__(self, limit: int | None) -> None:
        self._tickets: list[_Ticket] = []
        self._slots = anyio.Semaphore(limit) if limit else nullcontext()

    @asynccontextmanager
    async def turn(
        self, declaration: Declaration, arguments: dict[str, Any], root: str
    ) -> AsyncIterator[None]:
        ticket, earlier = _Ticket(declaration), list(self._tickets)
        self._tickets.append(ticket)
        try:
            for other in earlier:
                if other.is_undeclared:  # it may move the files that paths resolve to
                    await other.done.wait()
            ticket.item = _item(declaration, arguments, root)
            ticket.resolved.set()
            for other in earlier:
                await other.resolved.wait()
                if plan_list([other.item, ticket.item], keep_going=True).depth > 1:
                    await other.done.wait()
            async with self._slots:
                yield
        finally:
            ticket.resolved.set()
            ticket.done.set()
            self._tickets.remove(ticket)


# A tool that calls other tools gets a queue for them, or they would wait for that tool itself.
_inner_queue: ContextVar[tuple[object, _Queue] | None] = ContextVar("revl_queue", default=None)


@dataclass
class Emissions(AbstractCapability[Any]):
    """Tool calls overlap only where `revl.emission` shows that they may."""

    root: Root = None
    limit: int | None = 4
    _queue: _Queue | None = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_limit(self.limit)

    def get_ordering(self) -> CapabilityOrdering:
        # A hook that awaits something before this one could let a later call overtake.
        return CapabilityOrdering(position="outermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        own = replace(self)
        own._queue = _Queue(self.limit)
        return own

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        declaration = declaration_of(_function_of(ctx, call.tool_name))
        if declaration.approval and not ctx.tool_call_approved:
            raise ApprovalRequired
        assert self._queue
        outer = _inner_queue.get()
        queue = outer[1] if outer and outer[0] is self._queue else self._queue
        async with queue.turn(declaration, args, real_root(self.root)):
            token = _inner_queue.set((self._queue, _Queue(self.limit)))
            try:
                return await handler(args)
            finally:
                _inner_queue.reset(token)


def _function_of(ctx: RunContext[Any], name: str) -> object:
    """None for a tool that is no Python function, which then counts as undeclared."""
    tool = (ctx.tool_manager.tools or {}).get(name) if ctx.tool_manager else None
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool  # type: ignore[union-attr]
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    return getattr(schema, "function", None)


def _item(declaration: Declaration, arguments: dict[str, Any], root: str) -> Item:
    try:
        return declaration.item(arguments, root)
    except (TypeError, ValueError):  # such as a path with a NUL, which the tool will refuse
        return Item()
