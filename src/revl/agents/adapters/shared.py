"""What the adapters for agent frameworks share."""

import json
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from revl.agents.declaration import Declaration
from revl.agents.emit.emitting import Root
from revl.agents.gate.gate import Gate
from revl.agents.gate.tool_tables import Tools

Declarations = Gate | Tools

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


class NameCheck:
    """Compares a table with an agent's tools, which may change from call to call."""

    def __init__(self, gate: Gate, is_shared: bool) -> None:
        self._gate, self._is_shared = gate, is_shared
        self._warned: set[str] = set()

    def __call__(self, tools: Iterable[str], declared: Callable[[str], Declaration]) -> None:
        for stray in self._gate._check_names(tools, declared, self._is_shared):
            # A shared gate names other agents' tools, and a tool may yet appear.
            if not self._is_shared and stray.name not in self._warned:
                self._warned.add(stray.name)
                text = f"revl: tools.{stray.name}: the agent has no such tool{stray.hint}"
                warnings.warn(text, stacklevel=3)


def parsed(text: str) -> dict[str, Any]:
    """Without arguments a call covers all that its templates could name."""
    try:
        arguments = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}
