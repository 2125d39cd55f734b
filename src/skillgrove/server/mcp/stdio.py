"""MCP over standard input and output, for the person who started the process."""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import Any

import anyio
import msgspec
from mcp.server import NotificationOptions
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

from skillgrove.access.policy import LOCAL_USER
from skillgrove.delivery.library import Library
from skillgrove.errors import SkillgroveError
from skillgrove.packages.surfaces import Surface
from skillgrove.server.mcp import tool_list
from skillgrove.server.mcp.server import Asker, build_server
from skillgrove.server.service import stop_signals

_DRAIN_SECONDS = 5


def run(library: Library, surface: Surface, tree: str | None, background: AbstractAsyncContextManager[None]) -> None:
    """Serve until the client closes standard input, or the process is told to stop."""
    view = partial(library.view, LOCAL_USER, surface, tree)
    bus = InMemorySubscriptionBus()
    server = build_server(lambda: Asker(view()), ListenHandler(bus))

    def lean() -> object:
        try:
            return tool_list.lean(view())
        except SkillgroveError:  # Its tree has gone, which each request now says.
            return None

    async def announce_changes(pipes: _Pipes) -> None:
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
        pipes: Any = _Pipes()
        options = server.create_initialization_options(NotificationOptions(tools_changed=True))
        view()  # An unknown tree is refused at once.
        async with background, anyio.create_task_group() as tasks:
            for stop_signal in stop_signals():
                with suppress(NotImplementedError):  # Windows
                    asyncio.get_running_loop().add_signal_handler(stop_signal, tasks.cancel_scope.cancel)
            tasks.start_soon(announce_changes, pipes)
            async with stdio_server(pipes, pipes) as (incoming, outgoing):
                await server.run(incoming, outgoing, options)
            tasks.cancel_scope.cancel()

    asyncio.run(serve())


class _Envelope(msgspec.Struct):
    id: int | str | None = None
    method: str | None = None
    params: "_Params | None" = None


class _Params(msgspec.Struct, rename="camel"):
    request_id: int | str | None = None


def _envelope(line: bytes) -> _Envelope:
    try:
        return msgspec.json.decode(line, type=_Envelope)
    except (ValueError, RecursionError):
        return _Envelope()  # The SDK answers it.


class _Pipes:
    """The SDK's own streams visit a thread pool three times a request, which costs more than answering it."""

    def __init__(self) -> None:
        self._unanswered: set[int | str | None] = set()
        self._is_legacy = False

    async def __aiter__(self) -> AsyncIterator[str]:
        loop = asyncio.get_running_loop()
        lines: asyncio.Queue[bytes] = asyncio.Queue()

        def read() -> None:
            # A file of its own: a thread that is still inside `sys.stdin` would abort the interpreter's exit.
            with suppress(RuntimeError), open(sys.stdin.fileno(), "rb", closefd=False) as stdin:
                try:
                    for line in stdin:
                        loop.call_soon_threadsafe(lines.put_nowait, line)
                finally:
                    loop.call_soon_threadsafe(lines.put_nowait, b"")

        threading.Thread(target=read, name="skillgrove-stdin", daemon=True).start()
        while line := await lines.get():
            self._note(_envelope(line))
            yield line.decode(errors="replace")
        # The SDK drops what is in flight when the input ends, but someone who pipes requests in wants the answers.
        deadline = loop.time() + _DRAIN_SECONDS
        while self._unanswered and loop.time() < deadline:
            await asyncio.sleep(0.01)

    def _note(self, message: _Envelope) -> None:
        if message.method == "notifications/initialized":
            self._is_legacy = True
        elif message.method == "notifications/cancelled" and message.params:
            self._unanswered.discard(message.params.request_id)
        elif message.method not in (None, "subscriptions/listen") and message.id is not None:
            self._unanswered.add(message.id)

    async def announce_tools(self) -> None:
        """A modern client hears of it on its subscription instead."""
        if self._is_legacy:
            await self.write('{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}\n')

    async def write(self, text: str) -> None:
        line = text.encode()
        try:
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()
        except BrokenPipeError:  # The client has gone, and its closing of our input will end us.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        self._unanswered.discard(_envelope(line).id)

    async def flush(self) -> None:
        """Each write has done that."""
