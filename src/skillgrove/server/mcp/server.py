"""The MCP server, whatever the transport. Each handler parses, asks the caller's view, and renders."""

from collections.abc import Callable
from typing import Any

import mcp_types as types
from mcp.extensions.skills import types as extension
from mcp.extensions.skills.server import Skills
from mcp.server import CallNext, HandlerResult, Server, ServerRequestContext, apply_extensions
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from skillgrove import __version__
from skillgrove.delivery import prompts
from skillgrove.delivery.catalog import invalid_cursor
from skillgrove.delivery.view import View
from skillgrove.errors import SkillgroveError
from skillgrove.server.mcp import resources, tools

Context = ServerRequestContext[Any, Any]
_Paged = types.PaginatedRequestParams | None
_LEGACY_RESOURCE_NOT_FOUND = -32002


def build_server(view_of: Callable[[Context], View]) -> Server[Any]:
    handlers = _Handlers(view_of)
    server: Server[Any] = Server(
        "skillgrove",
        title="Skillgrove",
        version=__version__,
        get_tool_input_schema=tools.input_schema,
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
        on_list_prompts=handlers.list_prompts,
        on_get_prompt=handlers.get_prompt,
        on_list_resources=handlers.list_resources,
        on_read_resource=handlers.read_resource,
    )
    skills = Skills(
        list_skills=handlers.list_entries, get_skill=handlers.get_entry, read_directory=handlers.read_directory
    )
    apply_extensions(server, [skills])
    server.middleware[:] = [handlers.around]
    return server


class _Handlers:
    def __init__(self, view_of: Callable[[Context], View]) -> None:
        self._view_of = view_of

    async def around(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """Gives each caller their own instructions, and turns our errors into protocol errors."""
        try:
            result = await call_next(ctx)
        except SkillgroveError as error:
            raise _protocol_error(error, ctx) from error
        if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
            result["instructions"] = self._view_of(ctx).shelf("model").instructions
        return result

    async def list_tools(self, ctx: Context, params: _Paged) -> types.ListToolsResult:
        _one_page(params)
        return types.ListToolsResult(tools=list(tools.TOOLS.values()))

    async def call_tool(self, ctx: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        return await tools.call(self._view_of(ctx), params.name, params.arguments or {}, _base_url(ctx))

    async def list_prompts(self, ctx: Context, params: _Paged) -> types.ListPromptsResult:
        _one_page(params)
        listed = []
        for skill in prompts.offered(self._view_of(ctx)):
            hint = skill.traits.argument_hint or "What to apply the skill to."
            argument = types.PromptArgument(name="arguments", description=hint, required=False)
            listed.append(types.Prompt(name=skill.name, description=skill.description, arguments=[argument]))
        return types.ListPromptsResult(prompts=listed)

    async def get_prompt(self, ctx: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        skill, text = prompts.render(self._view_of(ctx), params.name, " ".join((params.arguments or {}).values()))
        message = types.PromptMessage(role="user", content=types.TextContent(text=text))
        return types.GetPromptResult(description=skill.description, messages=[message])

    async def list_resources(self, ctx: Context, params: _Paged) -> types.ListResourcesResult:
        return resources.list_resources(self._view_of(ctx), params.cursor if params else None)

    async def read_resource(self, ctx: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        return resources.read(self._view_of(ctx), params.uri)

    async def list_entries(self, ctx: Context, params: extension.ListSkillsRequestParams) -> extension.ListSkillsResult:
        return resources.list_entries(self._view_of(ctx), params.cursor)

    async def get_entry(self, ctx: Context, params: extension.GetSkillRequestParams) -> extension.GetSkillResult:
        return resources.get_entry(self._view_of(ctx), params.uri)

    async def read_directory(
        self, ctx: Context, params: extension.ReadResourceDirectoryRequestParams
    ) -> extension.ReadResourceDirectoryResult:
        return resources.read_directory(self._view_of(ctx), params.uri, params.cursor)


def _base_url(ctx: Context) -> str:
    """The address that the caller used. The gate has checked the host; a proxy that ends TLS states the scheme."""
    if ctx.request is None:
        return ""
    headers = ctx.request.headers
    return f"{'https' if headers.get('x-forwarded-proto', '').startswith('https') else 'http'}://{headers['host']}"


def _one_page(params: _Paged) -> None:
    if params and params.cursor:
        raise invalid_cursor()


def _protocol_error(error: SkillgroveError, ctx: Context) -> MCPError:
    code = types.INTERNAL_ERROR if error.code == "store_failed" else types.INVALID_PARAMS
    data = {"code": error.code}
    if ctx.params and "uri" in ctx.params:
        data["uri"] = ctx.params["uri"]
        is_legacy_read = ctx.method == "resources/read" and ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS
        if is_legacy_read and code == types.INVALID_PARAMS:
            code = _LEGACY_RESOURCE_NOT_FOUND
    return MCPError(code, f"{error.message} {error.hint}", data)
