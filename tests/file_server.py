"""The reference MCP file server, which `.ci/run` installs, and the official client."""

from mcp import Client, StdioServerParameters
from sandbox import EXAMPLES, REVL, ROOT

PROGRAM = ROOT / ".npm-tools/node_modules/.bin/mcp-server-filesystem"
MISSING = "the reference MCP file server is missing; .ci/run has the command that installs it"
PROXY = [*REVL, "mcp", "--"]
PROXY_WITH_TOOLS = [*REVL, "mcp", "--tools", EXAMPLES / "mcp-files/tools.toml", "--"]


def connect(box, *words, **options):
    program, *arguments = map(str, words)
    env = box.env | {"OTEL_SDK_DISABLED": "true"}
    server = StdioServerParameters(command=program, args=arguments, env=env, cwd=box.base)
    return Client(server, **options)


def edit(client, path, old, new):
    edits = [{"oldText": old, "newText": new}]
    return client.call_tool("edit_file", {"path": str(path), "edits": edits})
