"""An edge beside the server that it stands in front of. Only the edge's own CPU time and memory count."""

import json
import random
import subprocess
import time
from contextlib import ExitStack, contextmanager
from functools import partial

from rig import wire
from rig.bench import ADMIN_TOKEN, OURS, SKILLGROVE, Server
from rig.crowd import crowd
from rig.processes import cpu_seconds, family_memory, running, settle
from rig.rounds import cost, costs, interleaved
from rig.table import Row

SERVER = "the server"
TRANSPORTS = ("HTTP", "stdio")
STARTS = (("wall time to the index", "s"), ("CPU", "s"), ("memory", "MB"))


def measure(bench):
    for size in (100, bench.large):
        root, names = bench.library(size)
        serve = partial(bench.skillgrove, root, store=bench.folder())
        label = f"Edge, {size:,} skills"
        with serve() as backend:
            backend.ask(wire.find_skill(names[-1]))
            settle(backend.process)
            yield from _requests(bench, label, backend, names)
            if size == bench.large:
                yield from _crowds(bench, label, backend, names)
            launches = {transport: partial(_edge, bench, backend.url, transport) for transport in TRANSPORTS}
            starts = interleaved(bench.size(3, quick=1), {name: partial(_start, f) for name, f in launches.items()})
        restart = interleaved(bench.size(3, quick=1), {SERVER: partial(_start, serve)})[SERVER]
        for transport in TRANSPORTS:
            for (what, unit), ours, theirs in zip(STARTS, starts[transport], restart, strict=True):
                yield Row(f"{label}, start over {transport}: {what}", unit, ours, {SERVER: theirs})


@contextmanager
def _edge(bench, url, transport, *options):
    command = [*SKILLGROVE, "mcp", "--url", url, *options]
    if transport == "stdio":
        with bench.over_stdio([*command, "--token", ADMIN_TOKEN], wire.MODERN) as edge:
            yield edge
    else:
        with running([*command, "--port", "0", "--json"], bench.env, stdout=subprocess.PIPE) as process:
            own_url = json.loads(process.stdout.readline())["url"]
            yield Server(process, wire.Http(own_url, ADMIN_TOKEN), own_url)


def _start(launch):
    begun = time.perf_counter()
    with launch() as server:
        server.ask(wire.rpc("server/discover", {}, holds=lambda result: "no index" not in result["instructions"]))
        return time.perf_counter() - begun, cpu_seconds(server.process), family_memory(server.process)


def _requests(bench, label, backend, names):
    popular = names[:100]

    def lists():
        return [wire.call("list_skills", {}, holds=lambda page: page["total"] == len(names)) for _ in range(200)]

    def draw(request):
        return map(request, random.choices(popular, k=200))

    with ExitStack() as stack:
        http, stdio = (stack.enter_context(_edge(bench, backend.url, transport)) for transport in TRANSPORTS)
        asking = stack.enter_context(_edge(bench, backend.url, "HTTP", "--cache-seconds", "0"))
        servers = {OURS: http, SERVER: backend, "an edge over stdio": stdio}
        for server in (*servers.values(), asking):
            cost(server, [*map(wire.load_skill, popular), *map(wire.find_skill, popular), *lists()[:1]])
        kinds = {
            "`list_skills`, repeated": (servers, lists),
            "`list_skills` after a 304": ({OURS: asking, SERVER: backend}, lists),
            "`load_skill`, repeated": (servers, partial(draw, wire.load_skill)),
            "a search, repeated": (servers, partial(draw, wire.find_skill)),
        }
        for kind, (among, requests) in kinds.items():
            work = {name: (server, requests) for name, server in among.items()}
            yield Row.of(f"{label}: {kind}", "µs", costs(bench.rounds, work))


def _crowds(bench, label, backend, names):
    tokens = [backend.new_token() for _ in range(bench.size(300, quick=50))]
    loads, label = list(map(wire.load_skill, names[:100])), f"{label}, {len(tokens)} callers"
    with _edge(bench, backend.url, "HTTP") as edge:
        before = cpu_seconds(edge.process)
        for token in tokens:
            edge.with_token(token).ask(loads[0])
        yield Row(f"{label}: a new token's first load", "µs", (cpu_seconds(edge.process) - before) / len(tokens))
        ours, theirs = (crowd(server, tokens, loads, bench.size(5, quick=1)) for server in (edge, backend))
        yield Row(f"{label} at once: loads a second", "", ours.rate, {SERVER: theirs.rate}, higher_is_better=True)
        yield Row(f"{label}: memory", "MB", family_memory(edge.process), {SERVER: family_memory(backend.process)})
