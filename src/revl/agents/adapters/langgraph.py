"""Keeps conflicting tool calls of a LangGraph graph or a LangChain agent in the model's order.

graph.add_node("tools", GatedToolNode([read, edit]))
agent = create_agent(model, [read, edit], middleware=[middleware()])
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

from revl.agents.adapters.shared import (
    DEFAULT_LIMIT,
    UNREADABLE,
    Declarations,
    NameCheck,
    declared_on,
    gate_for,
    needs_extra,
)
from revl.agents.declaration import Declaration
from revl.agents.emit.emitting import Root
from revl.agents.gate.gate import Turn
from revl.agents.gate.threaded_calls import Starting, keeping_its_place
from revl.agents.gate.turn_order import Arrival, TurnOrder

with needs_extra("langgraph"):
    from langchain_core.messages import AIMessage, ToolCall, ToolMessage
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool, StructuredTool, Tool
    from langgraph.prebuilt import ToolNode
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.types import interrupt

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware


_Execute = Callable[[ToolCallRequest], Any]
_AsyncExecute = Callable[[ToolCallRequest], Awaitable[Any]]

# By call id and tool name, the answers that the running node got before it started any call.
_answers: ContextVar[Mapping[tuple[str | None, str], bool]] = ContextVar("revl_answers")


class GatedToolNode(ToolNode):
    """A `ToolNode` whose calls pass through a gate. Other options are `ToolNode`'s own.

    `declarations` is a `revl.Gate` to share, or the declarations that one takes.
    """

    def __init__(
        self,
        tools: Sequence[BaseTool | Callable[..., Any]],
        declarations: Declarations = None,
        *,
        root: Root = None,
        limit: int | None = DEFAULT_LIMIT,
        wrap_tool_call: Callable[[ToolCallRequest, _Execute], Any] | None = None,
        awrap_tool_call: Callable[[ToolCallRequest, _AsyncExecute], Awaitable[Any]] | None = None,
        **options: Any,
    ) -> None:
        self._hooks = _Hooks(declarations, root, limit, options.get("messages_key", "messages"))
        wrap = partial(self._hooks.wrap, around=wrap_tool_call)
        awrap: Any = partial(self._hooks.awrap, around=awrap_tool_call)
        if wrap_tool_call and not awrap_tool_call:
            # ToolNode would run it on the event loop, where a wait at the gate blocks all else.
            def awrap(request: ToolCallRequest, execute: _AsyncExecute) -> Any:
                raise TypeError("to run this node asynchronously, give it `awrap_tool_call` too")

        super().__init__(tools, wrap_tool_call=wrap, awrap_tool_call=awrap, **options)
        self._hooks.check_names(self.tools_by_name.values())

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with self._asking_first(input):
            return super().invoke(input, config, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with self._asking_first(input):
            return await super().ainvoke(input, config, **kwargs)

    @contextmanager
    def _asking_first(self, state: Any) -> Iterator[None]:
        """A node that resumes starts again, so a call that ran before an interrupt would repeat."""
        answers = {
            (call["id"], call["name"]): _is_approved(call)
            for call in self._hooks.calls_in(state, answered_too=True)
            if self._hooks.needs_approval(call, self.tools_by_name.get(call["name"]))
        }
        with _answering(answers):
            yield


def middleware(
    declarations: Declarations = None, *, root: Root = None, limit: int | None = DEFAULT_LIMIT
) -> "AgentMiddleware[Any, Any]":
    """The same for `create_agent`. List it last, so that it sees the final arguments."""
    from langchain.agents.middleware import AgentMiddleware

    hooks = _Hooks(declarations, root, limit, "messages")

    class RevlMiddleware(AgentMiddleware[Any, Any]):
        def wrap_tool_call(self, request: ToolCallRequest, handler: _Execute) -> Any:
            return hooks.wrap(request, handler)

        async def awrap_tool_call(self, request: ToolCallRequest, handler: _AsyncExecute) -> Any:
            return await hooks.awrap(request, handler)

    return RevlMiddleware()


class _Hooks:
    def __init__(
        self, declarations: Declarations, root: Root, limit: int | None, messages_key: str
    ) -> None:
        self._gate, self._messages_key = gate_for(declarations, root, limit), messages_key
        self._check_names = NameCheck(self._gate, is_shared=self._gate is declarations)
        self._turn_order = TurnOrder()

    def wrap(self, request: ToolCallRequest, execute: _Execute, around: Any = None) -> Any:
        def gated(request: ToolCallRequest) -> Any:
            if refusal := self._refusal(request):
                return refusal
            arrival.wait()
            with self._enter(request, arrival), _answering({}):
                return execute(request)

        with self._arrive(request) as arrival:
            return around(request, gated) if around else gated(request)

    async def awrap(
        self, request: ToolCallRequest, execute: _AsyncExecute, around: Any = None
    ) -> Any:
        async def held(request: ToolCallRequest, starting: Starting) -> Any:
            await arrival.wait_async()
            async with self._enter(request, arrival):
                await starting()
                with _answering({}):
                    return await execute(request)

        async def gated(request: ToolCallRequest) -> Any:
            if refusal := self._refusal(request):
                return refusal
            return await keeping_its_place(partial(held, request), _is_threaded(request.tool))

        with self._arrive(request) as arrival:
            return await (around(request, gated) if around else gated(request))

    def calls_in(self, state: Any, answered_too: bool = False) -> list[ToolCall]:
        """The calls of the model's last message."""
        if isinstance(state, Mapping):
            state = state.get(self._messages_key, [])
        elif not isinstance(state, list):
            state = getattr(state, self._messages_key, [])
        answered = set()
        for message in reversed(state):
            if isinstance(message, AIMessage):
                return [call for call in message.tool_calls if call["id"] not in answered]
            if isinstance(message, ToolMessage) and not answered_too:
                answered.add(message.tool_call_id)
        return []

    def check_names(self, tools: Iterable[BaseTool | None]) -> None:
        by_name = {tool.name: tool for tool in tools if tool is not None}
        self._check_names(by_name, lambda name: _declaration_of(by_name[name]))

    def needs_approval(self, call: ToolCall, tool: BaseTool | None) -> bool:
        return self._gate.declaration_for(call["name"], _declaration_of(tool)).approval

    def _arrive(self, request: ToolCallRequest) -> Arrival:
        """Threads and tasks start in any order, so the model's is read from the state."""
        calls, call = self.calls_in(request.state), request.tool_call
        ids = [other["id"] for other in calls]
        if call["id"] not in ids:
            calls, ids = [call], [call["id"]]
        # Some models give every call the same id, so the call itself is looked for first.
        same = (index for index, other in enumerate(calls) if other is call)
        step = getattr(request.runtime.execution_info, "checkpoint_id", id(request.state))
        return self._turn_order.arrive((step, *ids), next(same, ids.index(call["id"])), len(ids))

    def _enter(self, request: ToolCallRequest, arrival: Arrival) -> Turn:
        call = request.tool_call
        turn = self._gate.enter(call["name"], call["args"], _declaration_of(request.tool))
        arrival.step_aside()
        return turn

    def _refusal(self, request: ToolCallRequest) -> ToolMessage | None:
        # Other hooks may supply a tool that the node does not have.
        self.check_names([*request.runtime.tools, request.tool])
        call = request.tool_call
        if not self.needs_approval(call, request.tool):
            return None
        answer = _answers.get({}).get((call["id"], call["name"]))
        if _is_approved(call) if answer is None else answer:
            return None
        text = "This call was not approved, and did not run."
        return ToolMessage(text, name=call["name"], tool_call_id=call["id"], status="error")


@contextmanager
def _answering(answers: Mapping[tuple[str | None, str], bool]) -> Iterator[None]:
    """A tool runs with none, as a sub-agent's calls may have the same ids."""
    token = _answers.set(answers)
    try:
        yield
    finally:
        _answers.reset(token)


def _is_approved(call: ToolCall) -> bool:
    return interrupt({"name": call["name"], "args": call["args"], "id": call["id"]}) is True


def _declaration_of(tool: BaseTool | None) -> Declaration:
    functions = [getattr(tool, name, None) for name in ("func", "coroutine")]
    if isinstance(tool, StructuredTool | Tool) and not any(functions):
        return UNREADABLE
    return declared_on(*functions, getattr(tool, "_run", None), getattr(tool, "_arun", None))


def _is_threaded(tool: BaseTool | None) -> bool:
    """Whether an asynchronous graph runs this tool in a thread."""
    if isinstance(tool, StructuredTool | Tool):
        return getattr(tool, "coroutine", None) is None
    return getattr(type(tool), "_arun", None) is getattr(BaseTool, "_arun", None)
