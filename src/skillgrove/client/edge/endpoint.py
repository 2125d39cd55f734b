"""`POST /mcp` and `POST /mcp/{tree}` on an edge."""

from collections.abc import Hashable
from weakref import ref

from cachetools import LRUCache
from starlette.types import Receive, Scope, Send

from skillgrove.client.edge.asker import Asker
from skillgrove.client.edge.backend import Backend
from skillgrove.client.edge.cache import CatalogCache
from skillgrove.client.edge.source import EdgeSource
from skillgrove.limits import Limits
from skillgrove.server.answers import MAX_QUESTION_BYTES
from skillgrove.server.bodies import read_body
from skillgrove.server.caller import caller_of
from skillgrove.server.mcp.exchange import Exchange, send_reply
from skillgrove.server.mcp.questions import question_in, result_in


class EdgeEndpoint:
    def __init__(self, backend: Backend, limits: Limits, cache: CatalogCache) -> None:
        self._backend = backend
        self._cache = cache
        self._max_request_bytes = limits.max_request_bytes
        self._exchange = Exchange(limits.max_request_bytes)
        self.running = self._exchange.running
        self._results: LRUCache[Hashable, bytes] = LRUCache(limits.max_cache_bytes // 8, _weight)
        """Those that follow from a catalog alone."""

    async def __call__(self, asker: Asker, scope: Scope, receive: Receive, send: Send) -> None:
        source = EdgeSource(self._backend, self._cache, asker)
        catalog = await source.admit()
        body = await read_body(scope, receive, self._max_request_bytes)
        question = question_in(body, caller_of(scope).headers) if catalog and scope["method"] == "POST" else None
        key = question and (ref(catalog), question.key)
        if question and (kept := self._results.get(key)):
            return await send_reply(question.reply(kept), send)
        answer = await self._exchange.ask_while_connected(source, scope, body, receive)
        if source.refusal:
            raise source.refusal
        if question and not source.asked_backend and answer.status == 200 and (result := result_in(answer.body)):
            is_short = sum(map(len, filter(None, question.key))) <= MAX_QUESTION_BYTES
            if is_short and _weight(result) <= self._results.maxsize:
                self._results[key] = result
        return await answer.send(send)


def _weight(result: bytes) -> int:
    return len(result) + 2 * MAX_QUESTION_BYTES
