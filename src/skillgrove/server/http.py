"""Serving over HTTP."""

import asyncio
import signal
import socket
from collections.abc import Awaitable, Callable
from types import FrameType

import uvicorn
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from skillgrove.errors import SkillgroveError
from skillgrove.server.gate import Gate, Readiness
from skillgrove.server.hosts import HostRules
from skillgrove.server.mcp.http import McpEndpoint
from skillgrove.server.one_write import OneWriteProtocol
from skillgrove.server.replay import Replay
from skillgrove.server.rest.app import build_rest
from skillgrove.server.service import Service, stop_signals

_GRACE_SECONDS = 5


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


def run(service: Service, listener: socket.socket, hosts: HostRules, prepare: Callable[[], None]) -> None:
    """Serve until told to stop. `prepare` runs in a thread meanwhile."""
    readiness = Readiness()
    replay = Replay(service.library, service.setup.limits.max_cache_bytes)
    mcp = McpEndpoint(service.library, replay, service.setup.limits.max_request_bytes)
    rest = build_rest(service, replay, readiness)

    def route(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return (mcp if scope["path"] == "/mcp" or scope["path"].startswith("/mcp/") else rest)(scope, receive, send)

    app: ASGIApp = Gate(route, hosts, service.authenticator, readiness)
    if hosts.origins:  # Outside the gate, so that an allowed page can read its refusals too.
        exposed = ["etag", "www-authenticate"]
        app = CORSMiddleware(app, hosts.origins, ["*"], ["*"], expose_headers=exposed)
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=OneWriteProtocol,
        # Or a request could inherit the trace of the one before it on its connection, and alter that answer's record.
        reset_contextvars=True,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = _Server(config, service)
    # uvicorn raises a signal again once it has stopped, which by default would end the process with the store open.
    for stop_signal in stop_signals():
        signal.signal(stop_signal, lambda *_: server.stop())

    async def serve() -> None:
        def prepared(task: asyncio.Future[None]) -> None:
            readiness.settle(ready=not task.cancelled() and task.exception() is None)
            if not readiness.ready:
                server.stop()

        async with mcp.running(), service.running():
            preparing = asyncio.ensure_future(asyncio.to_thread(prepare))
            preparing.add_done_callback(prepared)
            try:
                await server.serve([listener])
            finally:
                server.stop()
        await preparing

    with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(serve())


class _Server(uvicorn.Server):
    """Stops an import as soon as it is told to stop, so that requests which wait for one are let go."""

    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._stopping = service.folders.stopping
        self._gateway = service.gateway

    def stop(self) -> None:
        self.should_exit = True
        self._stopping.set()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Upstream calls are ended in time to be answered, before uvicorn cuts off what is left."""
        await asyncio.gather(self._gateway.stop(_GRACE_SECONDS - 2.5), super().shutdown(sockets))

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        self._stopping.set()
