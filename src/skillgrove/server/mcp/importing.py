"""The source of a stdio server whose first import takes longer than a client would wait for its handshake."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mcp.server import HandlerResult

from skillgrove.delivery.instructions import without_index
from skillgrove.delivery.tracing import never_keep
from skillgrove.server.mcp.local import LocalSource
from skillgrove.server.mcp.source import Context
from skillgrove.server.mcp.tool_list import Definition
from skillgrove.server.mcp.tools import Call, Result


@dataclass(frozen=True, slots=True)
class ImportingSource:
    """The handshake and the tool list need no skills. Everything else waits, so no answer is from half a library."""

    imported: asyncio.Future[None]
    current: Callable[[], LocalSource]

    async def instructions(self) -> str:
        never_keep()
        return without_index(self.current().view)

    async def tools(self) -> list[Definition]:
        return await self.current().tools()

    def listed_schema(self, name: str) -> dict[str, Any] | None:
        return self.current().listed_schema(name)

    async def call(self, ctx: Context, call: Call) -> Result:
        await asyncio.shield(self.imported)
        return await self.current().call(ctx, call)

    async def read(self, ctx: Context, params: Any) -> HandlerResult:
        await asyncio.shield(self.imported)
        return await self.current().read(ctx, params)
