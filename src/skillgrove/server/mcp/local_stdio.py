"""A store's library over standard input and output, for the person who started the process."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial

from skillgrove.access.policy import LOCAL_USER
from skillgrove.delivery.tracing import TRACE
from skillgrove.errors import SkillgroveError
from skillgrove.packages.surfaces import Surface
from skillgrove.server.mcp import stdio, tool_list
from skillgrove.server.mcp.local import LocalSource
from skillgrove.server.mcp.questions import Question
from skillgrove.server.replay import Replay
from skillgrove.server.service import Service
from skillgrove.server.web.answers import Answer


def run(service: Service, surface: Surface, tree: str | None) -> None:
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

    async def serve() -> None:
        view()  # An unknown tree is refused at once.
        memory = _Memory(Replay(library, service.setup.limits.max_cache_bytes))
        async with service.running():
            await stdio.serve(lambda: LocalSource(view()), tool_changes(), memory)

    asyncio.run(serve())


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
