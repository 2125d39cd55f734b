"""Wiring, and the two interfaces: MCP and REST."""
