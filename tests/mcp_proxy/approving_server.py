"""A server on the official package, whose one write asks the user first."""

from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from mcp.types import ToolAnnotations
from pydantic import BaseModel

server = MCPServer("approving", log_level="ERROR")


class Approval(BaseModel):
    is_approved: bool


def ask(text: str) -> Approval | Elicit[Approval]:
    return Elicit("May I?", Approval) if text == "risky" else Approval(is_approved=True)


@server.tool()
async def append(path: str, text: str, approval: Annotated[Approval, Resolve(ask)]) -> None:
    if approval.is_approved:
        Path(path).write_text(f"{Path(path).read_text()} {text}")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def read(path: str) -> str:
    return Path(path).read_text()


server.run()
