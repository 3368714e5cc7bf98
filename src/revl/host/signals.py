"""Signals to a supervisor."""

import asyncio
import signal
from collections.abc import Callable


def on_request_to_exit(callback: Callable[[], None]) -> None:
    # Not the loop's own handlers: they miss a signal while exits have filled its wake-up socket.
    soon = asyncio.get_running_loop().call_soon_threadsafe
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: soon(callback))
