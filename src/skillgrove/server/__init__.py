"""Wiring, and the three interfaces: MCP, REST and the console."""
