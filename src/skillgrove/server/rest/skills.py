"""The catalog, and each skill as agents get it now."""

from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Query, Request, Response

from skillgrove import api
from skillgrove.delivery import bundles, resources
from skillgrove.delivery.library import Library
from skillgrove.delivery.view import Revision, View
from skillgrove.server.caller import actor_of
from skillgrove.server.rest.caching import etag_of, json_read
from skillgrove.server.rest.parameters import NOT_MODIFIED, Cursor, Name, PageSize, Resource, Words


def routes(library: Library) -> APIRouter:
    router = APIRouter(prefix="/v1/skills", tags=["skills"], responses=NOT_MODIFIED)

    @router.get("", response_model=api.SkillList)
    async def list_skills(
        request: Request,
        surface: Annotated[Literal["mcp", "agent", ""], Query(description="Only skills for this surface.")] = "",
        q: Annotated[Words, Query(description="Words to search for.")] = "",
        limit: PageSize = None,
        cursor: Cursor = "",
    ) -> Response:
        """Every skill that the caller may see, by name; with `q`, the matches, best first."""
        library.require_entry(actor_of(request))
        view = library.view(actor_of(request), surface or None)
        page = await view.page(q, limit, cursor)
        data, next_cursor = [_summary(view, revision) for revision in page.skills], page.cursor_after(len(page.skills))
        etag = etag_of(msgspec.json.encode((data, page.total, next_cursor)))
        return json_read(view, api.SkillList(data=data, etag=etag, total=page.total, next_cursor=next_cursor), etag)

    @router.get("/{name}", response_model=api.SkillText)
    async def get_skill(
        request: Request,
        name: Name,
        resource: Resource = "",
    ) -> Response:
        """The current SKILL.md, or one of the skill's text files."""
        view = library.view(actor_of(request))
        return json_read(view, resources.text_of(view, view.skill(name), resource))

    return router


def _summary(view: View, revision: Revision) -> api.SkillSummary:
    manifest = revision.manifest
    return {
        "name": manifest.name,
        "description": manifest.description,
        "surfaces": list(manifest.traits.surfaces),
        "tools": bundles.tool_names(view.toolbox, manifest.traits),
        "models": manifest.traits.models,
        "resources": resources.supporting_paths(manifest),
        "version": revision.number,
        "checksum": manifest.checksum,
    }
