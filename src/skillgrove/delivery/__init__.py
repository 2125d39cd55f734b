"""What a caller may discover and load. REST and MCP read through nothing else."""
