"""One call as it is made: its result, what it recorded, and what would undo it."""

import math
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any

import anyio

from revl.calls.declaration import Call, declaration_of, is_async
from revl.calls.invoking import invoke
from revl.calls.saved_path import Makers
from revl.planner import Item

current: ContextVar["Firing | None"] = ContextVar("revl_firing", default=None)
emitting_threads: list[int] = []  # one entry for each emit that is under way
_NOTHING = Item(())


class Interrupted(Exception):
    """The error of a call that did not finish, because its `emit` ended early."""


class Setting:
    """What the calls of one `emit` share."""

    def __init__(self, root: str | None) -> None:
        self.root = root  # None is the current folder
        self.context = copy_context()
        self.threads = anyio.CapacityLimiter(math.inf)  # `limit` is the only cap
        self.makers: Makers = {}


class Firing:
    __slots__ = (
        "_made",
        "audit",
        "call",
        "compensations",
        "declaration",
        "error",
        "has_returned",
        "has_started",
        "is_in_doubt",
        "item",
        "result",
        "setting",
    )

    def __init__(self, call: Call, setting: Setting) -> None:
        if not isinstance(call, Call):
            raise TypeError(f"expected revl.call(function, arguments...), not {call!r}")
        self.call = call
        self.setting = setting
        self._made = call.unbound()
        self.declaration = declaration_of(self._made.function)
        self.item = _NOTHING
        self.result: Any = None
        self.error: Exception | None = None
        self.audit: list[Any] = []
        self.compensations: list[Callable[[], Any]] = []
        self.has_started = self.has_returned = False
        self.is_in_doubt = False

    def resolve(self, root: str) -> Item:
        """A call whose arguments do not fit will only fail, and so touches nothing."""
        try:
            arguments = self.declaration.arguments(self._made.args, self._made.kwargs)
            self.item = self.declaration.item(arguments, root)
        except (TypeError, ValueError) as error:
            self.error = type(error)(f"{self.call!r}: {error}")
        return self.item

    @property
    def could_end_in_doubt(self) -> bool:
        return callable(self.declaration.undo) and not self.declaration.idempotent

    async def fire(self) -> None:
        """What is then owed follows the table for steps."""
        current.set(self)
        function, args, kwargs = self._made.function, self._made.args, self._made.kwargs
        try:
            if is_async(function):
                self.has_started = True
                self.result = await function(*args, **kwargs)
            else:
                self.result = await invoke(self._call_plain, self.setting.threads)
        except BaseException as error:
            is_cut_off = not isinstance(error, Exception)
            self.is_in_doubt = self.has_started and is_cut_off and self.could_end_in_doubt
            if self.has_started and self.declaration.idempotent:
                self._owe_undo()
            raise
        self.has_returned = True
        self._owe_undo()

    def note_interruption(self) -> None:
        if self.error is None and not self.has_returned:
            what = "was cut off, and may have taken effect" if self.has_started else "did not start"
            self.error = Interrupted(f"{self.call!r} {what}")

    def _call_plain(self) -> Any:
        self.has_started = True  # not before: it may be cancelled while it waits for a thread
        return self._made.function(*self._made.args, **self._made.kwargs)

    def _owe_undo(self) -> None:
        if callable(undo := self.declaration.undo):
            self.compensations.append(partial(undo, *self._made.args, **self._made.kwargs))
