"""The REST application: its routes, its OpenAPI document, and how failures are answered."""

from typing import Any
from urllib.parse import urlsplit

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from pydantic import TypeAdapter
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from skillgrove import __version__
from skillgrove.api import Problem
from skillgrove.errors import SkillgroveError
from skillgrove.server.bodies import again, read_body
from skillgrove.server.front import Front
from skillgrove.server.problems import MEDIA_TYPE, problem
from skillgrove.server.protected_resource import require_address
from skillgrove.server.replay import Replay
from skillgrove.server.rest import (
    accounts,
    admin,
    distribution,
    operations,
    publishing,
    revisions,
    skills,
    tools,
    tree_publishing,
    trees,
)
from skillgrove.server.rest.caching import CachedReads
from skillgrove.server.service import Service

_PROBLEM = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
_TOKEN_HEADERS = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "apiKey": {"type": "apiKey", "in": "header", "name": "x-api-key"},
}


def build_rest(service: Service, replay: Replay, front: Front) -> ASGIApp:
    require_address(service.setup.sign_on, front)
    app = FastAPIOffline(
        title="Skillgrove",
        version=__version__,
        summary="Skills for AI agents. Agents connect over MCP, at POST /mcp.",
        redoc_url=None,
        redirect_slashes=False,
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
            Exception: _unknown_failure,
        },
    )
    for router in (
        skills.routes(service.library),
        revisions.routes(service.library),
        distribution.routes(service.library),
        publishing.routes(service.publisher, service.library),
        trees.routes(service.library),
        tree_publishing.routes(service.tree_publisher, service.library),
        tools.routes(service.library),
        accounts.routes(service.people, service.library),
        admin.routes(service.moderator, service.audit_log, service.library),
        operations.routes(service, front),
    ):
        app.include_router(router)

    _complete_openapi(app)

    prefix = urlsplit(front.hosts.public_url or "").path

    async def bounded(scope: Scope, receive: Receive, send: Send) -> None:
        # FastAPI would redirect a final slash away, to an address that knows nothing of the proxy.
        scope["path"] = path = scope["path"].rstrip("/") or "/"
        if path in ("/docs", "/openapi.json"):
            scope["root_path"], scope["path"] = prefix, prefix + path
        # It reads a JSON body whole, whatever its size. An upload is read by its own route, once allowed.
        if scope["method"] != "GET" and not publishing.is_upload(scope):
            receive = again(await read_body(scope, receive, service.setup.limits.max_request_bytes), receive)
        await app(scope, receive, send)

    return CachedReads(bounded, replay)


def _complete_openapi(app: FastAPI) -> None:
    """Tokens and problems are handled outside FastAPI, so it cannot describe them by itself."""
    generate = app.openapi

    def complete() -> dict[str, Any]:
        document = generate()
        schema = TypeAdapter(Problem).json_schema(ref_template="#/components/schemas/{model}")
        document["components"]["schemas"] |= {**schema.pop("$defs"), "Problem": schema}
        document["components"]["securitySchemes"] = _TOKEN_HEADERS
        document["security"] = [{}, *({name: []} for name in _TOKEN_HEADERS)]
        return document

    app.openapi = complete  # type: ignore[method-assign]


async def _known_failure(request: Request, error: SkillgroveError) -> Response:
    return problem(error, request.scope)


async def _unknown_failure(_: Request, error: Exception) -> Response:
    raise error  # The front logs it and answers, as it does for every other route.


async def _bad_request(request: Request, error: RequestValidationError) -> Response:
    faults = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors()[:10])
    is_not_json = error.errors()[0]["loc"] == ("body",) or error.errors()[0]["type"] == "json_invalid"
    hint = "Send a JSON object, with `Content-Type: application/json`." if is_not_json else "Correct that value."
    faults = faults.encode(errors="replace").decode()[:1000]
    return problem(SkillgroveError("invalid_request", f"{faults}.", hint), request.scope)


async def _no_route(request: Request, error: HTTPException) -> Response:
    hint = "The REST routes are described at /docs. MCP is at /mcp."
    if error.status_code == 400:
        return problem(
            SkillgroveError("invalid_request", "The body cannot be read.", "Send JSON, in UTF-8."), request.scope
        )
    if error.status_code != 405:
        return problem(SkillgroveError("not_found", "There is no such route.", hint), request.scope)
    response = problem(
        SkillgroveError("method_not_allowed", f"This route does not take {request.method}.", hint), request.scope
    )
    response.headers.update(error.headers or {})
    return response
