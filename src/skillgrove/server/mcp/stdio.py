"""MCP over standard input and output, for the person who started the process."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
from mcp.server import NotificationOptions
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

from skillgrove.access.policy import LOCAL_USER
from skillgrove.errors import SkillgroveError
from skillgrove.packages.surfaces import Surface
from skillgrove.server.mcp import tool_list
from skillgrove.server.mcp.lines import Lines
from skillgrove.server.mcp.server import Asker, build_server
from skillgrove.server.replay import Replay
from skillgrove.server.service import Service
from skillgrove.server.signals import stop_signals


def run(service: Service, surface: Surface, tree: str | None) -> None:
    """Serve until the client closes standard input, or the process is told to stop."""
    library = service.library
    view = partial(library.view, LOCAL_USER, surface, tree)
    bus = InMemorySubscriptionBus()
    server = build_server(lambda: Asker(view()), ListenHandler(bus))

    def lean() -> object:
        try:
            return tool_list.lean(view())
        except SkillgroveError:  # Its tree has gone, which each request now says.
            return None

    async def announce_changes(pipes: Lines) -> None:
        changed, loop = asyncio.Event(), asyncio.get_running_loop()
        library.on_change = partial(loop.call_soon_threadsafe, changed.set)  # type: ignore[assignment]
        listed = lean()
        try:
            while await changed.wait():
                changed.clear()
                if listed != (listed := lean()):
                    await bus.publish(ToolsListChanged())
                    await pipes.announce_tools()
        finally:
            library.on_change = lambda: None

    async def serve() -> None:
        pipes: Any = Lines(Replay(library, service.setup.limits.max_cache_bytes))
        options = server.create_initialization_options(NotificationOptions(tools_changed=True))
        view()  # An unknown tree is refused at once.
        async with service.running(), anyio.create_task_group() as tasks:
            for stop_signal in stop_signals():
                with suppress(NotImplementedError):  # Windows
                    asyncio.get_running_loop().add_signal_handler(stop_signal, tasks.cancel_scope.cancel)
            tasks.start_soon(announce_changes, pipes)
            async with stdio_server(pipes, pipes) as (incoming, outgoing):
                await server.run(incoming, outgoing, options)
            tasks.cancel_scope.cancel()

    asyncio.run(serve())
