"""The supervisor's tasks and clock. They are asyncio's own, as anyio would add 15 ms to a boot."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any


class TaskGroup(asyncio.TaskGroup):
    def start_soon(self, work: Callable[..., Coroutine[Any, Any, object]], *arguments: Any) -> None:
        self.create_task(work(*arguments))


def current_time() -> float:
    return asyncio.get_running_loop().time()
