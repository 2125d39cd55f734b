"""MCP over HTTP: the SDK's transports, on a client that tells what a status means and bounds what it reads."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from skillgrove.upstreams.entries import Http
from skillgrove.upstreams.failures import UpstreamError

_LOOPBACK = re.compile(r"127(\.\d+){3}|localhost|::1")
# The specification says 404, but servers built on its examples answer a lost session with 400.
_LOST_SESSION = re.compile(rb"(?i)session|not initialized")
# Less than the five seconds after which most servers close an idle connection, which could happen under a call.
_KEEP_ALIVE_SECONDS = 4


class _AnswerError(httpx2.RequestError):
    """The SDK hands this kind to the caller of the one request, and keeps the others going."""

    def __init__(self, failure: UpstreamError) -> None:
        super().__init__(failure.message)
        self.failure = failure


@asynccontextmanager
async def connect(target: Http, max_bytes: int) -> AsyncIterator[Any]:
    def client(**_: Any) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers={"accept-encoding": "identity", **target.headers},
            timeout=httpx2.Timeout(None, connect=15),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_SECONDS),
            event_hooks={"response": [partial(_inspect, max_bytes)]},
            # A proxy cannot reach this machine's loopback, and must not see its credentials.
            trust_env=not _LOOPBACK.fullmatch(httpx2.URL(target.url).host),
        )

    if target.sse:
        async with sse_client(target.url, httpx_client_factory=client, max_sse_event_size=max_bytes) as streams:  # type: ignore[arg-type]
            yield *streams, str
        return
    async with (
        client() as http,
        streamable_http_client(
            target.url, http_client=http, max_sse_event_size=max_bytes, keep_open_on_network_error=True
        ) as streams,
    ):
        yield *streams, str


def explain(error: httpx2.HTTPError) -> UpstreamError:
    if isinstance(error, _AnswerError):
        return error.failure
    unsent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
    cause = "cannot be reached" if unsent else "broke the connection"
    return UpstreamError("upstream_unavailable", cause, unsent=unsent, output=f"{type(error).__name__}: {error}")


def too_large(max_bytes: int) -> UpstreamError:
    hint = "Ask for less at a time. The operator can raise --max-result-bytes."
    return UpstreamError("result_too_large", f"sent a reply over the limit of {max_bytes:,} bytes", hint)


async def _inspect(max_bytes: int, response: httpx2.Response) -> None:
    status, request = response.status_code, response.request
    if status >= 400 or not response.headers.get("content-type", "").startswith("text/event-stream"):
        response.stream = _Bounded(response.stream, max_bytes)
    has_session = "mcp-session-id" in request.headers
    if status < 400 or (has_session and request.method != "POST"):
        return
    body = await response.aread()
    if status in (401, 403):
        raise _AnswerError(_refusal(response))
    if has_session and (status == 404 or (status == 400 and _LOST_SESSION.search(body))):
        raise _AnswerError(UpstreamError("upstream_unavailable", "forgot its session", unsent=True))
    if b'"jsonrpc"' not in body:
        raise _AnswerError(UpstreamError("upstream_error", f"answered HTTP {status}"))


def _refusal(response: httpx2.Response) -> UpstreamError:
    challenge = response.headers.get("www-authenticate", "")
    if 'realm="skillgrove"' in challenge:
        return UpstreamError("upstream_is_skillgrove", "is Skillgrove itself")
    if challenge.lower().startswith("bearer") and "authorization" not in response.request.headers:
        hint = "Skillgrove does not sign in to upstreams. Give it a token in `headers`, or leave it in the client."
        return UpstreamError("upstream_needs_oauth", "asks for an OAuth sign-in", hint)
    hint = "The operator should check the credentials in its entry."
    return UpstreamError("upstream_unauthorized", f"refused the credentials with HTTP {response.status_code}", hint)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, max_bytes: int) -> None:
        self._stream = stream
        self._max_bytes = max_bytes

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > self._max_bytes:
                raise _AnswerError(too_large(self._max_bytes))
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
