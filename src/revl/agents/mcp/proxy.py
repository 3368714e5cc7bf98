"""Holds each call or read until its turn, and keeps the turn until the server is done with it."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from revl.agents.claim import Claim
from revl.agents.mcp.batches import Batches
from revl.agents.mcp.messages import (
    CONNECTION_CLOSED,
    INVALID_REQUEST,
    Id,
    Message,
    as_id,
    batch_line,
    error_line,
    parse,
)
from revl.agents.mcp.tasks import Tasks
from revl.agents.mcp.tools import Tools

# A server may apply a cancelled write without replying. If we hold the cancellation, it replies.
_SECONDS_TO_WITHHOLD_CANCELLATION = 1.0
# A client that abandons a question says nothing. Many time out after 60 s on the calls behind it.
_SECONDS_TO_AWAIT_RETRY = 30.0
_READS = ("resources/read", "resources/list", "prompts/get", "completion/complete")
_QUESTIONS = ("sampling/createMessage", "elicitation/create")


class _Call:
    def __init__(self, request: Message, tools: Tools) -> None:
        self.request = request
        self.name = request.params.get("name", request.method)
        self.turn, self.only_reads = tools.enter(request)
        self.is_sent = False
        self.is_cancelled = False
        self._timer: asyncio.TimerHandle | None = None

    def set_timer(self, seconds: float, action: Callable[["_Call"], None]) -> None:
        self.stop_timer()
        self._timer = asyncio.get_running_loop().call_later(seconds, action, self)

    def stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None


class Proxy:
    """Takes whole lines from both sides, on one asyncio loop. No callback may block.

    `grace` is how long to wait for a call of which nothing more may be heard.
    """

    def __init__(
        self,
        tools: Tools,
        grace: float,
        to_server: Callable[[bytes], None],
        to_client: Callable[[bytes], None],
        warn: Callable[[str], None],
    ) -> None:
        self._tools = tools
        self._grace = grace
        self._to_server = to_server
        self._to_client = to_client
        self._warn = warn
        self._batches = Batches(to_client)
        self._tasks = Tasks(to_server)
        self._calls: dict[_Call, asyncio.Task[None]] = {}  # all that have a place in the gate
        self._unanswered: dict[Id | None, _Call] = {}
        self._withheld: dict[_Call, bytes] = {}  # cancellations
        self._awaiting_retry: dict[_Call, Any] = {}  # each with the state that the retry will echo
        self._in_doubt: dict[_Call, Claim] = {}  # cancelled writes that may still be running
        self._questions: set[Id | None] = set()  # of the server, which the client has yet to answer
        self._call_ended = asyncio.Event()
        self._has_client_finished = False

    def from_client(self, line: bytes) -> None:
        parsed = parse(line)
        if isinstance(parsed, Message):
            self._take_from_client(parsed)
        elif any(
            self._needs_turn(one) or one.method == "notifications/cancelled" for one in parsed
        ):
            self._batches.open(one.id for one in parsed if one.is_request and one.id is not None)
            for message in parsed:
                self._take_from_client(message)
        else:
            for message in parsed:
                self._note_passing(message)
            self._to_server(line)

    def from_server(self, line: bytes) -> None:
        parsed = parse(line)
        messages = [parsed] if isinstance(parsed, Message) else parsed
        passing = [one.line for one in messages if self._take_from_server(one)]
        if len(passing) == len(messages):
            self._to_client(line)
        elif passing:
            self._to_client(batch_line(passing))

    async def finish(self) -> None:
        """The client has closed its input. Returns when no call is left, or none ends any more."""
        self._has_client_finished = True
        for call in list(self._awaiting_retry):
            self._end(call)
        while self._calls:
            self._call_ended.clear()
            try:
                await asyncio.wait_for(self._call_ended.wait(), self._grace)
            except TimeoutError:
                return

    def refuse_queued(self, reason: str) -> int:
        """Answer the calls that the server has not seen, and count them."""
        queued = [call for call in self._unanswered.values() if not call.is_sent]
        for call in queued:
            self._fail(call, f"this call was not run, because {reason}")
        return len(queued)

    def fail_running(self, reason: str) -> int:
        """Answer the calls that the server never will, and count them."""
        running = [call for call in self._unanswered.values() if not call.is_cancelled]
        for call in running:
            self._fail(call, f"{reason} during this call, which may have taken effect")
        return len(running)

    def _needs_turn(self, message: Message) -> bool:
        # The client may need a read for its answer, for which the running call is waiting.
        return message.method == "tools/call" or (message.method in _READS and not self._questions)

    def _take_from_client(self, message: Message) -> None:
        if self._needs_turn(message) and message.id is not None:
            self._take_call(message, message.id)
        elif message.method == "notifications/cancelled":
            self._take_cancellation(message)
        else:
            self._note_passing(message)
            self._to_server(message.line)

    def _note_passing(self, message: Message) -> None:
        self._tools.observe_client(message)
        if message.is_reply:  # an approval must not overtake the cancellation of its call
            self._questions.discard(message.id)
            for call in list(self._withheld):
                self._pass_cancellation_on(call)

    def _take_call(self, request: Message, id: Id) -> None:
        if id in self._unanswered:
            self._to_client(error_line(id, INVALID_REQUEST, "an earlier call still has this id"))
        elif call := self._call_retried_by(request):
            del self._awaiting_retry[call]
            call.stop_timer()
            call.request = request
            self._unanswered[id] = call
            self._to_server(request.line)
        else:
            call = self._unanswered[id] = _Call(request, self._tools)
            self._calls[call] = asyncio.create_task(self._hold_turn(call))

    async def _hold_turn(self, call: _Call) -> None:
        async with call.turn:
            if rival := self._rival_in_doubt(call):
                self._fail(
                    call,
                    f"this call was not run, because the cancelled call of {rival.name!r} may "
                    "still be running and could overwrite it; if this lasts, restart the server",
                )
                return
            call.is_sent = True
            self._to_server(call.request.line)
            await asyncio.Future()  # until `_end`

    def _rival_in_doubt(self, call: _Call) -> _Call | None:
        if call.only_reads or not self._in_doubt:
            return None
        claim = self._tools.claim(call.request)
        return next((one for one, its in self._in_doubt.items() if claim.conflicts_with(its)), None)

    def _call_retried_by(self, request: Message) -> _Call | None:
        params = request.params
        if "inputResponses" in params or "requestState" in params:
            for call, state in self._awaiting_retry.items():
                first = call.request.params
                is_same = all(
                    params.get(key) == first.get(key) for key in ("name", "arguments", "uri")
                )
                if is_same and params.get("requestState") == state:
                    return call
        return None

    def _take_cancellation(self, message: Message) -> None:
        id = as_id(message.params.get("requestId"))
        self._batches.settle(id, None)
        call = self._unanswered.get(id)
        if call is None:
            self._tools.forget_request(id)
            self._to_server(message.line)
        elif not call.is_sent:
            self._end(call)
        elif call.only_reads:
            self._to_server(message.line)
            self._end(call)
        elif not call.is_cancelled:
            call.is_cancelled = True
            self._withheld[call] = message.line
            call.set_timer(_SECONDS_TO_WITHHOLD_CANCELLATION, self._pass_cancellation_on)

    def _pass_cancellation_on(self, call: _Call) -> None:
        self._to_server(self._withheld.pop(call))
        call.set_timer(self._grace, self._give_up_on_cancelled)

    def _give_up_on_cancelled(self, call: _Call) -> None:
        self._warn(
            f"the cancelled call of {call.name!r} gave no result in {self._grace:g}s, so writes "
            "that conflict with it fail until it does, or until the server is restarted"
        )
        self._in_doubt[call] = self._tools.claim(call.request)
        self._give_up_turn(call)

    def _give_up_on_retry(self, call: _Call) -> None:
        self._warn(f"the call of {call.name!r} still waits for input, so later calls go ahead")
        self._end(call)

    def _take_from_server(self, message: Message) -> bool:
        """Tell whether it goes on to the client as it is."""
        if not (message.is_reply or isinstance(message.method, str)):
            if text := message.line[:1000].decode(errors="replace").strip():
                self._warn(f"the server printed a line that is not JSON-RPC: {text}")
            return False
        if self._tasks.observe(message):
            return False
        for warning in self._tools.observe_server(message):
            self._warn(warning)
        if message.method in _QUESTIONS:
            self._questions.add(message.id)
        elif message.method == "notifications/cancelled":
            self._questions.discard(as_id(message.params.get("requestId")))
        if not message.is_reply:
            return True  # the ids of the server's own requests have nothing to do with the client's
        if call := self._unanswered.get(message.id):
            if not call.is_sent:
                return True  # a late reply to an earlier request with this id
            self._take_reply(call, message)
            if call.is_cancelled:
                return False
        return not self._batches.settle(message.id, message.line)

    def _take_reply(self, call: _Call, reply: Message) -> None:
        if call.is_cancelled and call not in self._withheld and "error" in reply.fields:
            return  # it may only acknowledge the cancellation, while a thread goes on writing
        self._stop_awaiting_reply(call)
        may_be_retried = not (call.is_cancelled or self._has_client_finished)
        if reply.result.get("resultType") == "input_required" and may_be_retried:
            self._awaiting_retry[call] = reply.result.get("requestState")
            call.set_timer(_SECONDS_TO_AWAIT_RETRY, self._give_up_on_retry)
        elif not self._tasks.follow(call.request, reply, partial(self._end, call)):
            self._end(call)

    def _fail(self, call: _Call, text: str) -> None:
        id = call.request.id
        assert id is not None
        self._end(call)
        if not self._batches.settle(id, line := error_line(id, CONNECTION_CLOSED, text)):
            self._to_client(line)

    def _stop_awaiting_reply(self, call: _Call) -> None:
        call.stop_timer()
        self._withheld.pop(call, None)
        if self._unanswered.get(call.request.id) is call:
            del self._unanswered[call.request.id]

    def _end(self, call: _Call) -> None:
        self._stop_awaiting_reply(call)
        self._awaiting_retry.pop(call, None)
        self._in_doubt.pop(call, None)
        self._give_up_turn(call)

    def _give_up_turn(self, call: _Call) -> None:
        if task := self._calls.pop(call, None):
            task.cancel()
        call.turn.leave()  # its task may not have begun
        self._call_ended.set()
