"""Keeps conflicting tool calls of a LangGraph graph or a LangChain agent in the model's order.

graph.add_node("tools", GatedToolNode([read, edit]))
agent = create_agent(model, [read, edit], middleware=[middleware()])
"""

import concurrent.futures
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from revl.agents.adapters.graph_tasks import GraphTask
from revl.agents.adapters.model_turn import NOT_RUN, TurnCall, all_placed
from revl.agents.adapters.shared import (
    DEFAULT_LIMIT,
    UNREADABLE,
    AgentGate,
    Declarations,
    needs_extra,
)
from revl.agents.declaration import Declaration, declared_on
from revl.agents.file_paths import Folder
from revl.agents.gate.gate import ToolUse, Turn
from revl.agents.shielding import Starting, keeping_its_place
from revl.agents.side_work import TimeIsUp, within

with needs_extra("langgraph"):
    from langchain_core.messages import ToolCall, ToolMessage
    from langchain_core.runnables import RunnableConfig, ensure_config
    from langchain_core.tools import BaseTool, StructuredTool, Tool
    from langgraph.errors import GraphInterrupt
    from langgraph.prebuilt import ToolNode
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.types import interrupt

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware


_Execute = Callable[[ToolCallRequest], Any]
_AsyncExecute = Callable[[ToolCallRequest], Awaitable[Any]]

_REFUSED = "This call was not approved, and did not run."

# The calls of the running `GatedToolNode`.
_batch: ContextVar["_Batch"] = ContextVar("revl_batch")


class GatedToolNode(ToolNode):
    """A `ToolNode` whose calls pass through a gate. Other options are `ToolNode`'s own.

    `declarations` is a `revl.Gate` to share, or the declarations that one takes.
    """

    def __init__(
        self,
        tools: Sequence[BaseTool | Callable[..., Any]],
        declarations: Declarations = None,
        *,
        root: Folder = None,
        limit: int | None = DEFAULT_LIMIT,
        wrap_tool_call: Callable[[ToolCallRequest, _Execute], Any] | None = None,
        awrap_tool_call: Callable[[ToolCallRequest, _AsyncExecute], Awaitable[Any]] | None = None,
        **options: Any,
    ) -> None:
        self._agent = AgentGate(declarations, root, limit)

        def wrap(request: ToolCallRequest, execute: _Execute) -> Any:
            with _batch.get().arrive(request) as call:
                gated = partial(call.run, execute=execute)
                return wrap_tool_call(request, gated) if wrap_tool_call else gated(request)

        async def awrap(request: ToolCallRequest, execute: _AsyncExecute) -> Any:
            with _batch.get().arrive(request) as call:
                gated = partial(call.run_async, execute=execute)
                if awrap_tool_call:
                    return await awrap_tool_call(request, gated)
                if wrap_tool_call:
                    # ToolNode would run it on the event loop, where a wait at the gate blocks all.
                    raise TypeError("to run this node asynchronously, add `awrap_tool_call`")
                return await gated(request)

        super().__init__(tools, wrap_tool_call=wrap, awrap_tool_call=awrap, **options)
        _check_names(self._agent, self.tools_by_name.values())

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with self._asking_first(input, config):
            return super().invoke(input, config, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with self._asking_first(input, config):
            return await super().ainvoke(input, config, **kwargs)

    @contextmanager
    def _asking_first(self, input: Any, config: RunnableConfig | None) -> Iterator[None]:
        """A node that resumes starts again, so a call that ran before an interrupt would repeat."""
        task = GraphTask(self._agent.gate, ensure_config(config), input)
        batch = _Batch(self._agent, task, self._parse_input(input)[0])
        token = _batch.set(batch)
        try:
            for tool_call, call in zip(batch.tool_calls, batch.calls, strict=True):
                own = _declaration_of(self.tools_by_name.get(tool_call["name"]))
                if self._agent.needs_approval(tool_call["name"], own):
                    call.decide(tool_call, is_before_hooks=True)
            yield
        finally:
            _batch.reset(token)


def middleware(
    declarations: Declarations = None, *, root: Folder = None, limit: int | None = DEFAULT_LIMIT
) -> "AgentMiddleware[Any, Any]":
    """The same for `create_agent`. List it last, so that it sees the final arguments."""
    from langchain.agents.middleware import AgentMiddleware

    agent = AgentGate(declarations, root, limit)

    def call_of(request: ToolCallRequest) -> _Call:
        """`create_agent` has a task for each call, which earlier middleware may try again."""
        task = GraphTask(agent.gate, request.runtime.config)
        return _Batch(agent, task, [request.tool_call]).calls[0]

    class RevlMiddleware(AgentMiddleware[Any, Any]):
        def wrap_tool_call(self, request: ToolCallRequest, handler: _Execute) -> Any:
            return call_of(request).run(request, handler)

        async def awrap_tool_call(self, request: ToolCallRequest, handler: _AsyncExecute) -> Any:
            return await call_of(request).run_async(request, handler)

    return RevlMiddleware()


def _check_names(agent: AgentGate, tools: Iterable[BaseTool | None]) -> None:
    by_name = {tool.name: tool for tool in tools if tool is not None}
    agent.check_names(by_name, lambda name: _declaration_of(by_name[name]))


class _Batch:
    """The calls of one task: a whole turn, or the part of it that was sent here."""

    def __init__(self, agent: AgentGate, task: GraphTask, tool_calls: list[ToolCall]) -> None:
        self.agent, self.task, self.tool_calls = agent, task, tool_calls
        self.places = [task.turn.call((task.number, index)) for index in range(len(tool_calls))]
        self.calls = [_Call(self, index) for index in range(len(tool_calls))]
        for place in self.places:
            place.placed.add_done_callback(self._note_placed)

    def _note_placed(self, _: object) -> None:
        if all(place.placed.done() for place in self.places):
            self.task.whole.step_aside()

    @contextmanager
    def arrive(self, request: ToolCallRequest) -> Iterator["_Call"]:
        # Some models give every call the same id, so the call itself is looked for.
        index = next(n for n, call in enumerate(self.tool_calls) if call is request.tool_call)
        place, call = self.places[index], self.calls[index]
        call.ends_before_its_task = len(self.calls) > 1 or self.task.is_wrapped
        try:
            yield call
        except GraphInterrupt:
            place.is_paused = True
            raise
        finally:
            if call.ends_before_its_task:
                place.end()


class _Call:
    def __init__(self, batch: _Batch, index: int) -> None:
        self._batch, self._index, self._place = batch, index, batch.places[index]
        self._is_approved = self._has_failed = self.ends_before_its_task = False
        self._notice = ""  # tells the model that the user edited its call

    def run(self, request: ToolCallRequest, execute: _Execute) -> Any:
        request, refusal = self._reviewed(request)
        if refusal:
            return refusal
        concurrent.futures.wait([earlier.placed for earlier in self._earlier()])
        with self._attempt():
            self._enter(request).__enter__()
            return self._outcome(self._obstacle(request) or execute(request))

    async def run_async(self, request: ToolCallRequest, execute: _AsyncExecute) -> Any:
        async def start() -> Any:
            if _is_threaded(request.tool):
                return await execute(request)
            call, timeout = request.tool_call, _declaration_of(request.tool).timeout
            try:
                return await within(timeout, call["name"], execute(request))
            except TimeIsUp as error:
                return _answer(call, str(error))

        async def held(starting: Starting) -> Any:
            await all_placed(self._earlier())
            with self._attempt():
                await self._enter(request).__aenter__()
                await starting()
                return self._outcome(self._obstacle(request) or await start())

        request, refusal = self._reviewed(request)
        return refusal or await keeping_its_place(held, _is_threaded(request.tool))

    def decide(self, call: ToolCall, is_before_hooks: bool = False) -> Any:
        """Asks once, however often the call is tried. Returns one of LangChain's decisions.

        The node asks before its hooks run, so that answer covers the arguments that they change.
        """
        answers, key = self._place.answers, call["name"]
        if not (is_before_hooks or key in answers):
            key += repr(call["args"])
        if key not in answers:
            question = {"name": call["name"], "args": call["args"], "id": call["id"]}
            answers[key] = _as_decision(interrupt(question))
        return answers[key]

    def _reviewed(self, request: ToolCallRequest) -> tuple[ToolCallRequest, ToolMessage | None]:
        """The request as it was approved, or else the answer for the model."""
        agent, call = self._batch.agent, request.tool_call
        # Other hooks may supply a tool that the node does not have.
        _check_names(agent, [*request.runtime.tools, request.tool])
        self._is_approved, self._notice = False, ""
        if not agent.needs_approval(call["name"], _declaration_of(request.tool)):
            return request, None
        match self.decide(call):
            case {"type": "approve"}:
                pass
            case {"type": "edit", "edited_action": {"name": str(name), "args": dict(args)}}:
                request = request.override(tool_call={**call, "name": name, "args": args})
                if name != call["name"]:
                    tools = {tool.name: tool for tool in request.runtime.tools}
                    request = replace(request, tool=tools.get(name))
                self._notice = f"The user changed this call to {name} with {args}.\n"
            case {"type": "respond", "message": str(text)}:
                return request, _answer(call, text, "success")
            case {"type": "reject", "message": str(reason)}:
                return request, _answer(call, f"{_REFUSED} The reason: {reason}")
            case _:
                return request, _answer(call, _REFUSED)
        self._is_approved = True
        return request, None

    def _earlier(self) -> list[TurnCall]:
        return [*self._batch.task.earlier, *self._batch.places[: self._index]]

    def _enter(self, request: ToolCallRequest) -> Turn:
        call = request.tool_call
        use = ToolUse(call["name"], call["args"], _declaration_of(request.tool))
        return self._place.enter(use, self._is_approved)

    def _obstacle(self, request: ToolCallRequest) -> ToolMessage | None:
        obstacle = self._place.start()
        # An earlier call of this task raises its own interrupt, which ours must not hide.
        if obstacle == NOT_RUN and not any(p.is_paused for p in self._batch.places[: self._index]):
            raise GraphInterrupt  # with no question: the task runs again when the graph resumes
        return _answer(request.tool_call, obstacle) if obstacle else None

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        """A call that fails keeps its place for as long as something may try it again."""
        self._has_failed = True
        try:
            yield
        except GraphInterrupt:
            self._place.is_paused, self._has_failed = True, False
            raise
        finally:
            if not self._has_failed:
                self._place.leave()
            elif not self.ends_before_its_task:
                self._batch.task.at_end(self._place.leave)

    def _outcome(self, result: Any) -> Any:
        self._has_failed = getattr(result, "status", None) == "error"
        if self._notice and isinstance(result, ToolMessage) and isinstance(result.content, str):
            result.content = self._notice + result.content
        return result


def _as_decision(answer: object) -> object:
    match answer:
        case True:
            return {"type": "approve"}
        case {"decisions": [decision]}:
            return decision
        case {"decisions": [*decisions]}:
            reason = f"the question was about one call, and got {len(decisions)} decisions"
            return {"type": "reject", "message": reason}
    return answer


def _answer(call: ToolCall, text: str, status: str = "error") -> ToolMessage:
    return ToolMessage(text, name=call["name"], tool_call_id=call["id"], status=status)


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
