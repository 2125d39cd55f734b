"""MCP over standard input and output, for the person who started the process."""

import anyio
from mcp.server.stdio import stdio_server

from skillgrove.access.policy import LOCAL_USER
from skillgrove.delivery.library import Library
from skillgrove.packages.traits import Surface
from skillgrove.server.mcp.server import build_server


def run(library: Library, surface: Surface) -> None:
    """Serve until the client closes standard input."""
    server = build_server(lambda _: library.view(LOCAL_USER, surface))

    async def serve() -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(serve)
