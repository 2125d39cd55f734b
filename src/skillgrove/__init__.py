"""Skillgrove gives AI agents the right skill on demand, over MCP and REST."""

__version__ = "0.1.0"
