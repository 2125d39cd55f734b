"""An edge in front of a small and a large library: `edge.py [--quick]`. The method is that of run.py."""

import json
import random
import subprocess
import sys
import time
from contextlib import contextmanager
from statistics import median

from rig import wire
from rig.bench import ADMIN_TOKEN, SKILLGROVE, Server, open_bench
from rig.processes import cpu_seconds, family_memory, running, settle
from rig.rounds import costs


@contextmanager
def edge(bench, url, transport, *options):
    command = [*SKILLGROVE, "mcp", "--url", url, *options]
    if transport == "stdio":
        with bench.over_stdio([*command, "--token", ADMIN_TOKEN], wire.MODERN) as server:
            yield server
    else:
        with running([*command, "--port", "0", "--json"], bench.env, stdout=subprocess.PIPE) as process:
            yield Server(process, wire.Http(json.loads(process.stdout.readline())["url"], ADMIN_TOKEN))


def start(bench, url, transport):
    """Until the instructions have come, with their index."""
    begun = time.perf_counter()
    with edge(bench, url, transport) as server:
        server.ask(wire.rpc("server/discover", {}, holds=lambda result: "no index" not in result["instructions"]))
        return time.perf_counter() - begun, cpu_seconds(server.process), family_memory(server.process)


def measure(bench, size):
    root, names = bench.library(size)

    def lists():
        return (wire.call("list_skills", {}, holds=lambda page: page["total"] == size) for _ in range(200))

    def loads():
        return map(wire.load_skill, random.choices(names, k=200))

    def searches():
        return map(wire.find_skill, random.choices(names, k=200))

    with bench.skillgrove(root) as backend:
        backend.ask(wire.find_skill(names[-1]))
        settle(backend.process)
        for transport in ("HTTP", "stdio"):
            wall, cpu, memory = map(median, zip(*(start(bench, backend.url, transport) for _ in range(3)), strict=True))
            print(f"{size:,} skills, {transport}: starts in {wall:.2f} s ({cpu:.2f} s of CPU), {memory / 1e6:.0f} MB")
            with (
                edge(bench, backend.url, transport) as usual,
                edge(bench, backend.url, transport, "--cache-seconds", "0") as asking,
            ):
                work = {"list": (usual, lists), "list after a 304": (asking, lists)}
                work |= {"load": (usual, loads), "search": (usual, searches)}
                for label, seconds in costs(bench.rounds, work).items():
                    print(f"  {label}: {seconds * 1e6:.0f} µs")


if __name__ == "__main__":
    with open_bench(quick="--quick" in sys.argv) as opened:
        for count in (100, opened.large):
            measure(opened, count)
