"""Our own tools: their definitions, their arguments, and the envelope of their results."""

from typing import Annotated, Any, TypeVar

import mcp_types as types
import msgspec
from mcp.shared.exceptions import MCPError

from skillgrove.delivery import agent
from skillgrove.delivery.view import MAX_QUERY_LENGTH, View
from skillgrove.errors import SkillgroveError
from skillgrove.packages.findings import excerpt

_READ_ONLY = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)

TOOLS = {
    tool.name: tool
    for tool in (
        types.Tool(
            name="list_skills",
            title="Find skills",
            description=(
                "Find skills: written procedures for specific tasks. Call this before any non-trivial work, with a "
                "query that describes the task. Returns names and descriptions, best first; with no query, all by name."
            ),
            input_schema={
                "type": "object",
                "properties": {
                    "query": {"type": "string", "description": "A few words about the task."},
                    "limit": {"type": "integer", "minimum": 1, "description": "With a query, the default is 10."},
                    "cursor": {"type": "string", "description": "The last page's next_cursor."},
                },
                "additionalProperties": False,
            },
            annotations=_READ_ONLY,
        ),
        types.Tool(
            name="load_skill",
            title="Load a skill",
            description=(
                "Load a skill's instructions, then follow them. The result lists the skill's other files under "
                "`resources`; load one when the instructions call for it. If `next_offset` is set, there is more text."
            ),
            input_schema={
                "type": "object",
                "properties": {
                    "name": {"type": "string", "description": "The skill's name."},
                    "resource": {"type": "string", "description": "A file's path, to load that file instead."},
                    "offset": {"type": "integer", "minimum": 0, "description": "The last page's next_offset."},
                    "download": {"type": "boolean", "description": "Also get the skill's files, to run its scripts."},
                },
                "required": ["name"],
                "additionalProperties": False,
            },
            annotations=_READ_ONLY,
        ),
    )
}

_Text = Annotated[str, msgspec.Meta(max_length=MAX_QUERY_LENGTH)]
_Arguments = TypeVar("_Arguments", bound=msgspec.Struct)


class _ListSkills(msgspec.Struct, forbid_unknown_fields=True):
    query: _Text | None = None
    limit: Annotated[int, msgspec.Meta(ge=1)] | None = None
    cursor: _Text | None = None


class _LoadSkill(msgspec.Struct, forbid_unknown_fields=True):
    name: _Text
    resource: _Text | None = None
    offset: Annotated[int, msgspec.Meta(ge=0)] | None = None
    download: bool = False


def input_schema(name: str) -> dict[str, Any] | None:
    return TOOLS[name].input_schema if name in TOOLS else None


def is_repeatable(name: object, arguments: object) -> bool:
    """Whether the same call gets the same answer until the library changes. A download link is new each time."""
    wants_download = isinstance(arguments, dict) and arguments.get("download")
    return isinstance(name, str) and name in TOOLS and not wants_download


async def call(view: View, name: str, arguments: dict[str, Any], base_url: str) -> types.CallToolResult:
    try:
        answer = {**await _run(view, name, arguments, base_url), "error": None}
    except SkillgroveError as error:
        answer = {"error": {"code": error.code, "message": error.message, "hint": error.hint}}
    # No structuredContent: some clients then show the model only that part.
    text = types.TextContent(text=msgspec.json.encode(answer).decode())
    return types.CallToolResult(content=[text], is_error=answer["error"] is not None)


async def _run(view: View, name: str, arguments: dict[str, Any], base_url: str) -> dict[str, Any]:
    if name == "list_skills":
        listing = _parse(name, arguments, _ListSkills)
        return await agent.list_skills(view, listing.query, listing.limit, listing.cursor)
    if name == "load_skill":
        load = _parse(name, arguments, _LoadSkill)
        return agent.load_skill(view, load.name, load.resource, load.offset or 0, load.download, base_url)
    raise MCPError(types.INVALID_PARAMS, f"Unknown tool {excerpt(name)}. The tools are {', '.join(TOOLS)}.")


def _parse(tool: str, arguments: dict[str, Any], shape: type[_Arguments]) -> _Arguments:
    try:
        # Models write "5" for 5, and null for an argument that they mean to leave out.
        return msgspec.convert(
            {key: value for key, value in arguments.items() if value is not None}, shape, strict=False
        )
    except msgspec.ValidationError as error:
        hint = f"{tool} takes {', '.join(shape.__struct_fields__)}."
        raise SkillgroveError("invalid_arguments", f"{str(error)[:200]}.", hint) from error
