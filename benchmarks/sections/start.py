"""Starting with a large library, beside the SDK, which keeps nothing between runs and has no search."""

import time
from functools import partial

from rig import wire
from rig.bench import SDK
from rig.processes import family_cpu_seconds, family_memory, settle
from rig.rounds import cost, interleaved
from rig.table import Row, Target

MEASURES = (("CPU until quiet", "s"), ("memory", "MB"), ("wall time to the first skill", "s"))


def measure(bench):
    root, names = bench.library(bench.large)
    folder_store, pushed_store = bench.folder(), bench.folder()
    start = partial(_start, names[-1], bench.size(1.5, quick=0.5))
    with bench.skillgrove(store=pushed_store) as server:
        cost(server, map(wire.push_skill, names))
        server.ask(wire.find_skill(names[-1]))
        settle(server.process)
    # A store has only one first start. Later ones are the restarts.
    first = start(partial(bench.skillgrove, root, store=folder_store))
    restarts = {
        "served": partial(start, partial(bench.skillgrove, root, store=folder_store)),
        "stored": partial(start, partial(bench.skillgrove, store=pushed_store)),
    }
    peer = partial(start, partial(bench.peer, "sdk", root), searches=False)
    figures = interleaved(bench.size(3, quick=1), restarts | {SDK: peer})
    starts = {f"First start, {bench.large:,} served skills": (first, None)}
    starts |= {f"Restart, {bench.large:,} {kind} skills": (figures[kind], Target("cheaper", 2)) for kind in restarts}
    for label, (ours, target) in starts.items():
        for column, (what, unit) in enumerate(MEASURES):
            others = {SDK: figures[SDK][column]}
            yield Row(f"{label}: {what}", unit, ours[column], others, None if what.startswith("wall") else target)


def _start(name, quiet_seconds, launch, *, searches=True):
    begun = time.perf_counter()
    with launch() as server:
        server.ask(wire.load_skill(name))
        ready = time.perf_counter() - begun
        if searches:
            server.ask(wire.find_skill(name))
        settle(server.process, window=quiet_seconds)
        return family_cpu_seconds(server.process), family_memory(server.process), ready
