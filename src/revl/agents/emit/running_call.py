"""One call as it is made: its result, what it recorded, and what would undo it."""

import inspect
import math
from collections.abc import Awaitable, Callable
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any

import anyio

from revl.agents.approval import Emitted, run_as
from revl.agents.binding import Wrapping
from revl.agents.claim import only_reads
from revl.agents.declaration import Call, is_async
from revl.agents.emit.saved_path import SavedPath, Saving
from revl.agents.file_paths import Folder, Root
from revl.agents.invoking import invoke
from revl.agents.shared_order import Hold, Party, inside, note_thread
from revl.agents.side_work import ending_side_work
from revl.agents.templates import FileUse
from revl.core.planner import Item

current: ContextVar["RunningCall | None"] = ContextVar("revl_running_call", default=None)
is_within_emit = ContextVar("revl_within_emit", default=False)  # true in an undo too
emitting_threads: list[int] = []  # one entry for each emit that is under way
_NOTHING = Item(())


class Interrupted(Exception):
    """The error of a call that did not finish, because its `emit` ended early."""


class Setting:
    """What the calls of one `emit` share."""

    def __init__(self, root: Folder) -> None:
        self.root = Root(root)
        self.context = copy_context()
        self.context.run(is_within_emit.set, True)
        self.threads = anyio.CapacityLimiter(math.inf)  # `limit` is the only cap
        self.saving = Saving()
        self.party: Party = set()
        self.outer = inside.get()  # the call that this emit is inside


class RunningCall:
    def __init__(self, call: Call, setting: Setting) -> None:
        if not isinstance(call, Call):
            raise TypeError(f"expected revl.call(function, arguments...), not {call!r}")
        self.call = call
        self.setting = setting
        self._made = made = call.unbound()
        self._is_async = is_async(made.function)
        self.declaration = made.declaration()
        arguments = self.declaration.arguments(made.args, made.kwargs)
        self._is_bound = arguments is not None
        self.claim = self.declaration.claim(arguments, setting.root)
        self.item = _NOTHING  # the claim, as it was resolved when the call started
        self.awaitable: Awaitable[Any] | None = None  # what a plain function left to await
        self.result: Any = None
        self.error: Exception | None = None
        self.audit: list[Any] = []
        self.compensations: list[Callable[[], Any]] = []
        self.saved: list[SavedPath] = []
        self.hold: Hold | None = None
        self.has_started = self.has_returned = self.is_in_doubt = False

    def resolve(self) -> Item:
        self.item = self.claim.resolve().item
        return self.item

    def take_hold(self) -> Hold:
        """Its place among the calls of other emits, and of gates."""
        self.hold = self.hold or Hold(self.setting.party, self.claim, self.setting.outer)
        return self.hold

    def leave(self) -> None:
        if hold := self.hold:
            self.hold = None
            hold.leave()

    def note_files_as_left(self) -> None:
        for saved in self.saved:
            saved.note_as_left()

    def written_paths(self) -> list[str]:
        """The file paths that the call is declared to change, as its arguments spell them."""
        arguments = self.declaration.arguments(self._made.args, self._made.kwargs)
        if self.item.uses is None or arguments is None:
            return []
        uses = (use for one in self.declaration.templates or () for use in one.fill(arguments))
        return [use.file for use in uses if isinstance(use, FileUse) and use.mode != "reads"]

    @property
    def could_end_in_doubt(self) -> bool:
        return callable(self.declaration.undo) and not self.declaration.idempotent

    @property
    def needs_only_a_thread(self) -> bool:
        if self._is_async or self.has_started:
            return False
        declaration = self.declaration
        return declaration.thread and not declaration.approval and declaration.timeout is None

    async def fire(self) -> None:
        """Make the call. An Exception becomes its `error`, and anything else is raised."""
        self._become_current()
        timeout = self.declaration.timeout
        try:
            if timeout is not None:
                await self._fire_within(timeout)
            elif self._is_async:
                self._note_return(await self._start())
            else:
                self._note_return(await (self.awaitable or self._invoke()))
        except Exception as error:
            self._note_failure(error)
        except BaseException:
            self._note_cut_off()
            raise

    def fire_on_this_thread(self) -> None:
        """As `fire`. If the function returns an awaitable, `fire` must then finish the call."""
        self._become_current()
        note_thread()
        try:
            result = self._start()
        except Exception as error:
            self._note_failure(error)
        except BaseException:
            self._note_cut_off()
            raise
        else:
            if inspect.isawaitable(result):
                self.awaitable = result
            else:
                self._note_return(result)

    def note_interruption(self) -> None:
        if self.error is None and not self.has_returned:
            what = "was cut off, and may have taken effect" if self.has_started else "did not start"
            self.error = Interrupted(f"{self.call!r} {what}")

    def _become_current(self) -> None:
        current.set(self)
        run_as(Emitted(self.declaration.approval))
        if self.hold:
            inside.set(self.hold)

    def _may_abandon(self) -> bool:
        """Nothing can stop a thread. Unless it only reads, later calls and undo wait for it."""
        return only_reads(self.item) and not self.declaration.undo

    async def _fire_within(self, timeout: float) -> None:
        with anyio.move_on_after(timeout) as limit:
            self._note_return(await self._invoke(self._may_abandon()))
        if not self.has_returned:
            self._note_cut_off()
        elif anyio.current_time() < limit.deadline:
            return
        what = "ran to its end" if self.has_returned else "was cut off"
        self.error = TimeoutError(f"{self.call!r} timed out after {timeout:g}s, and {what}")

    def _invoke(self, may_abandon: bool = False) -> Awaitable[Any]:
        in_thread = self.declaration.thread and not self._is_async
        return invoke(self._start, self.setting.threads, in_thread, may_abandon)

    def _start(self) -> Any:
        self.has_started = True  # not before: it may be cancelled while it waits for a thread
        try:
            result = self._made.function(*self._made.args, **self._made.kwargs)
        finally:
            self.note_files_as_left()
        return self._await(result) if inspect.isawaitable(result) else result

    async def _await(self, work: Awaitable[Any]) -> Any:
        try:
            return await ending_side_work(work, self._may_abandon)
        finally:
            self.note_files_as_left()

    # What is owed after each kind of ending follows the table for steps.

    def _note_return(self, result: Any) -> None:
        self.result, self.has_returned = result, True
        self._owe_undo()

    def _note_failure(self, error: Exception) -> None:
        self.error = error
        if self.has_started and self.declaration.idempotent and not self._was_refused(error):
            self._owe_undo()

    def _note_cut_off(self) -> None:
        self.is_in_doubt = self.has_started and self.could_end_in_doubt
        if self.has_started and self.declaration.idempotent:
            self._owe_undo()

    def _was_refused(self, error: Exception) -> bool:
        """Whether its arguments did not fit. Its undo would fail too, and block earlier undos."""
        undo = self.declaration.undo
        if self._is_bound or not (isinstance(error, TypeError) and callable(undo)):
            return False
        try:
            inspect.signature(undo, follow_wrapped=False).bind(
                *self._made.args, **self._made.kwargs
            )
        except (TypeError, ValueError):
            return True
        return self.declaration.wrapping is Wrapping.NONE

    def _owe_undo(self) -> None:
        if callable(undo := self.declaration.undo):
            self.compensations.append(partial(undo, *self._made.args, **self._made.kwargs))
