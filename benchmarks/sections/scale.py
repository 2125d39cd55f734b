"""How reads and publishing change from a small library to a large one."""

import itertools
import random
import time
from contextlib import ExitStack
from functools import partial
from statistics import median

from rig import wire
from rig.processes import cpu_seconds, settle
from rig.rounds import cost, costs, interleaved
from rig.table import Row, Target

SMALL = 100
PUBLISHES = 5
"""In a round. They are few, so that the small library stays small."""
READS = {"`load_skill`": wire.load_skill, "`resources/read`": wire.read_resource, "REST read": wire.get_skill}


def measure(bench):
    def row(label, unit, figures, bound):
        others = {f"{SMALL} skills": figures[SMALL]}
        return Row(f"{label}, {bench.large:,} skills", unit, figures[bench.large], others, Target("within", bound))

    def draw(read, size):
        return map(read, random.choices(names[size], k=1000))

    with ExitStack() as stack:
        admins, agents, names = {}, {}, {}
        for size in (SMALL, bench.large):
            root, names[size] = bench.library(size)
            admins[size] = stack.enter_context(bench.skillgrove(root))
            agents[size] = admins[size].as_agent()
            agents[size].ask(wire.find_skill(names[size][-1]))
        for label, read in READS.items():
            for size, server in agents.items():
                cost(server, map(read, names[size]))
            settle(*(server.process for server in agents.values()))
            work = {size: (server, partial(draw, read, size)) for size, server in agents.items()}
            yield row(f"{label} over the whole library", "µs", costs(bench.rounds, work), 1.3)
        numbers = itertools.count()
        figures = interleaved(bench.rounds, {size: partial(_publish, each, numbers) for size, each in admins.items()})
        for column, clock in enumerate(("CPU", "wall")):
            times = {size: both[column] for size, both in figures.items()}
            yield row(f"One push until read and found, {clock}", "ms", times, 2)


def _publish(server, numbers):
    """The CPU time runs on until the server is quiet, so that work which it puts off is counted."""
    walls, before = [], cpu_seconds(server.process)
    for number in itertools.islice(numbers, PUBLISHES):
        steps = [step(f"pushed-{number}") for step in (wire.push_skill, wire.load_skill, wire.find_skill)]
        begun = time.perf_counter()
        cost(server, steps)
        walls.append(time.perf_counter() - begun)
    settle(server.process, window=0.2)
    return (cpu_seconds(server.process) - before) / PUBLISHES, median(walls)
