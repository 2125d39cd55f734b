"""Which requests are the console's."""

from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from skillgrove.server.service import Service


def with_console(rest: ASGIApp, service: Service) -> ASGIApp:
    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        await (RedirectResponse("docs") if scope["path"] == "/" else rest)(scope, receive, send)

    return route
