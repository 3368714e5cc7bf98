"""The rules of `revl mcp`: a gate between an MCP client and server. It knows no process or pipe."""
