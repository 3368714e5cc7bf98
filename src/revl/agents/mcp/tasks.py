"""Calls that a server answers with a task, and goes on with in the background.

Revision 2025-11-25 nests the task in the result. The extension of 2026-07-28 spreads it out.
"""

import asyncio
import itertools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from revl.agents.mcp.messages import Id, Message, as_object, line_of

_FINAL = ("completed", "failed", "cancelled")
_NOTIFICATIONS = ("notifications/tasks/status", "notifications/tasks")
# Since 2026-07-28 each request must say these.
_ENVELOPE = [
    f"io.modelcontextprotocol/{key}"
    for key in ("protocolVersion", "clientInfo", "clientCapabilities")
]


class _Task(NamedTuple):
    params: dict[str, Any]  # of `tasks/get`
    pause: float
    on_end: list[Callable[[], None]]


class Tasks:
    """Asks the server how each is doing, as a client may be waiting for a later call instead."""

    def __init__(self, to_server: Callable[[bytes], None]) -> None:
        self._to_server = to_server
        self._running: dict[str, _Task] = {}
        self._polls: dict[Id | None, str] = {}
        self._ids = map(f"revl-{os.urandom(8).hex()}-{{}}".format, itertools.count())

    def follow(self, request: Message, reply: Message, on_end: Callable[[], None]) -> bool:
        """Tell whether the reply started a task that has yet to end."""
        result = reply.result
        task = result if result.get("resultType") == "task" else as_object(result.get("task"))
        name = task.get("taskId")
        if not isinstance(name, str) or task.get("status") in _FINAL:
            return False
        if name not in self._running:
            meta = as_object(request.params.get("_meta"))
            envelope = {key: meta[key] for key in _ENVELOPE if key in meta}
            params = {"taskId": name} | ({"_meta": envelope} if envelope else {})
            advised = task.get("pollIntervalMs", task.get("pollInterval"))
            pause = min(max(advised, 50), 5000) / 1000 if isinstance(advised, int | float) else 1
            self._running[name] = _Task(params, pause, [])
            self._poll_later(name)
        self._running[name].on_end.append(on_end)
        return True

    def observe(self, message: Message) -> bool:
        """Tell whether it answers a request of revl's own, which the client must not see."""
        if message.is_reply and message.id in self._polls:
            name = self._polls.pop(message.id)
            if message.result.get("status", "failed") in _FINAL:  # an error: the task has expired
                self._end(name)
            else:
                self._poll_later(name)
            return True
        task = message.params if message.method in _NOTIFICATIONS else message.result
        if isinstance(task.get("taskId"), str) and task.get("status") in _FINAL:
            self._end(task["taskId"])
        return False

    def _poll_later(self, name: str) -> None:
        if task := self._running.get(name):
            asyncio.get_running_loop().call_later(task.pause, self._poll, name)

    def _poll(self, name: str) -> None:
        if task := self._running.get(name):
            self._polls[id := next(self._ids)] = name
            self._to_server(line_of(id=id, method="tasks/get", params=task.params))

    def _end(self, name: str) -> None:
        if task := self._running.pop(name, None):
            for on_end in task.on_end:
                on_end()
