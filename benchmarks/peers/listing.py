"""A stdio upstream that only lists the tools in a file: `listing.py FILE`."""

import json
import sys
from pathlib import Path

ABOUT = {"name": "data", "version": "1"}
RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": ABOUT},
    "tools/list": {"tools": json.loads(Path(sys.argv[1]).read_text())},
    "ping": {},
}

for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = RESULTS.get(request.get("method"))
        reply = {"error": {"code": -32601, "message": "Unknown method"}} if result is None else {"result": result}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
