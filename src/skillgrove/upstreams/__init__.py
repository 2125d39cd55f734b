"""Other MCP servers: connecting to them, pinning their tools and calling them."""
