"""What Skillgrove is measured against: `peers.py sdk|stdio|floor FOLDER PORT`."""

import sys
from pathlib import Path

import uvicorn


def official_sdk(folder):
    """The SDK's own Skills extension, with the `load_skill` tool that its users would write."""
    from mcp.extensions.skills.catalog import SkillCatalog
    from mcp.extensions.skills.server import Skills
    from mcp.server import MCPServer

    catalog = SkillCatalog(folder)
    server = MCPServer("peer", extensions=[Skills(catalog)], log_level="ERROR")

    @server.tool(structured_output=False)
    async def load_skill(name: str) -> str:
        return catalog.files[f"{name}/SKILL.md"]

    return server


async def floor(scope, receive, send):
    """The least that any ASGI application can do: read the request and send 8 KB."""
    await receive()
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"8192")]})
    await send({"type": "http.response.body", "body": bytes(8192)})


if __name__ == "__main__":
    kind, folder, port = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
    if kind == "stdio":
        official_sdk(folder).run()
    elif kind == "sdk":
        app = official_sdk(folder).streamable_http_app(stateless_http=True, json_response=True)
        uvicorn.run(app, port=port, log_level="error")
    else:
        uvicorn.run(floor, port=port, log_level="error", lifespan="off")
