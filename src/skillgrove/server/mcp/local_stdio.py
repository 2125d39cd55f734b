"""A store's library over standard input and output, for the person who started the process."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial

from skillgrove.access.policy import LOCAL_USER
from skillgrove.delivery.tracing import TRACE
from skillgrove.errors import SkillgroveError
from skillgrove.packages.surfaces import Surface
from skillgrove.server.mcp import stdio, tool_list
from skillgrove.server.mcp.importing import ImportingSource
from skillgrove.server.mcp.local import LocalSource
from skillgrove.server.mcp.questions import Question
from skillgrove.server.mcp.source import Source
from skillgrove.server.replay import Replay
from skillgrove.server.service import Service
from skillgrove.server.web.answers import Answer

# Codex gives a server 10 seconds to start, which is the least among common clients.
_PATIENCE_SECONDS = 6


def run(service: Service, surface: Surface, tree: str | None, prepare: Callable[[], None]) -> None:
    """`prepare` runs in a thread, and serving starts without it if it takes long."""
    library = service.library
    view = partial(library.view, LOCAL_USER, surface, tree)

    def lean() -> object:
        try:
            return tool_list.lean(view())
        except SkillgroveError:  # Its tree has gone, which each request now says.
            return None

    async def tool_changes() -> AsyncIterator[None]:
        changed, loop = asyncio.Event(), asyncio.get_running_loop()
        library.on_change = partial(loop.call_soon_threadsafe, changed.set)  # type: ignore[assignment]
        listed = lean()
        try:
            while await changed.wait():
                changed.clear()
                if listed != (listed := lean()):
                    yield
        finally:
            library.on_change = lambda: None

    async def serve(imported: asyncio.Future[None]) -> None:
        def current() -> LocalSource:
            return LocalSource(view())

        def source() -> Source:
            return current() if imported.done() else ImportingSource(imported, current)

        view()  # An unknown tree is refused at once.
        memory = _Memory(Replay(library, service.setup.limits.max_cache_bytes))
        async with service.running():
            await stdio.serve(source, tool_changes(), memory, is_starting=lambda: not imported.done())

    async def start() -> None:
        imported = asyncio.ensure_future(asyncio.to_thread(prepare))
        try:
            with suppress(TimeoutError):  # A tree's handshake is made from its skills.
                await asyncio.wait_for(asyncio.shield(imported), None if tree else _PATIENCE_SECONDS)
            serving = asyncio.ensure_future(serve(imported))
            await next(asyncio.as_completed([imported, serving]))  # A failed import ends the run.
            await serving
        finally:
            imported.cancel()
            service.folders.stopping.set()

    asyncio.run(start())


class _Memory:
    def __init__(self, replay: Replay) -> None:
        self._replay = replay

    def recall(self, question: Question | None) -> bytes | None:
        if question and (kept := self._replay.get(LOCAL_USER, question.key)):
            return kept.body
        TRACE.set(None)  # The SDK runs each handler in the context that its line was read in.
        return None

    def expect(self, question: Question) -> Callable[[bytes], None]:
        trace = self._replay.begin()
        return lambda result: self._replay.put(LOCAL_USER, question.key, Answer(200, [], result), trace)
