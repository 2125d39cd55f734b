"""What an agent is given before it starts, beside plain listings of the same skills and tools."""

import json

from rig import inputs, searching, wire
from rig.table import Row, Target


def measure(bench):
    root, names = bench.library(bench.size(1000, quick=100))
    tools, _ = inputs.tools_and_queries(bench.data)
    plain_skills = sum(len(f"{name}: {inputs.description(name)}\n".encode()) for name in names)
    with bench.skillgrove(root) as server:
        ours = _context(server.as_agent())
    yield Row(f"Start-up context, {len(names):,} skills", "bytes", ours, {"names and descriptions": plain_skills})
    with bench.skillgrove(root, *bench.listing(tools)) as server:
        searching.served_tools(server)
        ours = _context(server.as_agent())
    label = f"Start-up context, {len(names):,} skills and {len(tools):,} {'real' if bench.data else 'generated'} tools"
    yield Row(label, "bytes", ours, {"plain listings": plain_skills + _size(tools)}, Target("at most", 6000))


def _context(server):
    instructions = server.ask(wire.rpc("server/discover", {}))["instructions"]
    return len(instructions.encode()) + _size(server.ask(wire.rpc("tools/list", {}))["tools"])


def _size(tools):
    return len(json.dumps(tools, separators=(",", ":"), ensure_ascii=False).encode())
