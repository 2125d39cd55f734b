"""Searching Skillgrove and FastMCP through MCP."""

import json
import time

from rig import wire
from rig.bench import UPSTREAM


def anything(_):
    """For `holds`, where finding nothing is a poor answer but not a wrong one."""
    return True


def tool_search(query, limit, holds=bool):
    return wire.call("tool_search", {"query": query, "limit": limit}, parse=_names("tools"), holds=holds)


def skill_search(query, limit, holds=bool):
    return wire.call("list_skills", {"query": query, "limit": limit}, parse=_names("skills"), holds=holds)


def fastmcp_search(query, holds=bool):
    def names(result):  # A result that is empty has no text.
        return [tool["name"] for tool in result["structuredContent"]["result"]]

    return wire.rpc("tools/call", {"name": "search_tools", "arguments": {"query": query}}, pick=names, holds=holds)


def served_tools(server, patience=120):
    """How many of the upstream's tools are served, once it has listed them."""
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        if total := server.ask(wire.call("tool_search", {"query": f"server:{UPSTREAM}"}))["total"]:
            return total
        time.sleep(0.1)
    raise TimeoutError(f"The upstream listed no tools in {patience} s.")


def _names(field):
    return lambda text: [entry["name"] for entry in json.loads(text)[field]]
