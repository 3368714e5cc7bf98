"""A wait in asyncio, trio or a thread, which any thread can end."""

import asyncio
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

Wait = Callable[[], Any]  # a task awaits what it returns
# It never blocks. It raises RuntimeError if the waiter's event loop has closed.
Wake = Callable[[], object]


def thread_wait(seconds: float = -1) -> tuple[Wait, Wake]:
    if _runs_event_loop():
        raise RuntimeError(
            "this call must wait for another, and a plain `with` would block the event loop "
            "that runs on this thread; write `async with gate.enter(...)`"
        )
    lock = threading.Lock()
    lock.acquire()
    return lambda: lock.acquire(timeout=seconds), lock.release


def _runs_event_loop() -> bool:
    with suppress(RuntimeError):
        return bool(asyncio.get_running_loop())
    with suppress(RuntimeError):
        return "trio" in sys.modules and bool(sys.modules["trio"].lowlevel.current_trio_token())
    return False


def task_wait() -> tuple[Wait, Wake]:
    # anyio's way into a loop from another thread blocks that thread, which may be a loop too.
    try:
        task = asyncio.current_task()
    except RuntimeError:
        task = None
    return _asyncio_wait(task.get_loop()) if task else _trio_wait()


def _asyncio_wait(loop: asyncio.AbstractEventLoop) -> tuple[Wait, Wake]:
    future = loop.create_future()
    thread = threading.get_ident()

    def settle() -> None:
        if not future.done():
            future.set_result(None)

    def wake() -> None:
        # Outside a task, as in a finalizer, the loop may be about to sleep and must be roused.
        if threading.get_ident() == thread and asyncio.current_task(loop):
            settle()
        else:
            loop.call_soon_threadsafe(settle)

    return lambda: future, wake


def _trio_wait() -> tuple[Wait, Wake]:
    import trio

    event, token = trio.Event(), trio.lowlevel.current_trio_token()
    return event.wait, lambda: token.run_sync_soon(event.set)
