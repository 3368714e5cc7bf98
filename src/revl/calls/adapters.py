"""What the adapters for agent frameworks share."""

from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

import anyio
import anyio.lowlevel

from revl.calls.declaration import UNDECLARED, Call, Declaration, declaration_of
from revl.calls.emitting import Root
from revl.calls.gate import Gate
from revl.calls.shielding import cancellation_test, in_own_task
from revl.calls.tool_tables import Tools

T = TypeVar("T")
Declarations = Gate | Tools
Starting = Callable[[], Awaitable[None]]

DEFAULT_LIMIT = 4
# For a tool whose function the framework hides: it may be one that needs approval.
UNREADABLE = Declaration(approval=True)


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"this adapter needs revl's extra '{extra}' ({error}); "
            f"in revl's folder, run: pip install '.[{extra}]'",
            name=error.name,
        ) from error


def gate_for(declarations: Declarations, root: Root, limit: int | None) -> Gate:
    if not isinstance(declarations, Gate):
        return Gate(declarations, root=root, limit=limit)
    if root is not None or limit != DEFAULT_LIMIT:
        raise TypeError("a shared gate has its own `root` and `limit`; give them to revl.Gate")
    return declarations


def declared_on(*functions: Any) -> Declaration:
    """The declaration on any of a tool's functions, seen through partials and callable objects."""
    found = [
        declaration
        for function in functions
        if function is not None
        for inner in [Call(function, (), {}).unbound().function]
        for declaration in map(declaration_of, (function, inner, type(inner).__call__))
        if declaration is not UNDECLARED
    ]
    return max(found, key=lambda declaration: declaration.approval, default=UNDECLARED)


async def keeping_its_place(work: Callable[[Starting], Awaitable[T]], is_threaded: bool) -> T:
    """Run a call that waits at the gate, awaits the function that it is given, and starts its tool.

    Cancelling an await does not stop a thread. So once a threaded tool has started, a cancellation
    waits for its end, and the call keeps its place.
    """
    if not is_threaded:
        return await work(anyio.lowlevel.checkpoint_if_cancelled)
    is_cancelled, scope = cancellation_test(), anyio.CancelScope()
    outcome: Future[T] = Future()

    async def starting() -> None:
        if is_cancelled():  # and it has yet to reach this task
            await anyio.sleep_forever()
        scope.shield = True

    async def run() -> None:
        with scope:
            try:
                outcome.set_result(await work(starting))
            except Exception as error:  # a task group would change its cause
                outcome.set_exception(error)

    await in_own_task(run)
    if not outcome.done():  # the tool itself raised a cancellation
        raise anyio.get_cancelled_exc_class()
    return outcome.result()
