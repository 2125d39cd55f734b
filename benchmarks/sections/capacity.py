"""One replica on PostgreSQL, with 100,000 skills and 1,000 connections that each have a token of their own."""

import random
import subprocess
import time
from functools import partial
from statistics import median

from rig import inputs, stores, wire
from rig.bench import SDK, SKILLGROVE
from rig.crowd import crowd
from rig.processes import family_cpu_seconds, family_memory, settle
from rig.rounds import cost
from rig.table import Row, Target

READY = wire.Request("GET", "/readyz")
POPULAR = 5000
STEADY_RATE = 2000


def measure(bench):
    names, folder = inputs.skill_names(bench.size(100_000, quick=5000)), bench.folder()
    size, seconds = f"{len(names):,} skills", bench.size(10, quick=2)
    with stores.postgres() as postgres:
        stores.fill(folder, url := postgres.create(), names)
        for start in ("A new replica", "A restart"):
            begun = time.perf_counter()
            with bench.skillgrove("--database", url, store=folder) as server:
                server.ask(wire.load_skill(names[-1]))
                yield Row(f"{start}, {size}: wall time to the first skill", "s", time.perf_counter() - begun)
                while server.channel.send(READY)[0] != 200:
                    time.sleep(0.05)
                server.ask(wire.find_skill(names[-1]))
                yield Row(f"{start}: wall time until ready, and searching", "s", time.perf_counter() - begun)
                settle(server.process)
                yield Row(f"{start}: CPU until quiet", "s", family_cpu_seconds(server.process))
                yield Row(f"{start}: memory", "MB", family_memory(server.process))
                if start == "A restart":
                    yield from _under_load(bench, server, names, seconds)
        yield from _backups(bench, postgres, url, size)


def _under_load(bench, server, names, seconds):
    tokens = [server.new_token(user=user) for user in ("admin", "publisher") for _ in range(bench.size(500, quick=100))]
    many = partial(crowd, server, tokens, seconds=seconds)
    root, popular = bench.library(min(POPULAR, len(names) // 5))
    loads, label = list(map(wire.load_skill, popular)), f"{len(tokens):,} connections"
    cost(server, loads)
    ours = many(loads)
    with bench.peer("sdk", root) as peer:
        theirs = crowd(peer, tokens, loads, seconds)
    work = f"{label}, {len(popular):,} popular skills"
    yield Row(f"{work}: loads a second", "", ours.rate, {SDK: theirs.rate}, higher_is_better=True)
    yield Row(f"{work}: CPU", "µs", ours.cpu, {SDK: theirs.cpu}, Target("cheaper", 2))
    steady = many(loads, rate=STEADY_RATE)
    yield Row(f"The same at {STEADY_RATE:,} a second: median", "ms", steady.p50)
    yield Row(f"The same at {STEADY_RATE:,} a second: p99", "ms", steady.p99)

    cold = many(list(map(wire.load_skill, names)))
    yield Row(f"{label}, any skill, so mostly first reads: loads a second", "", cold.rate)
    queries = (inputs.prose(random, random.randint(3, 10)) for _ in names)
    searching = many([wire.call("list_skills", {"query": query}) for query in queries])
    yield Row(f"{label}, each query new: searches a second", "", searching.rate)
    yield Row("Memory after those", "MB", family_memory(server.process))

    def publish(name):
        steps = [step(name) for step in (wire.push_skill, wire.load_skill, wire.find_skill)]
        begun = time.perf_counter()
        cost(server, steps)
        return time.perf_counter() - begun

    yield Row("One push until read and found, wall", "ms", median(map(publish, inputs.skill_names(21, "pushed"))))


def _backups(bench, postgres, url, size):
    file = bench.folder() / "backup"
    commands = {
        "`backup` from PostgreSQL": ["backup", file, "--database", url],
        "`restore` to PostgreSQL": ["restore", file, "--database", postgres.create()],
        "`restore` to SQLite": ["restore", file, "--data-dir", bench.folder()],
    }
    for label, command in commands.items():
        begun = time.perf_counter()
        subprocess.run([*SKILLGROVE, *command], env=bench.env, check=True, stdout=subprocess.DEVNULL)
        yield Row(f"{label}, {size}: wall", "s", time.perf_counter() - begun)
    yield Row("The backup's size", "MB", file.stat().st_size)
