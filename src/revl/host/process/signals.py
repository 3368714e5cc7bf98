"""Signals to a supervisor."""

import asyncio
import signal
from collections.abc import Callable, Iterable


def on_signals(numbers: Iterable[int], callback: Callable[[], None]) -> None:
    # Not the loop's own handlers: they miss a signal while exits have filled its wake-up socket.
    soon = asyncio.get_running_loop().call_soon_threadsafe
    for number in numbers:
        signal.signal(number, lambda *_: soon(callback))
