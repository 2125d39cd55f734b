"""Reading skills and trees over HTTP, beside the SDK, FastMCP and a bare ASGI application."""

import itertools
import random
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from rig import wire
from rig.bench import FASTMCP, FLOOR, OURS, SDK
from rig.processes import cpu_seconds, settle
from rig.rounds import cost, costs
from rig.table import Row, Target

READS = {"`load_skill`": wire.load_skill, "`resources/read`": wire.read_resource}
TREE, NODES = "workflow", 20


def measure(bench):
    hot, unread = bench.size(500, quick=100), bench.size(80, quick=40)
    root, names = bench.library(hot + unread * bench.rounds * len(READS) * len(wire.ERAS))
    store = bench.folder()
    with bench.skillgrove(
        root, store=store
    ) as first_start:  # After a restart, no file is left in memory by the import.
        settle(first_start.process)
    with ExitStack() as stack:
        admin = stack.enter_context(bench.skillgrove(root, store=store))
        admin.ask(_push_tree(names[:NODES]))
        servers = {
            OURS: admin.as_agent(),
            SDK: stack.enter_context(bench.peer("sdk", root)),
            FASTMCP: stack.enter_context(bench.peer("fastmcp", root)),
            FLOOR: stack.enter_context(bench.peer("floor")),
        }
        settle(*(server.process for server in servers.values()))
        cold = iter(random.sample(names[hot:], len(names) - hot))
        for (label, read), era in itertools.product(READS.items(), wire.ERAS):
            request = partial(read, era=era)
            work = {name: (server, request, names[:hot]) for name, server in servers.items()}
            work[FLOOR] = servers[FLOOR], partial(_for_floor, request), names[:hot]
            yield Row.of(f"{label}, repeated, {era}", "µs", _repeated(bench, work), Target("cheaper", 4))
            batches = [list(itertools.islice(cold, unread)) for _ in range(bench.rounds)]
            yield Row.of(f"{label}, first read, {era}", "µs", _first(servers, request, batches), Target("within", 2))
        yield _sustained(servers, names[:hot], bench.size(20, quick=1))
        yield from _rest_and_trees(bench, servers, names[:hot])


def _repeated(bench, work):
    def draw(request, names):
        return map(request, random.choices(names, k=bench.size(400, quick=200)))

    for server, request, names in work.values():
        cost(server, map(request, names))
    return costs(bench.rounds, {name: (server, partial(draw, *rest)) for name, (server, *rest) in work.items()})


def _first(servers, request, batches):
    rounds = {name: iter([map(request, batch) for batch in batches]) for name in (OURS, SDK, FASTMCP)}
    return costs(len(batches), {name: (servers[name], partial(next, each)) for name, each in rounds.items()})


def _sustained(servers, names, seconds):
    """A median of short rounds leaves out work that is batched, such as recording usage. This mean includes it."""
    pair = {name: servers[name] for name in (OURS, SDK)}
    for server in pair.values():
        cost(server, map(wire.load_skill, names))
    before = {name: cpu_seconds(server.process) for name, server in pair.items()}
    count, end = 0, time.monotonic() + seconds
    while time.monotonic() < end:
        count += len(drawn := random.choices(names, k=400))
        for server in pair.values():
            cost(server, map(wire.load_skill, drawn))
    figures = {name: (cpu_seconds(server.process) - before[name]) / count for name, server in pair.items()}
    return Row.of(
        f"`load_skill`, repeated, mean of {seconds} s with background work", "µs", figures, Target("cheaper", 4)
    )


def _rest_and_trees(bench, servers, names):
    ours, tree, nodes = servers[OURS], f"/v1/trees/{TREE}", names[:NODES]
    etags = {name: ours.ask(wire.get_skill(name)) and ours.channel.etag for name in names}

    def unchanged(name):
        return wire.Request("GET", f"/v1/skills/{name}", None, {"if-none-match": etags[name]}, 304, read=bytes)

    def whole(part):
        return wire.Request("GET", f"{tree}/{part}", holds=lambda answer: len(answer["nodes"]) == NODES)

    work = {
        "REST skill read": (ours, wire.get_skill, names),
        "REST 304": (ours, unchanged, names),
        f"Tree catalog, {NODES} nodes, REST": (ours, whole, ["catalog"]),
        "Tree plan, REST": (ours, whole, ["plan"]),
        "Tree activation, REST": (ours, partial(wire.get_skill, under=tree), nodes),
        "Tree activation, MCP": (ours, partial(wire.load_skill, path=f"/mcp/{TREE}"), nodes),
    }
    figures = _repeated(bench, work | {SDK: (servers[SDK], wire.read_resource, names)})
    for label in work:
        yield Row(label, "µs", figures[label], {"SDK's read": figures[SDK]}, Target("cheaper", 3))


def _for_floor(request, name):
    return replace(request(name), read=len, holds=lambda size: size == 8192)


def _push_tree(names):
    nodes = "".join(f"  {name}: {{skill: {name}}}\n" for name in names)
    edges = "".join(f"  - {{from: {names[n // 2]}, to: {name}, type: requires}}\n" for n, name in enumerate(names[1:]))
    text = f"name: {TREE}\ndescription: A benchmark.\nnodes:\n{nodes}edges:\n{edges}"
    return wire.Request("POST", f"/v1/trees/{TREE}/revisions", text.encode(), status=201)
