"""What each of a server's tools touches, from the user's file and the server's hints."""

from collections.abc import Iterator, Mapping
from typing import Any

from revl.agents.claim import Claim, only_reads
from revl.agents.declaration import Declaration
from revl.agents.gate.gate import Gate, ToolUse, Turn
from revl.agents.gate.tool_names import strays
from revl.agents.gate.tool_tables import DeclarationError, load_tools
from revl.agents.mcp.messages import Id, Message, as_object
from revl.agents.templates import Computed, FileUse, Template
from revl.core.errors import did_you_mean
from revl.core.planner import Use

_READ_ONLY = Declaration([Template("reads", "*")])
_ALONE = Declaration()  # unlike UNDECLARED, this keeps a tool from the entry for "*"


class _OnServer(Computed):
    """A template for which a path is any file, unless every server would resolve it alike.

    Only the server knows its folder, and some take `link/..` by its spelling.
    """

    def __init__(self, template: Template | Computed) -> None:
        self._template = template
        self.parameters = template.parameters

    def fill(self, arguments: Mapping[str, Any]) -> list[Use | FileUse]:
        return [
            Use(use.mode, ()) if isinstance(use, FileUse) and _is_unclear(use.file) else use
            for use in self._template.fill(arguments)
        ]


def _is_unclear(path: str) -> bool:
    return not path.startswith("/") or ".." in path.split("/")


class Tools:
    """Raises DeclarationError for a file that is wrong."""

    def __init__(self, file: str | None) -> None:
        self._file = file
        self._declared = load_tools(file)
        for name, declaration in self._declared.items():
            if declaration.approval:
                raise DeclarationError(
                    f"{file}: tools.{name}.approval: revl mcp cannot ask for approval; "
                    "set that in the MCP client"
                )
            if declaration.templates:
                wrapped = [_OnServer(template) for template in declaration.templates]
                self._declared[name] = declaration._replace(templates=[*wrapped])
        # No limit: the client has chosen how many calls to make at once.
        self._gate = Gate(self._declared, root="/", limit=None)
        self._hints: dict[str, Declaration | None] = {}
        self._list_requests: set[Id | None] = set()
        self._unchecked = self._declared.keys() - {"*"}
        self._maybe_meant: set[str] = set()  # by a mistyped name, so "*" must not declare them

    def enter(self, request: Message) -> tuple[Turn, bool]:
        """A request's turn, and whether it only reads."""
        use = self._use_of(request)
        widest = self._gate._claim(use._replace(arguments={}))
        return self._gate.enter(*use), only_reads(widest.resolve().item)

    def claim(self, request: Message) -> Claim:
        return self._gate._claim(self._use_of(request))

    def _use_of(self, request: Message) -> ToolUse:
        if request.method != "tools/call":
            return ToolUse("", {}, _READ_ONLY)
        name = request.params.get("name")
        name = name if isinstance(name, str) else ""
        hint = self._hints.get(name) or (_ALONE if name in self._maybe_meant else None)
        return ToolUse(name, as_object(request.params.get("arguments")), hint)

    def observe_client(self, message: Message) -> None:
        if message.method == "tools/list" and message.is_request:
            self._list_requests.add(message.id)

    def forget_request(self, id: Id | None) -> None:
        self._list_requests.discard(id)

    def observe_server(self, message: Message) -> list[str]:
        """Returns a warning for each declaration that a list shows not to fit, once."""
        if message.method == "notifications/tools/list_changed":
            self._hints.clear()
            self._list_requests.clear()  # their replies may be from before the change
        elif message.is_reply and message.id in self._list_requests:
            self._list_requests.remove(message.id)
            if isinstance(tools := message.result.get("tools"), list):
                named = [one for one in map(as_object, tools) if isinstance(one.get("name"), str)]
                for tool in named:
                    is_read_only = as_object(tool.get("annotations")).get("readOnlyHint") is True
                    self._hints[tool["name"]] = _READ_ONLY if is_read_only else None
                return list(self._misfits(named, not message.result.get("nextCursor")))
        return []

    def _misfits(self, tools: list[dict[str, Any]], is_last_page: bool) -> Iterator[str]:
        for tool in tools:
            if (name := tool["name"]) in self._unchecked:
                self._unchecked.remove(name)
                known = as_object(as_object(tool.get("inputSchema")).get("properties"))
                if not known:
                    continue
                templates = self._declared[name].templates or ()
                used = {one for template in templates for one in template.parameters}
                for one in sorted(used - known.keys()):
                    hint = did_you_mean(one, known)
                    yield f"{self._file}: tools.{name}: the tool has no argument '{one}'{hint}"
        if is_last_page:
            found = list(strays(self._declared, self._hints))
            self._maybe_meant = {tool for stray in found for tool in stray.lookalikes}
            for stray in found:
                if stray.name in self._unchecked and not self._declared[stray.name].optional:
                    self._unchecked.remove(stray.name)
                    yield f"{self._file}: the server lists no tool '{stray.name}'{stray.hint}"
