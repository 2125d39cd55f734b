"""Search quality through MCP on the test splits of `--data`, beside FastMCP, which sees no skill bodies."""

import asyncio
import sys
from contextlib import asynccontextmanager
from functools import partial
from importlib.util import find_spec
from statistics import mean

import search
from rig import inputs, searching
from rig.bench import FASTMCP
from rig.table import Row, Target

MODEL = "Xenova/all-MiniLM-L6-v2"


def measure(bench):
    def scores(engine):
        async def collect():
            found = search.scores(bench.data, "test", engine, bench.size(None, quick=30))
            return {f"{score.set} {score.kind}": score.ndcg async for score in found}

        return asyncio.run(collect())

    peer = scores(partial(_fastmcp, bench))
    for label, model, bound in (("default", "off", 83), ("`semantic` extra", MODEL, 86)):
        if model != "off" and not find_spec("onnxruntime"):
            print("The `semantic` extra is not installed, so it is left out.", file=sys.stderr)
            continue
        ours = scores(partial(search.through_mcp, bench, model))
        for kind, score in ours.items():
            yield Row(f"nDCG@10, {label}: {kind}", "", score, {FASTMCP: peer[kind]}, higher_is_better=True)
        means = mean(ours.values()), {FASTMCP: mean(peer.values())}
        yield Row(f"nDCG@10, {label}: mean", "", *means, Target("at least", bound), higher_is_better=True)


@asynccontextmanager
async def _fastmcp(bench, items):
    tools = [inputs.as_tool(item) for item in items]
    names = {item["name"]: search.name_of(item) for item in items}
    with bench.peer("fastmcp_search", bench.json_file(tools), search.DEPTH) as server:

        async def ask(query):
            return [names[name] for name in server.ask(searching.fastmcp_search(query, holds=searching.anything))]

        yield ask, len(items), server.process
