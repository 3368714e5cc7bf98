"""An MCP server in this process, and its tools as each framework takes them."""

from contextlib import asynccontextmanager


@asynccontextmanager
async def serving(functions):
    from mcp import Client
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("files", log_level="ERROR")
    for function in functions:
        server.add_tool(function)
    async with Client(server) as client:
        yield client


def openai_server(client):
    from agents.mcp import MCPServer

    class Connected(MCPServer):
        name = "files"
        connect = cleanup = list_prompts = get_prompt = None

        async def list_tools(self, run_context=None, agent=None):
            return (await client.list_tools()).tools

        async def call_tool(self, tool_name, arguments, meta=None):
            return await client.call_tool(tool_name, arguments)

    return Connected()


def pydantic_toolset(client):
    """As `MCPToolset`, which needs a package that the tests do without."""
    import pydantic_ai as ai
    from pydantic_core import SchemaValidator, core_schema

    class Connected(ai.AbstractToolset):
        id = "files"

        async def get_tools(self, ctx):
            return {
                tool.name: ai.ToolsetTool(
                    toolset=self,
                    tool_def=ai.ToolDefinition(
                        name=tool.name, parameters_json_schema=tool.input_schema
                    ),
                    max_retries=0,
                    args_validator=SchemaValidator(core_schema.any_schema()),
                )
                for tool in (await client.list_tools()).tools
            }

        async def call_tool(self, name, tool_args, ctx, tool):
            return (await client.call_tool(name, tool_args)).content[0].text

    return Connected()
