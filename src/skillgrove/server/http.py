"""Serving over HTTP."""

import asyncio
import signal
import socket
import threading
from collections.abc import Callable

import uvicorn
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from skillgrove.errors import SkillgroveError
from skillgrove.server.gate import Gate
from skillgrove.server.hosts import HostRules
from skillgrove.server.mcp.http import McpEndpoint
from skillgrove.server.replay import Replay
from skillgrove.server.rest.app import build_rest
from skillgrove.server.service import Service


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        hint = "Choose another with --port (0 takes any free one), or check --host."
        raise SkillgroveError("cannot_listen", f"Cannot listen on {host}, port {port}: {reason}.", hint) from error


def local_url(listener: socket.socket) -> str:
    """The address at which this machine reaches the server."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(
    service: Service, listener: socket.socket, hosts: HostRules, prepare: Callable[[threading.Event], None]
) -> None:
    """Serve until told to stop. `prepare` runs in a thread meanwhile; it should give up once its event is set."""
    ready = asyncio.Event()
    replay = Replay(service.library, service.limits.max_cache_bytes)
    mcp = McpEndpoint(service.library, replay, service.limits.max_request_bytes)
    rest = build_rest(service, replay, ready)

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        await (mcp if scope["path"] in ("/mcp", "/mcp/") else rest)(scope, receive, send)

    app: ASGIApp = route
    if hosts.origins:
        exposed = ["etag", "www-authenticate"]
        app = CORSMiddleware(app, hosts.origins, ["*"], ["*"], expose_headers=exposed)
    config = uvicorn.Config(
        Gate(app, hosts, service.authenticator, ready),
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=3,
    )
    server = uvicorn.Server(config)
    # uvicorn raises a signal again once it has stopped, which by default would end the process with the store open.
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, lambda *_: setattr(server, "should_exit", True))

    async def serve() -> None:
        stopping = threading.Event()

        def prepared(task: asyncio.Future[None]) -> None:
            if task.cancelled() or task.exception():
                server.should_exit = True
            else:
                ready.set()

        async with mcp.running():
            preparing = asyncio.ensure_future(asyncio.to_thread(prepare, stopping))
            preparing.add_done_callback(prepared)
            try:
                await server.serve([listener])
            finally:
                stopping.set()
        await preparing

    with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(serve())
