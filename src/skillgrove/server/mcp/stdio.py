"""MCP over standard input and output, for the person who started the process."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import msgspec
from mcp.server.stdio import stdio_server

from skillgrove.access.policy import LOCAL_USER
from skillgrove.delivery.library import Library
from skillgrove.packages.surfaces import Surface
from skillgrove.server.mcp.server import build_server

_DRAIN_SECONDS = 5


def run(library: Library, surface: Surface) -> None:
    """Serve until the client closes standard input."""
    server = build_server(lambda _: library.view(LOCAL_USER, surface))

    async def serve() -> None:
        pipes: Any = _Pipes()
        async with stdio_server(pipes, pipes) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    asyncio.run(serve())


class _Envelope(msgspec.Struct):
    id: int | str | None = None
    method: str | None = None


def _envelope(line: bytes) -> _Envelope:
    try:
        return msgspec.json.decode(line, type=_Envelope)
    except (ValueError, RecursionError):
        return _Envelope()  # The SDK answers it.


class _Pipes:
    """The SDK's own streams visit a thread pool three times a request, which costs more than answering it."""

    def __init__(self) -> None:
        self._unanswered: set[int | str | None] = set()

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
            if (message := _envelope(line)).method and message.id is not None:
                self._unanswered.add(message.id)
            yield line.decode(errors="replace")
        # The SDK drops what is in flight when the input ends, but someone who pipes requests in wants the answers.
        deadline = loop.time() + _DRAIN_SECONDS
        while self._unanswered and loop.time() < deadline:
            await asyncio.sleep(0.01)

    async def write(self, text: str) -> None:
        sys.stdout.buffer.write(line := text.encode())
        self._unanswered.discard(_envelope(line).id)

    async def flush(self) -> None:
        sys.stdout.buffer.flush()
