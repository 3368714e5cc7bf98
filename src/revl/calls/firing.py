"""One call as it is made: its result, what it recorded, and what would undo it."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

import anyio

from revl.calls.declaration import Call, declaration_of, is_async
from revl.calls.invoking import invoke
from revl.planner import Item

_current: ContextVar["Firing | None"] = ContextVar("revl_firing", default=None)
_NOTHING = Item(())


def record(value: Any) -> None:
    """Add a value to the report's audit. Outside `emit` this does nothing."""
    if firing := _current.get():
        firing.audit.append(value)


def on_undo(compensation: Callable[[], Any]) -> None:
    """Have this run if the current call is undone. Outside `emit` this does nothing."""
    if not callable(compensation):
        raise TypeError(f"on_undo takes a function of no arguments, not {compensation!r}")
    if firing := _current.get():
        firing.compensations.append(compensation)


class Firing:
    __slots__ = (
        "_made",
        "audit",
        "call",
        "compensations",
        "declaration",
        "error",
        "has_started",
        "is_in_doubt",
        "item",
        "result",
    )

    def __init__(self, call: Call) -> None:
        if not isinstance(call, Call):
            raise TypeError(f"expected revl.call(function, arguments...), not {call!r}")
        self.call = call
        self._made = call.unbound()
        self.declaration = declaration_of(self._made.function)
        self.item = _NOTHING
        self.result: Any = None
        self.error: Exception | None = None
        self.audit: list[Any] = []
        self.compensations: list[Callable[[], Any]] = []
        self.has_started = False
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

    async def fire(self, threads: anyio.CapacityLimiter) -> None:
        """What is then owed follows the table for steps."""
        _current.set(self)
        function, args, kwargs = self._made.function, self._made.args, self._made.kwargs
        try:
            if is_async(function):
                self.has_started = True
                self.result = await function(*args, **kwargs)
            else:
                self.result = await invoke(self._call_plain, threads)
        except BaseException as error:
            is_cut_off = not isinstance(error, Exception)
            self.is_in_doubt = self.has_started and is_cut_off and self.could_end_in_doubt
            if self.has_started and self.declaration.idempotent:
                self._owe_undo()
            raise
        self._owe_undo()

    def _call_plain(self) -> Any:
        self.has_started = True  # not before: it may be cancelled while it waits for a thread
        return self._made.function(*self._made.args, **self._made.kwargs)

    def _owe_undo(self) -> None:
        if callable(undo := self.declaration.undo):
            self.compensations.append(partial(undo, *self._made.args, **self._made.kwargs))
