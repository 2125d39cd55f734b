"""MCP over standard input and output, on a server or an edge."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

import anyio
import mcp_types as types
from mcp.server import NotificationOptions
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

from skillgrove.server.mcp.lines import Lines, Memory
from skillgrove.server.mcp.server import build_server
from skillgrove.server.mcp.source import Context, Source
from skillgrove.server.signals import stop_signals


async def serve(
    source: Callable[[], Source],
    tool_changes: AsyncIterator[None],
    memory: Memory | None = None,
    is_starting: Callable[[], bool] = bool,
) -> None:
    """Serve until the client closes standard input, or the process is told to stop."""
    bus = InMemorySubscriptionBus()
    subscribe = ListenHandler(bus)

    async def listen(ctx: Context, params: types.SubscriptionsListenRequestParams) -> types.SubscriptionsListenResult:
        """The SDK would acknowledge all that is asked for, also what is never sent."""
        params.notifications = types.SubscriptionFilter(tools_list_changed=params.notifications.tools_list_changed)
        return await subscribe(ctx, params)

    server = build_server(source, listen)
    options = server.create_initialization_options(NotificationOptions(tools_changed=True))
    pipes: Any = Lines(memory, is_starting)

    async def announce_changes() -> None:
        async for _ in tool_changes:
            await bus.publish(ToolsListChanged())
            await pipes.announce_tools()

    async with anyio.create_task_group() as tasks:
        for stop_signal in stop_signals():
            with suppress(NotImplementedError):  # Windows
                asyncio.get_running_loop().add_signal_handler(stop_signal, tasks.cancel_scope.cancel)
        tasks.start_soon(announce_changes)
        async with stdio_server(pipes, pipes) as (incoming, outgoing):
            await server.run(incoming, outgoing, options)
        tasks.cancel_scope.cancel()
