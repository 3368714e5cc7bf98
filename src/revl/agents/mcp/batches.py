"""The replies to a batch whose members went to the server one by one."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from revl.agents.mcp.messages import Id, batch_line


class _Batch(NamedTuple):
    awaited: set[Id]
    replies: list[bytes]


class Batches:
    def __init__(self, to_client: Callable[[bytes], None]) -> None:
        self._to_client = to_client
        self._by_id: dict[Id, _Batch] = {}

    def open(self, ids: Iterable[Id]) -> None:
        batch = _Batch(set(ids) - self._by_id.keys(), [])
        self._by_id |= dict.fromkeys(batch.awaited, batch)

    def settle(self, id: Id | None, reply: bytes | None) -> bool:
        """Tell whether the request was in a batch. A cancelled one has no reply."""
        if id is None or (batch := self._by_id.pop(id, None)) is None:
            return False
        batch.awaited.remove(id)
        if reply:
            batch.replies.append(reply)
        if batch.replies and not batch.awaited:
            self._to_client(batch_line(batch.replies))
        return True
