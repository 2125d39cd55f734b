"""A call through to an upstream that the SDK serves, beside FastMCP's proxy. Only the gateway's CPU time counts."""

import json
import random
from contextlib import ExitStack
from functools import partial

from rig import inputs, peer_environment, searching, wire
from rig.bench import OURS, UPSTREAM
from rig.processes import settle
from rig.rounds import cost, costs
from rig.table import Row, Target

PROXIES = {"FastMCP's default proxy": ("default", 15), "FastMCP's shared session": ("shared", 1)}


def measure(bench):
    command, *arguments = peer_environment.command("echo", "stdio")
    yield from _compare(bench, "stdio", {"command": command, "args": arguments})
    with bench.peer("echo") as upstream:
        yield from _compare(bench, "HTTP", {"url": f"{upstream.url}/mcp"})


def _compare(bench, transport, entry):
    with ExitStack() as stack:
        ours = stack.enter_context(bench.skillgrove(*bench.upstream(entry))).as_agent()
        searching.served_tools(ours)
        work = {OURS: (ours, partial(_calls, bench.size(300, quick=100), through_call_tool=True))}
        for name, (session, _) in PROXIES.items():
            proxy = stack.enter_context(bench.peer("fastmcp_proxy", json.dumps(entry), session))
            work[name] = proxy, partial(_calls, 20 if session == "default" else 100)
        for server, calls in work.values():
            cost(server, calls())
        settle(ours.process)
        figures = costs(bench.rounds, work)
    for name, (_, bound) in PROXIES.items():
        label = f"`call_tool`, {transport} upstream"
        yield Row(label, "ms", figures[OURS], {name: figures[name]}, Target("cheaper", bound))


def _calls(count, *, through_call_tool=False):
    for _ in range(count):
        text = inputs.prose(random, 20)
        tool, arguments = "echo", {"text": text}
        if through_call_tool:
            tool, arguments = "call_tool", {"name": f"{UPSTREAM}__{tool}", "arguments": arguments}
        yield wire.call(tool, arguments, parse=str, holds=text.__eq__)
