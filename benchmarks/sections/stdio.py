"""`load_skill` over stdio, where there are no tokens and no target."""

import random
from contextlib import ExitStack
from functools import partial

from rig import peer_environment, wire
from rig.bench import FASTMCP, OURS, SDK, SKILLGROVE
from rig.processes import settle
from rig.rounds import cost, costs
from rig.table import Row


def measure(bench):
    root, names = bench.library(100)
    commands = {
        OURS: [*SKILLGROVE, "mcp", root, "--data-dir", bench.folder()],
        SDK: peer_environment.command("sdk", "stdio", root),
        FASTMCP: peer_environment.command("fastmcp", "stdio", root),
    }

    def draw(era):
        return [wire.load_skill(name, era) for name in random.choices(names, k=200)]

    for era in wire.ERAS:
        with ExitStack() as stack:
            servers = {name: stack.enter_context(bench.over_stdio(each, era)) for name, each in commands.items()}
            for server in servers.values():
                cost(server, [wire.load_skill(name, era) for name in names])
            settle(servers[OURS].process)
            figures = costs(bench.rounds, {name: (server, partial(draw, era)) for name, server in servers.items()})
        yield Row.of(f"`load_skill` over stdio, repeated, {era}", "µs", figures)
