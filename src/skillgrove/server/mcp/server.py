"""The MCP server, whatever the transport. Each handler parses, asks the caller's view, and renders."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import mcp_types as types
from mcp.extensions.skills import types as extension
from mcp.extensions.skills.server import Skills
from mcp.server import CallNext, HandlerResult, Server, ServerRequestContext, apply_extensions
from mcp.server.subscriptions import ListenHandler
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from skillgrove import __version__
from skillgrove.delivery import prompts
from skillgrove.delivery.catalog import invalid_cursor
from skillgrove.delivery.instructions import instructions
from skillgrove.delivery.view import View
from skillgrove.errors import SkillgroveError
from skillgrove.server.caller import caller_of
from skillgrove.server.mcp import resources, tool_list, tools

Context = ServerRequestContext[Any, Any]
_Paged = types.PaginatedRequestParams | None
_LEGACY_RESOURCE_NOT_FOUND = -32002
_INFO: dict[str, Any] = {"name": "skillgrove", "title": "Skillgrove", "version": __version__}


@dataclass(frozen=True, slots=True)
class Asker:
    view: View
    whole_list: bool = False
    """Whether `tools/list` has every upstream tool."""


class _VerbatimError(Exception):
    """Carries a result past the SDK's serialiser, which drops the fields that it does not know."""

    def __init__(self, result: dict[str, Any]) -> None:
        self.result = result


def build_server(asker: Callable[[], Asker], listen: ListenHandler | None = None) -> Server[Any]:
    """`asker` says who made the request that is being handled."""
    handlers = _Handlers(asker)
    server: Server[Any] = Server(
        **_INFO,
        get_tool_input_schema=handlers.listed_schema,
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
        on_list_prompts=handlers.list_prompts,
        on_get_prompt=handlers.get_prompt,
        on_list_resources=handlers.list_resources,
        on_read_resource=handlers.read_resource,
        on_subscriptions_listen=listen,
    )
    skills = Skills(
        list_skills=handlers.list_entries, get_skill=handlers.get_entry, read_directory=handlers.read_directory
    )
    apply_extensions(server, [skills])
    server.middleware[:] = [handlers.around]
    return server


class _Handlers:
    def __init__(self, asker: Callable[[], Asker]) -> None:
        self._asker = asker

    async def around(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """Gives each caller their own instructions, and turns our errors into protocol errors."""
        try:
            result = await call_next(ctx)
            if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
                result["instructions"] = instructions(self._asker().view)
        except _VerbatimError as verbatim:
            return _stamped(verbatim.result, ctx)
        except SkillgroveError as error:
            raise _protocol_error(error, ctx) from error
        return result

    def listed_schema(self, name: str) -> dict[str, Any] | None:
        """For checking `Mcp-Param` headers, which a client can send only for a tool that it was listed."""
        asker = self._asker()
        tool = asker.view.toolbox.served.get(name)
        return tool.schema if tool and (asker.whole_list or tool.direct) else None

    async def list_tools(self, ctx: Context, params: _Paged) -> NoReturn:
        _one_page(params)
        asker = self._asker()
        listed = await tool_list.tools_for(asker.view, whole=asker.whole_list)
        hints = {"ttlMs": 0, "cacheScope": "private"} if _is_modern(ctx) else {}
        raise _VerbatimError({"tools": listed, **hints})

    async def call_tool(self, ctx: Context, params: types.CallToolRequestParams) -> NoReturn:
        # A JSON reply over HTTP has no room for notifications.
        wants_progress = ctx.request is None and ctx.meta and "progress_token" in ctx.meta
        progress = ctx.session.report_progress if wants_progress else None
        call = tools.Call(self._asker().view, params.name, _base_url(ctx), progress)
        raise _VerbatimError(await tools.result_of(call, params.arguments or {}))

    async def list_prompts(self, ctx: Context, params: _Paged) -> types.ListPromptsResult:
        _one_page(params)
        listed = []
        for skill in prompts.offered(self._asker().view):
            hint = skill.traits.argument_hint or "What to apply the skill to."
            argument = types.PromptArgument(name="arguments", description=hint, required=False)
            listed.append(types.Prompt(name=skill.name, description=skill.description, arguments=[argument]))
        return types.ListPromptsResult(prompts=listed)

    async def get_prompt(self, ctx: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        skill, text = prompts.render(self._asker().view, params.name, " ".join((params.arguments or {}).values()))
        message = types.PromptMessage(role="user", content=types.TextContent(text=text))
        return types.GetPromptResult(description=skill.description, messages=[message])

    async def list_resources(self, ctx: Context, params: _Paged) -> types.ListResourcesResult:
        return resources.list_resources(self._asker().view, params.cursor if params else None)

    async def read_resource(self, ctx: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        return resources.read(self._asker().view, params.uri)

    async def list_entries(self, ctx: Context, params: extension.ListSkillsRequestParams) -> extension.ListSkillsResult:
        return resources.list_entries(self._asker().view, params.cursor)

    async def get_entry(self, ctx: Context, params: extension.GetSkillRequestParams) -> extension.GetSkillResult:
        return resources.get_entry(self._asker().view, params.uri)

    async def read_directory(
        self, ctx: Context, params: extension.ReadResourceDirectoryRequestParams
    ) -> extension.ReadResourceDirectoryResult:
        return resources.read_directory(self._asker().view, params.uri, params.cursor)


def _is_modern(ctx: Context) -> bool:
    return ctx.protocol_version in MODERN_PROTOCOL_VERSIONS


def _stamped(result: dict[str, Any], ctx: Context) -> dict[str, Any]:
    if not _is_modern(ctx):
        # Only the modern era allows any JSON here. An older client would reject the whole result.
        if not isinstance(structured := result.get("structuredContent", {}), dict):
            result["structuredContent"] = {"result": structured}
        return result
    meta = result["_meta"] if isinstance(result.get("_meta"), dict) else {}
    return {**result, "resultType": "complete", "_meta": {**meta, types.SERVER_INFO_META_KEY: _INFO}}


def _base_url(ctx: Context) -> str:
    return caller_of(ctx.request.scope).base_url if ctx.request else ""


def _one_page(params: _Paged) -> None:
    if params and params.cursor:
        raise invalid_cursor()


def _protocol_error(error: SkillgroveError, ctx: Context) -> MCPError:
    code = types.INTERNAL_ERROR if error.code == "store_failed" else types.INVALID_PARAMS
    data = {"code": error.code}
    if ctx.params and "uri" in ctx.params:
        data["uri"] = ctx.params["uri"]
        is_legacy_read = ctx.method == "resources/read" and not _is_modern(ctx)
        if is_legacy_read and code == types.INVALID_PARAMS:
            code = _LEGACY_RESOURCE_NOT_FOUND
    return MCPError(code, f"{error.message} {error.hint}", data)
