"""Which requests are the console's."""

import asyncio
from collections.abc import Awaitable

from starlette.types import ASGIApp, Receive, Scope, Send

from skillgrove.server.service import Service
from skillgrove.server.web.answers import capture
from skillgrove.server.web.caller import caller_of

_SECTIONS = {"", "skills", "trees", "tools", "agent", "usage", "upload", "settings", "sign-in", "sign-out", "assets"}


def with_console(rest: ASGIApp, service: Service) -> ASGIApp:
    site: ASGIApp | None = None

    def build() -> ASGIApp:
        from skillgrove.server.console.site import Site  # Most servers start long before anyone opens a page.

        return Site(service, rest)

    async def pages(scope: Scope, receive: Receive, send: Send) -> None:
        nonlocal site
        site = site or await asyncio.to_thread(build)
        await site(scope, receive, send)

    async def page_if_unknown(scope: Scope, receive: Receive, send: Send) -> None:
        answer = await capture(rest, scope, receive)
        await (pages(scope, receive, send) if answer.status == 404 else answer.send(send))

    def route(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["path"].startswith("/v1/"):
            return rest(scope, receive, send)
        if is_console(scope["path"]):
            return pages(scope, receive, send)
        return (page_if_unknown if is_browsing(scope) else rest)(scope, receive, send)

    return route


def is_console(path: str) -> bool:
    return path[1:].partition("/")[0] in _SECTIONS


def is_browsing(scope: Scope) -> bool:
    return scope["method"] == "GET" and b"text/html" in caller_of(scope).headers.get(b"accept", b"")
