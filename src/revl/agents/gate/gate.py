"""Holds each call until the earlier ones that conflict with it have left."""

import inspect
import threading
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, Self, cast

from revl.agents import shared_order
from revl.agents.approval import NotApproved, callers, check_answer, run_as
from revl.agents.claim import Claim, only_reads
from revl.agents.declaration import UNDECLARED, Approve, Call, Declaration, is_async
from revl.agents.file_paths import Folder, Root
from revl.agents.gate.tool_tables import Tools, load_tools
from revl.agents.waking import Wait, Wake, task_wait, thread_wait
from revl.core.planner.admission import Admission, Ticket, check_limit


class ToolUse(NamedTuple):
    name: str
    arguments: Mapping[str, Any] | None
    declaration: Declaration | None  # the tool's own


class _Place:
    """The gate's side of a turn. It does not refer to the turn, so a dropped turn is noticed."""

    __slots__ = ("gate", "hold", "inner", "is_approved", "is_held", "ticket", "wake")

    def __init__(self, gate: "Gate") -> None:
        self.gate = gate
        self.ticket: Ticket[_Place] | None = None  # None once it has left
        self.inner: Admission[_Place] | None = None  # of the calls that enter inside this one
        self.is_held = self.is_approved = False
        self.hold: shared_order.Hold | None = None  # keeps it apart from the calls of emits
        self.wake: Wake | None = None


class Gate:
    """Orders tool calls from any number of tasks, event loops and threads.

    `tools` maps names to declarations, lists decorated functions, or names a TOML file. File paths
    start from `root`, and at most `limit` calls are held at once. `approve` is asked about each
    call that needs approval, and without it such a call is refused.
    """

    def __init__(
        self,
        tools: Tools = None,
        *,
        root: Folder = None,
        limit: int | None = 4,
        approve: Approve | None = None,
    ) -> None:
        check_limit(limit)
        self._tools = load_tools(tools)
        self._root = Root(root)
        self._limit = limit
        self._approve = approve
        self._admission: Admission[_Place] = Admission(limit)
        self._lock = threading.Lock()
        self._leaving: deque[_Place] = deque()

    def declaration_for(self, name: str, declaration: Declaration | None = None) -> Declaration:
        """The table's entry, else the tool's own `declaration`, else the entry for "*".

        Approval is kept from the tool's own declaration, and from "*" for a tool with no entry.
        """
        own = declaration or UNDECLARED
        found = self._tools.get(name, UNDECLARED)
        if found is not UNDECLARED:
            return found._replace(approval=True) if own.approval else found
        if name in self._tools:
            return own
        rest = self._tools.get("*", UNDECLARED)
        if own is UNDECLARED:
            return rest
        return own._replace(approval=True) if rest.approval else own

    def enter(
        self,
        name: str,
        arguments: Mapping[str, Any] | None,
        declaration: Declaration | None = None,
    ) -> "Turn":
        """Take a place in the order now. `async with` or `with` then waits for the turn."""
        return self._enter(ToolUse(name, arguments, declaration))

    def _enter(
        self, use: ToolUse, is_approved: bool = False, function: Callable[..., Any] | None = None
    ) -> "Turn":
        """An adapter has its framework ask for approval, and passes the answer on."""
        name, arguments, own = use
        known = arguments if type(arguments) is dict or isinstance(arguments, Mapping) else None
        declaration = self.declaration_for(name, own)
        claim = declaration.claim(known, self._root)
        shared_order.note_use_of_gate()
        place = _Place(self)
        place.is_approved = is_approved
        turn = Turn(place)
        if declaration.approval and not is_approved:
            turn._question = Call(function or _block, (), known or {}, name)
        try:
            with self._lock:
                self._remove_leaving()
                place.ticket = self._current_admission().add(place, claim, is_present=False)
        finally:
            self._see_off()
        return turn

    def _claim(self, use: ToolUse) -> Claim:
        """What a call touches, with its paths as they lead now."""
        claim = self.declaration_for(use.name, use.declaration).claim(use.arguments, self._root)
        claim.resolve()
        return claim

    async def run(
        self, name: str, arguments: Mapping[str, Any], function: Callable[..., Any]
    ) -> Any:
        """Wait for the call's turn, and return `function(**arguments)`.

        A plain function runs in a thread. Once that has started, a cancellation waits for its end.
        """
        # These load anyio, which `revl mcp` does without.
        from revl.agents.invoking import invoke
        from revl.agents.shielding import Starting, keeping_its_place
        from revl.agents.side_work import within

        async def held(starting: Starting) -> Any:
            async with turn:
                await starting()
                work = invoke(call, in_thread=is_threaded)
                timeout = None if is_threaded else own.timeout
                return await within(timeout, name, work, turn._only_reads)

        call, is_threaded = partial(function, **arguments), not is_async(function)
        own = Call(function, (), arguments).declaration()
        turn = self._enter(ToolUse(name, arguments, own), function=function)
        try:
            return await keeping_its_place(held, is_threaded)
        finally:
            turn.leave()

    def _current_admission(self) -> Admission[_Place]:
        for outer in callers.get():
            if isinstance(outer, _Place) and outer.gate is self and outer.is_held:
                if outer.inner is None:  # with slots of its own, as the outer call has taken one
                    outer.inner = Admission(self._limit)
                return outer.inner
        return self._admission

    def _arrive(self, place: _Place, make_wait: Callable[[], tuple[Wait, Wake]]) -> Wait | None:
        """Returns what to wait on, unless the turn has already come."""
        try:
            with self._lock:
                self._remove_leaving()
                if place.ticket is None:
                    return None
                admission = place.ticket.admission
                admission.arrive(place.ticket)
                self._admit(admission)
                if place.is_held:
                    return None
                wait, place.wake = make_wait()
                return wait
        finally:
            self._see_off()

    def _leave(self, place: _Place) -> None:
        # The garbage collector can bring a thread here while it has the lock, so never wait for
        # it. Whoever has the lock sees off the queued places after releasing it.
        self._leaving.append(place)
        self._see_off()

    def _see_off(self) -> None:
        while self._leaving and self._lock.acquire(False):
            try:
                self._remove_leaving()
            finally:
                self._lock.release()

    def _remove_leaving(self) -> None:
        while self._leaving:
            place = self._leaving.popleft()
            ticket, inner = place.ticket, place.inner
            if ticket is None:
                continue
            place.ticket, place.inner, place.is_held = None, None, False
            if place.hold:
                place.hold.leave()
            ticket.admission.finish(ticket, inner)
            self._wake(place)
            self._admit(ticket.admission)

    def _admit(self, admission: Admission[_Place]) -> None:
        while ticket := admission.take():
            ticket.owner.is_held = True
            self._wake(ticket.owner)

    def _wake(self, place: _Place) -> None:
        wake, place.wake = place.wake, None
        if wake:
            try:
                wake()
            except RuntimeError:  # its event loop has closed, so it will never leave by itself
                self._leaving.append(place)


def _block(**_: Any) -> None:
    """Stands for the function of a call that `enter` holds, as the gate is not given one."""


class Turn:
    """One call's place at a gate, for one `async with` or `with`."""

    __slots__ = ("__weakref__", "_is_used", "_place", "_question")

    def __init__(self, place: _Place) -> None:
        self._place = place
        self._is_used = False
        self._question: Call | None = None  # what `approve` is asked, once the turn has come

    def leave(self) -> None:
        """Give up the place, whether or not its turn has come. A second call does nothing."""
        if self._place.ticket is not None:
            self._place.gate._leave(self._place)

    async def __aenter__(self) -> Self:
        self._use()
        try:
            if wait := self._place.gate._arrive(self._place, task_wait):
                await wait()
            if hold := self._hold_to_wait_for():
                await hold.wait()
            if self._question:
                from revl.agents.invoking import invoke

                self._take_answer(await invoke(self._asking(self._question)))
        except BaseException:
            self.leave()
            raise
        return self._hold()

    def __enter__(self) -> Self:
        self._use()
        try:
            if wait := self._place.gate._arrive(self._place, thread_wait):
                wait()
            if hold := self._hold_to_wait_for():
                hold.wait_in_thread()
            if self._question:
                answer = self._asking(self._question)()
                if inspect.iscoroutine(answer):
                    answer.close()
                    raise TypeError("`approve` is async, so write `async with gate.enter(...)`")
                self._take_answer(answer)
        except BaseException:
            self.leave()
            raise
        return self._hold()

    async def __aexit__(self, *_: object) -> None:
        self.leave()

    def __exit__(self, *_: object) -> None:
        self.leave()

    def __del__(self) -> None:
        self.leave()

    def _only_reads(self) -> bool:
        ticket = self._place.ticket
        return ticket is not None and only_reads(ticket.item)

    def _asking(self, question: Call) -> Callable[[], Any]:
        if (approve := self._place.gate._approve) is None:
            raise NotApproved(f"{question!r} needs approval, and the gate has no `approve`")
        self._hold()  # the callback may use the gate
        return partial(approve, question)

    def _take_answer(self, answer: object) -> None:
        check_answer(self._question, answer)
        self._place.is_approved = True

    def _use(self) -> None:
        if self._is_used:
            raise RuntimeError("a turn is used once; call gate.enter again")
        self._is_used = True

    def _hold_to_wait_for(self) -> shared_order.Hold | None:
        place = self._place
        if (ticket := place.ticket) is None or place.hold:  # a retry has its hold already
            return None
        claim = cast("Claim", ticket.claim)
        hold = place.hold = shared_order.Hold(shared_order.GATES, claim, shared_order.inside.get())
        if place.ticket is None:  # another thread gave the turn up just now
            hold.leave()
        return None if hold.is_running else hold

    def _hold(self) -> Self:
        if not self._place.is_held:
            raise RuntimeError("this turn was given up with leave(); call gate.enter again")
        shared_order.inside.set(self._place.hold)
        # Never reset: a turn may end in another context, and a place that has left is skipped.
        run_as(self._place)
        return self
