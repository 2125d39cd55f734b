"""Two replicas on PostgreSQL: how soon one follows the other, and what the database adds to a request."""

import json
import signal
import time
from contextlib import ExitStack
from functools import partial
from statistics import median

from rig import peer_environment, searching, stores, wire
from rig.bench import UPSTREAM
from rig.processes import settle
from rig.rounds import cost, costs
from rig.table import Row, Target

READY = wire.Request("GET", "/readyz")
JSON = {"content-type": "application/json"}


def measure(bench):
    command, *arguments = peer_environment.command("echo", "stdio")
    upstream = bench.upstream({"command": command, "args": arguments})
    root, names = bench.library(bench.size(1000, quick=100))
    with stores.postgres() as postgres, ExitStack() as stack:
        url = postgres.create()
        one, other = (stack.enter_context(bench.skillgrove(root, "--database", url, *upstream)) for _ in range(2))
        with bench.skillgrove(root, *upstream) as sqlite:
            yield from _beside_sqlite(bench, {"PostgreSQL": one, "SQLite": sqlite}, names)

        delays = [_delays(one, other, f"pushed-{number}") for number in range(bench.size(50, quick=5))]
        for change, times in zip(("A push", "A quarantine", "A revocation"), zip(*delays, strict=True), strict=True):
            yield Row(f"{change} reaches the other replica: median", "ms", median(times))
            yield Row(f"{change} reaches the other replica: worst", "s", max(times), target=Target("at most", 1))

        freeze, thaw = (partial(postgres.signal_all, number) for number in (signal.SIGSTOP, signal.SIGCONT))
        for what, (fail, mend) in {"stops": (postgres.stop, postgres.start), "freezes": (freeze, thaw)}.items():
            other.ask(wire.get_skill(names[0]))  # From now on it is answered from memory.
            fail()
            try:
                refusing = _until(other, wire.get_skill(names[0]), 503)
            finally:
                mend()
            yield Row(f"PostgreSQL {what}: until private reads are refused", "s", refusing, target=Target("at most", 5))
            yield Row(f"PostgreSQL {what}: from its return until ready", "s", _until(other, READY, 200))


def _beside_sqlite(bench, servers, names):
    def row(label, unit, figures):
        return Row(f"{label}, on PostgreSQL", unit, figures["PostgreSQL"], {"SQLite": figures["SQLite"]})

    def calls():
        return [wire.call("call_tool", {"name": f"{UPSTREAM}__echo", "arguments": {"text": "a"}}, parse=str)] * 100

    def wall(server):
        begun = time.perf_counter()
        cost(server, calls())
        return (time.perf_counter() - begun) / 100

    for server in servers.values():
        searching.served_tools(server)
        settle(server.process)
    parts = {kind: iter([names[start :: bench.rounds] for start in range(bench.rounds)]) for kind in servers}
    work = {kind: (servers[kind], lambda own=own: map(wire.load_skill, next(own))) for kind, own in parts.items()}
    yield row("`load_skill`, first read", "µs", costs(bench.rounds, work))
    for label, quota in {"A call": None, "A call with a quota": 10**9}.items():
        agents = {kind: server.as_agent(calls_per_month=quota) for kind, server in servers.items()}
        yield row(f"{label}, wall", "ms", {kind: median(map(wall, [agent] * 5)) for kind, agent in agents.items()})


def _delays(one, other, name):
    """Each from the moment that the first replica acknowledges the write."""
    reader = other.with_token(one.new_token())
    token_id = reader.ask(wire.Request("GET", "/v1/me"))["token"]["id"]
    reason = json.dumps({"reason": "A benchmark."}).encode()
    writes = [
        (wire.push_skill(name), 200),
        (wire.Request("PUT", f"/v1/skills/{name}/revisions/1/quarantine", reason, JSON), 404),
        (wire.Request("DELETE", f"/v1/tokens/{token_id}"), 401),
    ]
    return [one.ask(write) and _until(reader, wire.get_skill(name), status) for write, status in writes]


def _until(server, request, status):
    begun = time.perf_counter()
    while server.channel.send(request)[0] != status:
        if time.perf_counter() - begun > 60:
            raise TimeoutError(f"{request.path} never answered {status}.")
        time.sleep(0.002)
    return time.perf_counter() - begun
