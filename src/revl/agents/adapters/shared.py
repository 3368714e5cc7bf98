"""What the adapters for agent frameworks share."""

import json
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from revl.agents.declaration import UNDECLARED, Declaration
from revl.agents.file_paths import Folder
from revl.agents.gate.gate import Gate
from revl.agents.gate.tool_names import strays
from revl.agents.gate.tool_tables import DeclarationError, Tools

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


class AgentGate:
    """An agent's own gate, or one that it shares with others."""

    def __init__(self, declarations: Declarations, root: Folder, limit: int | None) -> None:
        if not isinstance(declarations, Gate):
            self.gate = Gate(declarations, root=root, limit=limit)
        elif root is None and limit == DEFAULT_LIMIT:
            self.gate = declarations
        else:
            raise TypeError("a shared gate has its own `root` and `limit`; give them to revl.Gate")
        self._is_shared = self.gate is declarations
        self._warned: set[str] = set()

    def needs_approval(self, name: str, own: Declaration) -> bool:
        return self.gate.declaration_for(name, own).approval

    def check_names(self, tools: Iterable[str], declared: Callable[[str], Declaration]) -> None:
        """Warns of each name in the table that no tool has now, or raises if it does harm."""
        table = self.gate._tools
        found = list(strays(table, tools))
        for name, lookalikes, _ in found:
            for tool in lookalikes:
                if harm := self._harm(table[name], tool, declared(tool)):
                    raise DeclarationError(
                        f"tools.{name}: the agent has no such tool, and its tool '{tool}' {harm}; "
                        f"correct the name or, if these are two tools, give '{tool}' an entry too"
                    )
        required = [stray for stray in found if not table[stray.name].optional]
        for stray in required:
            if table[stray.name].approval:
                raise DeclarationError(
                    f"tools.{stray.name}: this asks for approval, but the agent has no such tool; "
                    f"correct the name or, if the tool may be absent, set `optional`{stray.hint}"
                )
        for stray in required:
            # A shared gate names other agents' tools, and a tool may yet appear.
            if not self._is_shared and stray.name not in self._warned:
                self._warned.add(stray.name)
                text = f"revl: tools.{stray.name}: the agent has no such tool{stray.hint}"
                warnings.warn(text, stacklevel=3)

    def _harm(self, entry: Declaration, tool: str, own: Declaration) -> str:
        """What happens to a tool, if this entry was meant for it."""
        used = self.gate.declaration_for(tool, own)
        if entry.approval and not used.approval:
            return "would run without approval"
        if own is UNDECLARED and used.templates is not None:
            return 'would be declared by "*"'
        return "has no declaration" if own is UNDECLARED and not self._is_shared else ""


def parsed(text: str) -> dict[str, Any]:
    """Without arguments a call covers all that its templates could name."""
    try:
        arguments = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}
