from typing import Annotated

from revl.cli.parsing import options
from revl.cli.parsing.parameters import Argument, Option

EXAMPLES = (
    "revl mcp -- npx -y @modelcontextprotocol/server-filesystem ~/project",
    "revl mcp --tools tools.toml -- python server.py",
)


def mcp(
    command: Annotated[list[str], Argument(metavar="CMD", help="The server's command, after --.")],
    tools: Annotated[
        str | None,
        Option(
            "--tools",
            metavar="FILE",
            help="A TOML file of [tools.NAME] tables, which say what each tool reads and writes.",
        ),
    ] = None,
    grace: Annotated[
        float | None,
        Option(
            "--grace",
            metavar="T",
            parser=options.time_limit,
            help="How long to wait for a call that was cancelled, or whose client left. "
            "Default: 5s.",
        ),
    ] = None,
) -> int:
    """Run an MCP server, and keep its tool calls in order.

    Give this to an MCP client as the server's command. Tools that the server marks as read-only
    overlap, and all others run alone, in order of arrival, so no edit is lost. It needs no
    manifest.
    """
    import gc

    from revl.agents.mcp.tools import Tools
    from revl.cli.sessions.mcp import run_session

    declared = Tools(tools)
    gc.enable()
    return run_session(command, declared, grace or 5.0)
