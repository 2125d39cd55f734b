"""What readers feel while many skills arrive: the wall time of `load_skill`, asked at a steady rate."""

import random
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles

from rig import wire
from rig.bench import ADMIN_TOKEN, SKILLGROVE
from rig.processes import running, settle
from rig.rounds import cost
from rig.table import Row

INTERVAL = 0.005
PATIENCE = 600
COPY = "import shutil, sys; shutil.copytree(*sys.argv[1:])"


def measure(bench):
    count = bench.size(2000, quick=300)
    library, names = bench.library(bench.size(1000, quick=100))
    arriving, _ = bench.library(count, "arriving")
    for label in (f"`skillgrove import` of {count:,} skills", f"a copy of {count:,} skills into a served folder"):
        root = shutil.copytree(library, bench.folder() / "skills")
        with bench.skillgrove(root) as admin:
            reader = admin.as_agent()
            cost(reader, map(wire.load_skill, names))
            settle(admin.process)
            end = time.monotonic() + bench.size(4, quick=1)
            idle = _latencies(reader, names, lambda end=end: time.monotonic() > end)
            importing = "import" in label
            command = (
                [*SKILLGROVE, "import", arriving] if importing else [sys.executable, "-c", COPY, arriving, root / "new"]
            )
            with running(command, bench.env | {"SKILLGROVE_URL": admin.url, "SKILLGROVE_TOKEN": ADMIN_TOKEN}) as writer:
                busy = _latencies(reader, names, _arrival(admin, writer, len(names) + count))
        for rank in busy:
            yield Row(f"Readers' {rank} during {label}", "ms", busy[rank], {"idle": idle[rank]})


def _arrival(admin, writer, total):
    """A test of whether every skill is served, and the indexing that follows has ended."""
    deadline = time.monotonic() + PATIENCE

    def wait():
        if writer.wait(PATIENCE):
            raise RuntimeError(f"This failed: {writer.args}")
        while admin.ask(wire.Request("GET", "/v1/skills?limit=1"))["total"] < total:
            if time.monotonic() > deadline:
                raise TimeoutError("Not every skill arrived.")
            time.sleep(0.25)
        admin.ask(wire.find_skill("arriving-0"))  # A search waits for the index.

    pool = ThreadPoolExecutor(1)
    waiting = pool.submit(wait)
    pool.shutdown(wait=False)
    return lambda: waiting.done() and waiting.result() is None


def _latencies(reader, names, finished):
    """A request that a slow reply held up is timed from when it was due, so a stall counts for all whom it delays."""
    reader.channel.open()
    times, due = [], time.perf_counter()
    while not finished() or len(times) < 2:
        request = wire.load_skill(random.choice(names))
        if (early := due - time.perf_counter()) > 0:
            time.sleep(early)
            due = time.perf_counter()
        reply = reader.channel.send(request)
        times.append(time.perf_counter() - due)
        request.checked(*reply)
        due += INTERVAL
    cuts = quantiles(times, n=100, method="inclusive")
    return {"p50": cuts[49], "p99": cuts[98], "worst": max(times)}
