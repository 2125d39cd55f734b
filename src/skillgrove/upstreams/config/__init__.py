"""Reading `--mcp-config`: the file of MCP servers that a client already has, in any client's spelling."""
