"""The edge and its backend are one OAuth resource. The edge's callers are told of it under the edge's address."""

import re
from typing import Any

import msgspec
from starlette.responses import Response

from skillgrove.client.edge.asker import Asker, segment
from skillgrove.client.edge.backend import Backend

METADATA = "/.well-known/oauth-protected-resource"
METADATA_PATH = re.compile(rf"{re.escape(METADATA)}(/mcp(?:/([^/]+))?)?/?")
_POINTER = re.compile(rf'(?<=resource_metadata=")[^"]*(?={re.escape(METADATA)})')


def challenge_at(base_url: str, challenge: str) -> str:
    return _POINTER.sub(lambda _: base_url, challenge)


async def metadata(backend: Backend, asker: Asker, path: re.Match[str]) -> Response:
    """The RFC 9728 document."""
    endpoint = f"/mcp/{segment(path[2])}" if path[2] else path[1] or ""
    reply = await backend.get(METADATA + endpoint, asker.headers)
    if reply.status != 200:
        raise reply.error()
    document = reply.decoded(dict[str, Any])
    endpoint = endpoint or "/mcp" * str(document.get("resource")).endswith("/mcp")
    document["resource"] = asker.base_url + endpoint
    headers = {name: reply.headers[name] for name in ("access-control-allow-origin",) if name in reply.headers}
    return Response(msgspec.json.encode(document), headers=headers, media_type="application/json")
