"""`tools/call`: our own tools' arguments, and the envelope of their results."""

from dataclasses import dataclass
from typing import Annotated, Any

import mcp_types as types
import msgspec
from mcp.shared.exceptions import MCPError

from skillgrove.delivery import agent, agent_tools, agent_trees, calling, models, paging
from skillgrove.delivery.view import MAX_QUERY_LENGTH, View
from skillgrove.errors import SkillgroveError

Result = dict[str, Any]
_Text = Annotated[str, msgspec.Meta(max_length=MAX_QUERY_LENGTH)]
_Limit = Annotated[int, msgspec.Meta(ge=1)]


@dataclass(frozen=True, slots=True)
class Call:
    view: View
    name: str
    base_url: str
    progress: calling.ProgressFnT | None


class _Arguments(msgspec.Struct, forbid_unknown_fields=True):
    async def answer(self, call: Call) -> dict[str, Any]:
        raise NotImplementedError


class _ListSkills(_Arguments):
    query: _Text | None = None
    limit: _Limit | None = None
    cursor: _Text | None = None

    async def answer(self, call: Call) -> dict[str, Any]:
        return await agent.list_skills(call.view, self.query, self.limit, self.cursor)


class _LoadSkill(_Arguments):
    name: _Text
    resource: _Text | None = None
    offset: Annotated[int, msgspec.Meta(ge=0)] = 0
    download: bool = False

    async def answer(self, call: Call) -> dict[str, Any]:
        return await agent.load_skill(call.view, self.name, self.resource, self.offset, self.download, call.base_url)


class _ToolSearch(_Arguments):
    query: _Text = ""
    limit: _Limit | None = None
    cursor: _Text | None = None

    async def answer(self, call: Call) -> dict[str, Any]:
        return await agent_tools.search(call.view, self.query, self.limit, self.cursor)


class _SearchModels(_Arguments):
    query: _Text = ""
    cursor: _Text | None = None

    async def answer(self, call: Call) -> dict[str, Any]:
        return await models.page(call.view, self.query, self.cursor)


class _GetModel(_Arguments):
    id: _Text

    async def answer(self, call: Call) -> dict[str, Any]:
        return {**models.get(call.view, self.id)}


class _GetPlan(_Arguments):
    cursor: _Text | None = None

    async def answer(self, call: Call) -> dict[str, Any]:
        return agent_trees.plan(call.view, self.cursor)


class _NextSteps(_Arguments):
    outcomes: dict[str, Any] | str = {}

    async def answer(self, call: Call) -> dict[str, Any]:
        return await agent_trees.next_steps(call.view, _as_object(self.outcomes, "outcomes"))


class _Forward(_Arguments):
    name: _Text
    arguments: dict[str, Any] | str = {}


_READS: dict[str, type[_Arguments]] = {
    "list_skills": _ListSkills,
    "load_skill": _LoadSkill,
    "tool_search": _ToolSearch,
    "search_models": _SearchModels,
    "get_model": _GetModel,
    "get_plan": _GetPlan,
    "next_steps": _NextSteps,
}
_WRAPPERS: dict[str, calling.Way] = {"call_tool": "call_tool", "call_read_tool": "call_read_tool"}


def is_own(name: object) -> bool:
    return isinstance(name, str) and (name in _READS or name in _WRAPPERS)


def is_repeatable(name: object, arguments: object) -> bool:
    """Whether the same call gets the same answer until the library changes. A download link is new each time."""
    wants_download = isinstance(arguments, dict) and arguments.get("download")
    return isinstance(name, str) and name in _READS and not wants_download


async def result_of(call: Call, arguments: dict[str, Any]) -> Result:
    try:
        if shape := _READS.get(call.name):
            return _envelope({**await _parse(call.name, arguments, shape).answer(call), "error": None})
        if way := _WRAPPERS.get(call.name):
            target = _parse(call.name, arguments, _Forward)
            if is_own(target.name):
                message = f"{target.name} is one of this server's own tools."
                raise SkillgroveError("call_directly", message, f"Call {target.name} itself.")
            inner = _as_object(target.arguments, "arguments")
            return await calling.call(call.view, way, target.name, inner, call.progress)
        return await calling.call(call.view, "direct", call.name, arguments, call.progress)
    except SkillgroveError as error:
        if error.code == "tool_not_found" and not is_own(call.name):
            raise MCPError(types.INVALID_PARAMS, f"{error.message} {error.hint}") from error
        return _failure(error)


def _envelope(answer: dict[str, Any]) -> Result:
    # No structuredContent: some clients then show the model only that part.
    text = msgspec.json.encode(answer).decode()
    return {"content": [{"type": "text", "text": text}], "isError": answer["error"] is not None}


def _failure(error: SkillgroveError) -> Result:
    failure: dict[str, Any] = {"code": error.code, "message": error.message, "hint": error.hint}
    if paging.size(failure | error.details) < paging.MAX_RESULT_BYTES - 100:
        return _envelope({"error": failure | error.details})
    too_long = f" Left out for its length: {', '.join(error.details)}. tool_search gives any tool's schema."
    return _envelope({"error": failure | {"hint": error.hint + too_long}})


def _parse(tool: str, arguments: dict[str, Any], shape: type[Any]) -> Any:
    try:
        # Models write "5" for 5, and null for an argument that they mean to leave out.
        return msgspec.convert(
            {key: value for key, value in arguments.items() if value is not None}, shape, strict=False
        )
    except msgspec.ValidationError as error:
        hint = f"{tool} takes {', '.join(shape.__struct_fields__) or 'no arguments'}."
        raise SkillgroveError("invalid_arguments", f"{str(error)[:200]}.", hint) from error


def _as_object(value: dict[str, Any] | str, argument: str) -> dict[str, Any]:
    """Models often write a nested object as JSON text."""
    if isinstance(value, dict):
        return value
    try:
        return msgspec.json.decode(value.strip() or "{}", type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise SkillgroveError("invalid_arguments", f"`{argument}` is not an object.", "Give a JSON object.") from error
