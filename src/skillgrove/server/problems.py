"""Errors over HTTP, as RFC 9457 documents."""

from http import HTTPStatus

import msgspec
from starlette.responses import Response
from typing_extensions import TypedDict

from skillgrove.errors import SkillgroveError

MEDIA_TYPE = "application/problem+json"
PRIVATE = "private, no-store"

_STATUSES = {
    "invalid_request": 400,
    "invalid_cursor": 400,
    "token_required": 401,
    "invalid_token": 401,
    "origin_not_allowed": 403,
    "not_found": 404,
    "resource_not_found": 404,
    "revision_not_found": 404,
    "method_not_allowed": 405,
    "request_too_large": 413,
    "host_not_allowed": 421,
    "binary_resource": 422,
    "not_ready": 503,
    "store_failed": 503,
}
_CHALLENGES = {
    "token_required": 'Bearer realm="skillgrove"',
    "invalid_token": 'Bearer realm="skillgrove", error="invalid_token"',
}


class Problem(TypedDict):
    """What went wrong. `code` is stable, and `hint` says what to do."""

    type: str
    title: str
    status: int
    detail: str
    code: str
    hint: str


def problem(error: SkillgroveError) -> Response:
    status = HTTPStatus(_STATUSES.get(error.code, 500))
    document = Problem(
        type="about:blank",
        title=status.phrase,
        status=status.value,
        detail=error.message,
        code=error.code,
        hint=error.hint,
    )
    headers = {"cache-control": PRIVATE, "x-content-type-options": "nosniff"}
    if error.code in _CHALLENGES:
        headers["www-authenticate"] = _CHALLENGES[error.code]
    return Response(msgspec.json.encode(document), status.value, headers, MEDIA_TYPE)
