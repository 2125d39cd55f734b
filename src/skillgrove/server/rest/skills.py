"""The `/v1/skills` read routes."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Path, Query, Request, Response

from skillgrove.delivery import resources
from skillgrove.delivery.library import Library
from skillgrove.delivery.view import MAX_QUERY_LENGTH, Revision, View
from skillgrove.packages.traits import Surface
from skillgrove.server.gate import caller_of
from skillgrove.server.rest import shapes
from skillgrove.server.rest.caching import cache_headers, etag_of

Name = Annotated[str, Path(description="The skill's name.")]
Rev = Annotated[int, Path(ge=1, description="A revision's number, which other routes call `version`.")]
_BYTES: dict[int | str, dict[str, Any]] = {200: {"content": {"application/octet-stream": {"schema": {}}}}}


def skill_routes(library: Library) -> APIRouter:
    router = APIRouter(prefix="/v1/skills", tags=["skills"], responses={304: {"description": "The ETag still holds."}})

    def view_of(request: Request, surface: Surface | None = None) -> View:
        return library.view(caller_of(request.scope).actor, surface)

    @router.get("", response_model=shapes.SkillList)
    async def list_skills(
        request: Request,
        surface: Annotated[Literal["mcp", "agent", ""], Query(description="Only skills for this surface.")] = "",
        q: Annotated[str, Query(max_length=MAX_QUERY_LENGTH, description="Words to search for.")] = "",
        limit: Annotated[int | None, Query(ge=1, description="The size of a page.")] = None,
        cursor: Annotated[str, Query(description="The last page's `next_cursor`.")] = "",
    ) -> Response:
        """Every skill that the caller may see, by name; with `q`, the matches, best first."""
        library.require_entry(caller_of(request.scope).actor)
        view = view_of(request, surface or None)
        page = await view.page(q, limit, cursor)
        data, next_cursor = [_summary(revision) for revision in page.skills], page.cursor_after(len(page.skills))
        etag = etag_of(msgspec.json.encode((data, page.total, next_cursor)))
        return _json(view, shapes.SkillList(data=data, etag=etag, total=page.total, next_cursor=next_cursor), etag)

    @router.get("/{name}", response_model=shapes.SkillText)
    async def get_skill(
        request: Request,
        name: Name,
        resource: Annotated[str, Query(description="A file's path, or a file name unique in the package.")] = "",
    ) -> Response:
        """The current SKILL.md, or one of the skill's text files."""
        view = view_of(request)
        revision = view.skill(name).revision
        manifest = revision.manifest
        answer = shapes.SkillText(
            name=name,
            version=revision.number,
            checksum=manifest.checksum,
            resources=resources.supporting_paths(manifest),
            tools=list(manifest.traits.tools),
            models=manifest.traits.models,
        )
        if resource:
            file = resources.find_file(manifest, resource)
            hint = f"Its bytes are at /v1/skills/{name}/revisions/{revision.number}/files/{file.path}"
            answer["resource"], answer["content"] = file.path, resources.require_text(view.content(file), file, hint)
        else:
            answer["body"] = view.content(manifest.main).decode()
        return _json(view, answer)

    @router.get("/{name}/revisions", response_model=shapes.RevisionList)
    async def list_revisions(request: Request, name: Name) -> Response:
        """The skill's history."""
        view = view_of(request)
        data = [
            shapes.RevisionSummary(
                version=record.number,
                checksum=record.checksum,
                description=record.description,
                created_at=f"{datetime.fromtimestamp(record.created_at, UTC):%Y-%m-%dT%H:%M:%SZ}",
            )
            for record in view.history(name)
        ]
        return _json(view, shapes.RevisionList(data=data))

    @router.get("/{name}/revisions/{rev}", response_model=shapes.RevisionDetail)
    async def get_revision(request: Request, name: Name, rev: Rev) -> Response:
        """One revision's files, with all that its checksum covers."""
        view = view_of(request)
        manifest = view.revision(name, rev).manifest
        files = [
            shapes.RevisionFile(path=f.path, size=f.size, digest=f"sha256:{f.digest}", executable=f.executable)
            for f in manifest.files
        ]
        detail = shapes.RevisionDetail(
            name=name, version=rev, checksum=manifest.checksum, description=manifest.description, files=files
        )
        return _json(view, detail)

    @router.get("/{name}/revisions/{rev}/files/{path:path}", response_class=Response, responses=_BYTES)
    async def get_file(request: Request, name: Name, rev: Rev, path: str) -> Response:
        """A file's exact bytes."""
        view = view_of(request)
        file = resources.exact_file(view.revision(name, rev).manifest, path)
        # A package may hold HTML or SVG, which must never run as a page of this server.
        inert = {"content-disposition": "attachment", "content-security-policy": "default-src 'none'; sandbox"}
        headers = cache_headers(view, f'"{file.digest}"') | inert
        return Response(view.content(file), headers=headers, media_type="application/octet-stream")

    return router


def _json(view: View, answer: object, etag: str | None = None) -> Response:
    body = msgspec.json.encode(answer)
    return Response(body, headers=cache_headers(view, etag or etag_of(body)), media_type="application/json")


def _summary(revision: Revision) -> shapes.SkillSummary:
    manifest = revision.manifest
    return {
        "name": manifest.name,
        "description": manifest.description,
        "surfaces": list(manifest.traits.surfaces),
        "tools": list(manifest.traits.tools),
        "models": manifest.traits.models,
        "resources": resources.supporting_paths(manifest),
        "version": revision.number,
        "checksum": manifest.checksum,
    }
