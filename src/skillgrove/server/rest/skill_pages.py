"""A skill's text a page at a time, exactly as the MCP tool `load_skill` gives it."""

from http import HTTPStatus
from typing import Annotated

import msgspec
from fastapi import Query, Request, Response

from skillgrove import api
from skillgrove.delivery import agent
from skillgrove.delivery.view import View
from skillgrove.errors import SkillgroveError
from skillgrove.server.caller import caller_of
from skillgrove.server.problems import MEDIA_TYPE, PRIVATE
from skillgrove.server.rest.caching import json_read

Offset = Annotated[int | None, Query(ge=0, description="Give one page from this character on, as `load_skill` does.")]
Download = Annotated[bool, Query(description="With `offset`, add a link to the skill's files.")]

_STATUSES = {"invalid_offset": HTTPStatus.BAD_REQUEST, "user_only": HTTPStatus.FORBIDDEN}


async def page_of(request: Request, view: View, name: str, resource: str, offset: int, download: bool) -> Response:
    try:
        page = await agent.load_skill(view, name, resource, offset, download, caller_of(request.scope).base_url)
    except SkillgroveError as error:
        if (status := _STATUSES.get(error.code)) is None:
            raise
        refusal = api.Problem(
            type="about:blank",
            title=status.phrase,
            status=status.value,
            detail=error.message,
            code=error.code,
            hint=error.hint,
        )
        return Response(msgspec.json.encode(refusal), status.value, {"cache-control": PRIVATE}, MEDIA_TYPE)
    return json_read(view, page)
