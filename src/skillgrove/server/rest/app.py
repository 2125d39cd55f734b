"""The REST application: its routes, its OpenAPI document, and how failures are answered."""

import asyncio
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline
from pydantic import TypeAdapter
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from skillgrove import __version__
from skillgrove.delivery.library import Library
from skillgrove.errors import SkillgroveError
from skillgrove.server.problems import MEDIA_TYPE, Problem, problem
from skillgrove.server.replay import Replay
from skillgrove.server.rest.caching import CachedReads
from skillgrove.server.rest.shapes import Health
from skillgrove.server.rest.skills import skill_routes

_PROBLEM = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
_TOKEN_HEADERS = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "apiKey": {"type": "apiKey", "in": "header", "name": "x-api-key"},
}


def build_rest(library: Library, replay: Replay, ready: asyncio.Event) -> ASGIApp:
    app = FastAPIOffline(
        title="Skillgrove",
        version=__version__,
        summary="Skills for AI agents. Agents connect over MCP, at `POST /mcp`.",
        redoc_url=None,
        static_url="/docs/assets",
        swagger_ui_parameters={"validatorUrl": None},  # Or the page would send this server's address to swagger.io.
        generate_unique_id_function=lambda route: route.name,
        responses={
            "4XX": {"description": "The request cannot be answered. `code` says why.", "content": _PROBLEM},
            "5XX": {"description": "The server cannot answer now.", "content": _PROBLEM},
        },
        exception_handlers={
            SkillgroveError: _known_failure,
            RequestValidationError: _bad_request,
            HTTPException: _no_route,
        },
    )
    app.include_router(skill_routes(library))

    @app.get("/healthz", tags=["health"])
    async def alive() -> Health:
        """The process is alive."""
        return {"status": "ok"}

    @app.get("/readyz", tags=["health"])
    async def readiness() -> Health:
        """The served folders are imported. Until then the answer is 503."""
        if not ready.is_set():
            raise SkillgroveError("not_ready", "The served folders are still being imported.", "Ask again shortly.")
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def front_page() -> Response:
        return RedirectResponse("docs")

    _complete_openapi(app)
    return CachedReads(app, replay)


def _complete_openapi(app: FastAPI) -> None:
    """Tokens and problems are handled outside FastAPI, so it cannot describe them by itself."""
    generate = app.openapi

    def complete() -> dict[str, Any]:
        document = generate()
        document["components"]["schemas"]["Problem"] = TypeAdapter(Problem).json_schema()
        document["components"]["securitySchemes"] = _TOKEN_HEADERS
        document["security"] = [{}, *({name: []} for name in _TOKEN_HEADERS)]
        return document

    app.openapi = complete  # type: ignore[method-assign]


async def _known_failure(_: Request, error: SkillgroveError) -> Response:
    return problem(error)


async def _bad_request(_: Request, error: RequestValidationError) -> Response:
    faults = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
    return problem(SkillgroveError("invalid_request", f"{faults}.", "The parameters are described at /docs."))


async def _no_route(request: Request, error: HTTPException) -> Response:
    hint = "The REST routes are described at /docs. MCP is at /mcp."
    if error.status_code != 405:
        return problem(SkillgroveError("not_found", "There is no such route.", hint))
    response = problem(SkillgroveError("method_not_allowed", f"This route does not take {request.method}.", hint))
    response.headers.update(error.headers or {})
    return response
