"""Search quality, as nDCG@10 for each kind of query: `search.py DATA_DIR`. docs/search.md describes the data."""

import argparse
import asyncio
import gzip
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import mean

import httpx2
import psutil

from skillgrove.search.encoder import open_encoder
from skillgrove.search.finder import Finder
from skillgrove.search.index import Item
from skillgrove.upstreams.names import served_name

TOKEN = "benchmark-" * 4
SERVER = "data"
DEPTH = 10
UPSTREAM = """
import json, sys
tools = json.load(open(sys.argv[1]))
for request in map(json.loads, sys.stdin):
    about = {"name": "data", "version": "1"}
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about},
        "tools/list": {"tools": tools},
        "ping": {},
    }.get(request.get("method"))
    if "id" in request:
        reply = {"error": {"code": -32601, "message": "Unknown method"}} if result is None else {"result": result}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def read(path):
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def name_of(item):
    return item["name"] if "body" in item else served_name(SERVER, item["name"])


def ndcg(found, gold):
    def gain(ranks):
        return sum(1 / math.log2(rank + 2) for rank in ranks if rank < DEPTH)

    return 100 * gain(rank for rank, name in enumerate(found) if name in gold) / gain(range(len(gold)))


def lay_out(items, home):
    """Writes the items as skills or as an upstream's tools, and gives the arguments that serve them."""
    (home / "skills").mkdir()
    if "body" in items[0]:
        for item in items:
            front = "".join(f"{key}: {json.dumps(item[key], ensure_ascii=False)}\n" for key in ("name", "description"))
            (home / "skills" / item["name"]).mkdir()
            (home / "skills" / item["name"] / "SKILL.md").write_text(f"---\n{front}---\n{item['body']}", "utf-8")
        return [home / "skills"]
    tools = [{"inputSchema": {"type": "object"}} | {key: item[key] for key in item.keys() - {"id"}} for item in items]
    (home / "tools.json").write_text(json.dumps(tools))
    entry = {"command": sys.executable, "args": ["-c", UPSTREAM, str(home / "tools.json")]}
    (home / "mcp.json").write_text(json.dumps({"mcpServers": {SERVER: entry}}))
    return [home / "skills", "--mcp-config", home / "mcp.json"]


@asynccontextmanager
async def through_mcp(items, model):
    """Yields a search, the number of items that are served, and the process that does the work."""
    tool, field, everything = (
        ("list_skills", "skills", "") if "body" in items[0] else ("tool_search", "tools", f"server:{SERVER}")
    )
    env = {key: value for key, value in os.environ.items() if not key.startswith("SKILLGROVE_")}
    env |= {"SKILLGROVE_ADMIN_TOKEN": TOKEN, "SKILLGROVE_SEMANTIC_MODEL": model}
    with tempfile.TemporaryDirectory() as home:
        options = [*lay_out(items, Path(home)), "--data-dir", Path(home, "store"), "--port", "0", "--json"]
        command = [sys.executable, "-m", "skillgrove", "serve", *options]
        with psutil.Popen(command, env=env, stdout=subprocess.PIPE) as process, httpx2.Client(timeout=120) as client:

            def call(query):
                params = {"name": tool, "arguments": {"query": query, "limit": DEPTH}}
                request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
                reply = client.post(f"{url}/mcp", json=request, headers={"x-api-key": TOKEN})
                return json.loads(reply.json()["result"]["content"][0]["text"])

            async def search(query):
                return [entry["name"] for entry in call(query)[field]]

            try:
                url = json.loads(process.stdout.readline())["url"]
                served = call(everything)["total"]
                while process.cpu_percent(3) > 5:  # The index and the vectors are being built.
                    pass
                yield search, served, process
            finally:
                process.terminate()


class Describer:
    def stamp(self, thing):
        return thing["id"]

    def items(self, things):
        for key, item in things:
            name = item["name"] if "body" in item else f"{SERVER}__{item['name']}"
            yield Item(key, name, item["description"], body=item.get("body", ""), schema=item.get("inputSchema"))


@asynccontextmanager
async def directly(items, model):
    encoder = open_encoder(model)
    finder = Finder(Describer(), encoder=encoder)

    async def search(query):
        return (await finder.search(query, DEPTH))[0]

    finder.follow({name_of(item): item for item in items})
    await search("")
    while encoder and encoder.loaded.result() and not finder.vectors_ready:
        time.sleep(0.1)
    yield search, len(items), psutil.Process()
    finder.close()
    if encoder:
        encoder.close()


async def measure(options):
    print("| Set | Kind | Items served | Queries | nDCG@10 | CPU per query |\n|---|---|---|---|---|---|")
    means = []
    for folder in sorted(path.parent for path in options.data_dir.rglob("items.jsonl.gz")):
        items, kinds = read(folder / "items.jsonl.gz"), defaultdict(list)
        names = {item["id"]: name_of(item) for item in items}
        for query in read(folder / f"{options.split}.jsonl.gz"):
            kinds[query["kind"]].append((query["query"], {names[each] for each in query["gold"]}))
        async with (directly if options.direct else through_mcp)(items, options.semantic_model) as running:
            search, served, process = running
            for kind, queries in sorted(kinds.items()):
                before = sum(process.cpu_times()[:2])
                means.append(mean([ndcg(await search(query), gold) for query, gold in queries]))
                cost = (sum(process.cpu_times()[:2]) - before) / len(queries) * 1000
                counts = f"{served:,} of {len(items):,} | {len(queries):,}"
                print(f"| {folder.name} | {kind} | {counts} | {means[-1]:.1f} | {cost:.2f} ms |", flush=True)
    print(f"| Mean | | | | {mean(means):.1f} | |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--split", choices=["test", "tune"], default="test")
    parser.add_argument("--semantic-model", default="off", metavar="NAME|FOLDER|off")
    parser.add_argument("--direct", action="store_true", help="call the search engine, without a server")
    asyncio.run(measure(parser.parse_args()))
