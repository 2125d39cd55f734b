"""What Skillgrove is measured against: `servers.py KIND http|stdio [ARGUMENT...]`. It runs in the peers' environment.

Each peer gets its fastest documented set-up: stateless, JSON replies, uvloop and httptools, no logs, no tokens, async
handlers, no structured copy of a result, and every skill in memory. Imports are local so that none pays for another's.
"""

import json
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import uvicorn
import uvloop


@asynccontextmanager
async def sdk(folder):
    """The SDK's own Skills extension, with the `load_skill` tool that its users would write."""
    from mcp.extensions.skills.catalog import SkillCatalog
    from mcp.extensions.skills.server import Skills
    from mcp.server import MCPServer

    catalog = SkillCatalog(Path(folder))
    server = MCPServer("peer", extensions=[Skills(catalog)], log_level="ERROR")

    @server.tool(structured_output=False)
    async def load_skill(name: str) -> str:
        return catalog.files[f"{name}/SKILL.md"]

    yield server


@asynccontextmanager
async def fastmcp(folder):
    """One resource template stands in for its skills provider, which goes through every skill on each read."""
    from fastmcp import FastMCP

    texts = {file.parent.name: file.read_text("utf-8") for file in Path(folder).glob("*/SKILL.md")}
    server = FastMCP("peer")

    async def load_skill(name: str) -> str:
        return texts[name]

    server.tool(load_skill, output_schema=None)
    server.resource("skill://{name}/SKILL.md", mime_type="text/markdown")(load_skill)
    yield server


@asynccontextmanager
async def fastmcp_search(tools_file, limit):
    """The tools are its own, so a search pays for no proxying."""
    from fastmcp import FastMCP
    from fastmcp.server.transforms.search import BM25SearchTransform
    from fastmcp.tools import Tool

    tools = [
        Tool(name=tool["name"], description=tool["description"], parameters=tool["inputSchema"])
        for tool in json.loads(Path(tools_file).read_text())
    ]
    yield FastMCP("peer", tools=tools, transforms=[BM25SearchTransform(max_results=int(limit))])


@asynccontextmanager
async def fastmcp_proxy(entry, session):
    from fastmcp import Client
    from fastmcp.client.transports import StdioTransport
    from fastmcp.server import create_proxy

    entry = json.loads(entry)
    target = entry.get("url") or StdioTransport(entry["command"], entry["args"])
    if session == "shared":
        async with Client(target) as client:
            yield create_proxy(client)
    else:
        yield create_proxy(target)


@asynccontextmanager
async def echo():
    """The upstream that the gateways call."""
    from mcp.server import MCPServer

    server = MCPServer("echo", log_level="ERROR")

    @server.tool(structured_output=False)
    async def echo(text: str) -> str:
        """Answer with the text."""
        return text

    yield server


@asynccontextmanager
async def floor():
    """The least that any ASGI application can do: read the request and send 8 KB."""

    async def app(scope, receive, send):
        if scope["type"] == "http":
            await receive()
            await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"8192")]})
            await send({"type": "http.response.body", "body": bytes(8192)})

    yield app


async def main(kind, transport, *arguments):
    kinds = {each.__name__: each for each in (sdk, fastmcp, fastmcp_search, fastmcp_proxy, echo, floor)}
    async with kinds[kind](*arguments) as app:
        is_fastmcp = kind.startswith("fastmcp")
        if transport == "stdio":
            return await app.run_stdio_async()
        if kind != "floor":
            app = (app.http_app if is_fastmcp else app.streamable_http_app)(stateless_http=True, json_response=True)
        listener = socket.create_server(("127.0.0.1", 0))
        print(json.dumps({"url": f"http://127.0.0.1:{listener.getsockname()[1]}"}), flush=True)
        config = uvicorn.Config(app, http="httptools", log_level="error", access_log=False, proxy_headers=False)
        return await uvicorn.Server(config).serve([listener])


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
