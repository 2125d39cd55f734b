"""Keyword search over thousands of tools, beside FastMCP's BM25 search transform. No query is asked twice."""

import random
from functools import partial

from rig import inputs, searching
from rig.bench import FASTMCP, OURS
from rig.processes import settle
from rig.rounds import cost, costs
from rig.table import Row, Target

RESULTS = 5
"""The default of both."""


def measure(bench):
    tools, queries = inputs.tools_and_queries(bench.data)
    random.shuffle(queries)
    size = min(bench.size(40, quick=20), len(queries) // (bench.rounds + 1))
    batches = [queries[number * size : (number + 1) * size] for number in range(bench.rounds + 1)]
    with (
        bench.skillgrove(*bench.listing(tools)) as admin,
        bench.peer("fastmcp_search", bench.json_file(tools), RESULTS) as peer,
    ):
        ours = admin.as_agent()
        served, work = searching.served_tools(ours), {}
        searches = {
            OURS: (ours, partial(searching.tool_search, limit=RESULTS)),
            FASTMCP: (peer, searching.fastmcp_search),
        }
        for name, (server, search) in searches.items():
            rounds = iter([map(search, batch) for batch in batches])
            cost(server, next(rounds))
            work[name] = server, partial(next, rounds)
        settle(ours.process, peer.process)
        label = f"`tool_search`, new query, {served:,} {'real' if bench.data else 'generated'} tools"
        yield Row.of(label, "ms", costs(bench.rounds, work), Target("cheaper", 20))
