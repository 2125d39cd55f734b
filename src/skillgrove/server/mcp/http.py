"""`POST /mcp` and `POST /mcp/{tree}`: stateless, with JSON replies."""

import asyncio
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from urllib.parse import parse_qs

import anyio
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from skillgrove.access import policy
from skillgrove.delivery.library import Library
from skillgrove.errors import SkillgroveError
from skillgrove.packages.surfaces import Surface
from skillgrove.server.bodies import again, read_body
from skillgrove.server.caller import Caller, caller_of
from skillgrove.server.mcp.questions import question_in, result_in
from skillgrove.server.mcp.server import Asker, build_server
from skillgrove.server.problems import PRIVATE
from skillgrove.server.replay import Answer, Replay, capture

_NOT_CACHED = (b"cache-control", PRIVATE.encode())
_JSON = b"application/json"
# What curl and urllib send when told nothing. A web page's form is stopped by the Origin check, not by this.
_UNSTATED_TYPES = (None, b"application/x-www-form-urlencoded")


class McpEndpoint:
    def __init__(self, library: Library, replay: Replay, max_request_bytes: int) -> None:
        self._library = library
        self._replay = replay
        self._max_request_bytes = max_request_bytes
        self._asker: ContextVar[Asker] = ContextVar("asker")
        # The SDK's own Host and Origin checks stay off: the gate has made them, for every route.
        self._sdk = StreamableHTTPSessionManager(
            build_server(self._asker.get), json_response=True, stateless=True, max_request_body_size=max_request_bytes
        )

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._sdk.run()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caller = caller_of(scope)
        self._library.require_entry(caller.actor)
        body = await read_body(scope, receive, self._max_request_bytes)
        question = question_in(body, caller.headers) if scope["method"] == "POST" else None
        if question is None:
            self._enter(scope, caller)
            return await self._ask_while_connected(scope, body, receive, send)

        key = scope["path"], scope["query_string"], *question.key
        if kept := self._replay.get(caller.actor, key):
            reply = question.reply(kept.body)
            headers = [(b"content-type", _JSON), (b"content-length", b"%d" % len(reply)), _NOT_CACHED]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            return await send({"type": "http.response.body", "body": reply})
        trace = self._replay.begin()
        self._enter(scope, caller)
        answer = await self._ask_sdk(scope, body, receive)
        if answer.status == 200 and (result := result_in(answer.body)):
            self._replay.put(caller.actor, key, Answer(200, [], result), trace)
        return await answer.send(send)

    def _enter(self, scope: Scope, caller: Caller) -> None:
        try:
            view = self._library.view(caller.actor, _surface(caller), scope["path"][len("/mcp") :].strip("/") or None)
        except SkillgroveError:
            policy.require_token_for_tree(caller.actor)
            raise
        self._asker.set(Asker(view, _wants_whole_list(scope, caller)))

    async def _ask_while_connected(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        """Hanging up cancels a call. The SDK can do that only in the modern era."""
        answer = Answer(499, [], b"")
        with anyio.CancelScope() as asking:
            hang_up = asyncio.ensure_future(receive())
            hang_up.add_done_callback(lambda _: asking.cancel())
            try:
                answer = await self._ask_sdk(scope, body, receive)
            finally:
                hang_up.cancel()
        await answer.send(send)

    async def _ask_sdk(self, scope: Scope, body: bytes, receive: Receive) -> Answer:
        sent = caller_of(scope).headers
        supplied = {}
        if b"accept" not in sent:
            supplied[b"accept"] = _JSON
        if sent.get(b"content-type") in _UNSTATED_TYPES:
            supplied[b"content-type"] = _JSON
        headers = [*(header for header in scope["headers"] if header[0] not in supplied), *supplied.items()]
        answer = await capture(self._sdk.handle_request, {**scope, "headers": headers}, again(body, receive))
        return Answer(answer.status, [*answer.headers, _NOT_CACHED], answer.body)


def _surface(caller: Caller) -> Surface:
    stated = caller.headers.get(b"x-skill-surface") or caller.headers.get(b"x-flowy-surface") or b""
    return "agent" if stated.strip().lower() == b"agent" else "mcp"


def _wants_whole_list(scope: Scope, caller: Caller) -> bool:
    """A caller that states no protocol version is a script, which has no use for searching."""
    query = scope["query_string"]
    chosen = parse_qs(query).get(b"tools", [None])[-1] if query else None
    if chosen not in (None, b"lean", b"all"):
        raise SkillgroveError("invalid_request", "`tools` is neither lean nor all.", "Use ?tools=lean or ?tools=all.")
    return chosen == b"all" if chosen else b"mcp-protocol-version" not in caller.headers
