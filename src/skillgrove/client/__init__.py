"""What runs on the caller's side: the REST client, saved logins and MCP client configuration."""
